"""Noting which of the project's files the user's code reads, through Python's audit events."""

from __future__ import annotations

import glob
import importlib.util
import json
import os
import sys
from types import FrameType
from typing import Any
from urllib.parse import unquote, urlsplit

from .channel import Message

_SPAWNS = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn"}
# They run programs such as uname, which read nothing of the project. The OpenAI SDK calls the first two.
_MACHINE_PROBES = {"platform", "distro.distro", "ctypes.util", "uuid"}
_LISTINGS = {"os.listdir", "os.scandir"}
_EVENTS = {"open", "sqlite3.connect", *_SPAWNS, *_LISTINGS}
_WRITING = os.O_WRONLY | os.O_RDWR
_INSTALLED = (f"{os.sep}site-packages", f"{os.sep}dist-packages")


class Watch:
    def __init__(self, root: str, candidate_root: str | None) -> None:
        self._roots = tuple(os.path.join(path, "") for path in (root, candidate_root) if path)
        self._copies = _installed_from(candidate_root) if candidate_root else set()
        prefixes = {os.path.join(os.path.realpath(path), "") for path in (sys.prefix, sys.base_prefix)}
        self._not_the_project = (
            os.path.join(os.path.dirname(__file__), ""),
            *(prefix for prefix in prefixes if not any(root.startswith(prefix) for root in self._roots)),
        )
        self._seen: set[tuple[str, str]] = set()
        self._news: list[tuple[str, str]] = []
        sys.addaudithook(self._hear)

    def news(self) -> Message:
        """What is new since the last call: `read`, `written`, `copied` and `spawned`."""
        news, self._news = self._news, []
        report: Message = {}
        for kind, path in news:
            report.setdefault(kind, []).append(path)
        return report

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _EVENTS:
            return
        if event in _SPAWNS:
            if not self._asks_about_the_machine(sys._getframe(1)):
                self._news.append(("spawned", ""))
            return
        name = "." if arguments[0] is None else arguments[0]
        if not isinstance(name, (str, bytes, os.PathLike)):
            return
        if event in _LISTINGS:
            # The import system lists every folder on sys.path, which says nothing about the target.
            if (
                not sys._getframe(1)
                .f_globals.get("__name__", "")
                .lstrip("_")
                .startswith(("importlib", "frozen"))
            ):
                self._note("read", os.path.join(os.fsdecode(name), ""))
        else:
            self._note(
                "written" if event == "open" and arguments[2] & _WRITING else "read", os.fsdecode(name)
            )

    def _asks_about_the_machine(self, frame: FrameType) -> bool:
        while frame.f_back and frame.f_globals.get("__name__") == "subprocess":
            frame = frame.f_back
        probes = frame.f_globals.get("__name__") in _MACHINE_PROBES
        return probes and not self.is_project_file(frame.f_code.co_filename)

    def _note(self, kind: str, name: str) -> None:
        if (kind, name) in self._seen and os.path.isabs(name):
            return
        self._seen.add((kind, name))
        try:
            path = os.path.realpath(importlib.util.source_from_cache(name) if "__pycache__" in name else name)
        except (ValueError, OSError):
            return
        if path in self._copies:
            self._news.append(("copied", path))
        elif self.is_project_file(os.path.join(path, "")):
            self._news.append((kind, os.path.join(path, "") if name.endswith(os.sep) else path))

    def is_project_file(self, path: str) -> bool:
        installed = path.startswith(self._not_the_project) or any(folder in path for folder in _INSTALLED)
        return path.startswith(self._roots) and not installed


def _installed_from(checkout: str) -> set[str]:
    """The files that `pip install .` copied out of the checkout."""
    copies: set[str] = set()
    for folder in sys.path:
        for origin in glob.glob(os.path.join(glob.escape(folder), "*.dist-info", "direct_url.json")):
            try:
                with open(origin, encoding="utf-8") as file:
                    source = os.path.realpath(unquote(urlsplit(json.load(file)["url"]).path))
                if os.path.join(source, "").startswith(os.path.join(checkout, "")):
                    with open(os.path.join(os.path.dirname(origin), "RECORD"), encoding="utf-8") as file:
                        names = [line.rsplit(",", 2)[0] for line in file if ".dist-info/" not in line]
                    copies.update(os.path.realpath(os.path.join(folder, name)) for name in names)
            except (OSError, ValueError, KeyError):
                continue
    return copies
