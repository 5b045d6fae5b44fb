"""The journal: finished trials as JSON Lines, so that memory need not hold their outputs."""

import tempfile
from collections.abc import Iterator
from types import TracebackType
from typing import Self

from gate.model.trial import Trial


class Journal:
    def __init__(self) -> None:
        # A file with no name: the user's code cannot find it, and it is gone however the gate ends.
        self._file = tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n")  # noqa: SIM115
        self.count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._file.close()

    def append(self, trial: Trial) -> None:
        """The trial must be masked already."""
        self._file.write(f"{trial.model_dump_json()}\n")
        self.count += 1

    def lines(self) -> Iterator[str]:
        self._file.seek(0)
        return (line.removesuffix("\n") for line in self._file)
