"""The journal: finished trials as JSON Lines, so that memory need not hold them, and a run can resume."""

import contextlib
import fcntl
import json
import os
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

from pydantic import ValidationError

from gate.errors import InputError
from gate.model.reading import Reading
from gate.model.trial import Trial

JOURNAL_VERSION = 1
_A_TRIAL = '{"case":'
_A_NOTE = '{"shared":'
_DAYS_KEPT = 7


class Journal:
    def __init__(self) -> None:
        # A file with no name: the user's code cannot find it, and it is gone however the gate ends.
        self._file: IO[str] = tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n")  # noqa: SIM115
        self._path: Path | None = None
        self._noted: object = None
        self.count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if not self.count:
            self.discard()
        self._file.close()

    @property
    def is_saved(self) -> bool:
        return self._path is not None and self.count > 0

    def save_as(self, path: Path, identity: str) -> None:
        """From now on the trials outlive the process. Where that cannot be, the run goes on without it."""
        with contextlib.suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            _prune(path.parent)
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
            file = open(descriptor, "r+", encoding="utf-8", newline="\n", buffering=1)  # noqa: SIM115
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # the same run may be going on elsewhere
            file.truncate()
            file.write(
                json.dumps({"version": JOURNAL_VERSION, "identity": identity, "started": time.time()}) + "\n"
            )
            self._file.close()
            self._file, self._path = file, path

    def discard(self) -> None:
        """There is nothing to resume. The trials can still be read until the journal is closed."""
        if self._path:
            self._path.unlink(missing_ok=True)
            self._path = None

    def append(self, trial: Trial) -> None:
        """The trial must be masked already."""
        self._file.write(f"{trial.model_dump_json()}\n")
        self.count += 1

    def note(self, reading: Reading) -> None:
        """Keep what the target has read outside single trials, whenever that has grown."""
        size = (len(reading.shared), len(reading.written), reading.complete)
        if self._path and size != self._noted:
            self._noted = size
            known = {
                "shared": sorted(reading.shared),
                "written": sorted(reading.written),
                "complete": reading.complete,
            }
            self._file.write(json.dumps(known) + "\n")

    def lines(self) -> Iterator[str]:
        """The trials."""
        self._file.seek(0)
        return (line.removesuffix("\n") for line in self._file if line.startswith(_A_TRIAL))


@dataclass(frozen=True)
class SavedRun:
    """The journal of an unfinished run."""

    file: IO[str]
    started: float

    def trials(self) -> Iterator[Trial]:
        self.file.seek(0)
        for line in self.file:
            if line.startswith(_A_TRIAL):
                with contextlib.suppress(ValidationError):  # the last line of a run that was killed
                    yield Trial.model_validate_json(line)

    def reading(self, root: Path) -> Reading:
        """All that the candidate read."""
        own = (trial for trial in self.trials() if trial.side == "candidate")
        reading = Reading({f"{root}/{file}" for trial in own for file in trial.files})
        self.file.seek(0)
        for known in (_parsed(line) for line in self.file if line.startswith(_A_NOTE)):
            shared, written = set(known.get("shared", ())), set(known.get("written", ()))
            reading.absorb(Reading(shared, written, shared=shared, complete=known.get("complete", True)))
        return reading


@contextlib.contextmanager
def saved_run(path: Path, identity: str) -> Iterator[SavedRun]:
    try:
        file = path.open(encoding="utf-8", errors="replace", newline="\n")
    except OSError:
        raise cannot_resume("no unfinished run with these options is saved") from None
    with file:
        header = _parsed(file.readline())
        if header.get("version") != JOURNAL_VERSION:
            raise cannot_resume("another version of Flipgate saved that run")
        if header.get("identity") != identity:
            raise cannot_resume(
                "the code, the cases, the configuration or the base has changed since that run"
            )
        yield SavedRun(file, header["started"])


def cannot_resume(why: str) -> InputError:
    return InputError(file="--resume", problem=why, fix="Run it without --resume.")


def _parsed(line: str) -> dict[str, Any]:
    try:
        return dict(json.loads(line))
    except (ValueError, TypeError):
        return {}


def _prune(folder: Path) -> None:
    for old in folder.glob("*.jsonl"):
        if time.time() - old.stat().st_mtime > _DAYS_KEPT * 86_400:
            old.unlink(missing_ok=True)
