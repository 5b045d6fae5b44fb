"""Clients import much of themselves at their first call, which every fork would pay for again.

So the parent imports what its forks did, but only from these libraries. Importing just any module early could
start a thread that forks then lack, or come before a variable that the trial sets for it.
"""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Callable
from itertools import islice

_LIBRARIES = {"openai", "anthropic", "httpx", "httpx2", "httpcore", "anyio", "pydantic", "encodings"}


class LateImports:
    def __init__(self, is_project_file: Callable[[str], bool]) -> None:
        loaded = {name: getattr(sys.modules.get(name), "__file__", None) for name in _LIBRARIES}
        self._prefixes = tuple(
            f"{name}." for name, file in loaded.items() if file and not is_project_file(file)
        )
        self._count = len(sys.modules)
        self._tried: set[str] = set()

    def in_this_fork(self) -> list[str]:
        # Only the new ones are touched, or each name's page of memory would be copied.
        new = list(islice(reversed(sys.modules), max(0, len(sys.modules) - self._count)))
        return [name for name in reversed(new) if name.startswith(self._prefixes)]

    def adopt(self, names: list[str]) -> bool:
        """Whether any was new."""
        new = [name for name in names if name not in self._tried and name.startswith(self._prefixes)]
        for name in new:
            self._tried.add(name)
            with contextlib.suppress(Exception):  # the forks go on importing it themselves
                importlib.import_module(name)
        self._count = len(sys.modules)
        return bool(new)
