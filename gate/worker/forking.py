"""`isolation: fork`: each trial is a fork of this process, which has imported the target and run nothing."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import selectors
import signal
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

from .channel import Channel, Message, encode
from .connections import HINT, hang_up, open_connections
from .function import UserFunction, too_large
from .late_imports import LateImports
from .reseed import find_reseeders

# A child's own children may keep its pipe open, so its death is also looked for at this interval.
_POLL_SECONDS = 0.5
_ROOM_FOR_THE_ENVELOPE = 1 << 20
_END_OF_IMPORTS = b"\0"


class _Child:
    def __init__(self, pid: int, pipe: int, request: Message) -> None:
        self.pid = pid
        self.pipe = pipe
        self.request = request
        self.deadline = time.monotonic() + request["timeout"]
        self.reply = bytearray()
        self.status: int | None = None

    def has_died(self) -> bool:
        if self.status is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            self.status = status if pid else None
        return self.status is not None

    def end(self) -> int:
        """Kill it and whatever it started. Returns its exit code, which is negative for a signal."""
        with contextlib.suppress(OSError):
            os.killpg(self.pid, signal.SIGKILL)
        os.close(self.pipe)
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1] if self.status is None else self.status)


class _Parent:
    def __init__(self, channel: Channel, function: UserFunction) -> None:
        self._channel = channel
        self._function = function
        self._reseeders: list[Callable[[], object]] = find_reseeders()
        self._late_imports = LateImports(function.watch.is_project_file)
        self._has_connections = bool(open_connections())
        function.hint = HINT if self._has_connections else ""
        self._selector = selectors.PollSelector()
        self._selector.register(channel.socket, selectors.EVENT_READ)
        self.children: list[_Child] = []

    def step(self) -> None:
        soonest = min((child.deadline for child in self.children), default=None)
        wait = None if soonest is None else min(_POLL_SECONDS, max(0.0, soonest - time.monotonic()))
        ready = [key.data for key, _ in self._selector.select(wait)]
        now = time.monotonic()
        for child in list(self.children):
            if child in ready:
                self._read(child)
            elif now >= child.deadline:
                self._finish(child, {"kind": "timeout"})
            elif not ready and child.has_died() and not self._selector.select(0):
                self._finish(child)
        if None in ready:
            for request in self._channel.receive():
                self._fork(request)

    def _fork(self, request: Message) -> None:
        reading, writing = os.pipe()
        pid = os.fork()
        if pid == 0:
            self._be_the_child(request, reading, writing)
        with contextlib.suppress(OSError):  # both sides set it, since either may run first
            os.setpgid(pid, pid)
        os.close(writing)
        child = _Child(pid, reading, request)
        self.children.append(child)
        self._selector.register(reading, selectors.EVENT_READ, child)

    def _be_the_child(self, request: Message, reading: int, writing: int) -> NoReturn:
        try:
            os.setpgid(0, 0)
            for descriptor in (
                self._channel.socket.detach(),
                reading,
                *(each.pipe for each in self.children),
            ):
                os.close(descriptor)
            if self._has_connections:
                hang_up(open_connections())  # a thread of the imports may have closed one since
            for reseed in self._reseeders:
                reseed()
            reply = self._function.call(request, _run_to_its_end)
            imported = " ".join(self._late_imports.in_this_fork()).encode()
            unwritten = memoryview(imported + _END_OF_IMPORTS + reply)
            while unwritten:
                unwritten = unwritten[os.write(writing, unwritten) :]
        finally:
            os._exit(0)

    def _read(self, child: _Child) -> None:
        chunk = os.read(child.pipe, 1 << 18)
        child.reply += chunk
        if len(child.reply) > self._function.limit + _ROOM_FOR_THE_ENVELOPE:
            self._finish(child, too_large(self._function.limit))
        elif not chunk or chunk.endswith(b"\n"):
            self._finish(child)

    def _finish(self, child: _Child, error: Message | None = None) -> None:
        self._selector.unregister(child.pipe)
        self.children.remove(child)
        code = child.end()
        if error is None and child.reply.endswith(b"\n"):
            imported, _, reply = bytes(child.reply).rpartition(_END_OF_IMPORTS)
            self._channel.send(reply)
            if imported and self._late_imports.adopt(imported.decode(errors="replace").split()):
                self._reseeders += find_reseeders()
                gc.freeze()
        else:
            self._channel.send(
                encode({"id": child.request["id"], "error": error or {"kind": "exit", "code": code}})
            )


def _run_to_its_end(awaitable: Any) -> Any:
    import asyncio

    # Not asyncio.run: it would wait for stray tasks and threads, and the process is about to end anyway.
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    return loop.run_until_complete(awaitable)


def serve_requests(channel: Channel, function: UserFunction) -> None:
    if function.is_async:
        importlib.import_module("asyncio")  # once here, and not in every fork
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    parent = _Parent(channel, function)
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    gc.freeze()  # a collection in a fork would copy every page of the imports
    try:
        while True:
            parent.step()
    finally:
        for child in parent.children:
            child.end()
