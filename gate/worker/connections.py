"""Keeping forks off the connections that the imports opened, where they would read each other's replies."""

from __future__ import annotations

import contextlib
import os
import socket
import stat

HINT = (
    ". A connection that was opened on import is closed in a fork: open it later, or set `isolation: shared`"
)


def open_connections() -> list[int]:
    """Their descriptors. A socket pair, such as ours or an event loop's, has no peer's name."""
    found = []
    for descriptor in map(int, os.listdir("/dev/fd") if os.path.isdir("/dev/fd") else ()):
        with contextlib.suppress(OSError):
            if descriptor > 2 and stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                with socket.socket(fileno=os.dup(descriptor)) as each:
                    if each.type == socket.SOCK_STREAM and each.getpeername():
                        found.append(descriptor)
    return found


def hang_up(descriptors: list[int]) -> None:
    """In this process alone, as if the server had. A client's pool then opens a new connection."""
    for descriptor in descriptors:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            os.dup2(ours.fileno(), descriptor, inheritable=False)
