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
    default = socket.getdefaulttimeout()
    socket.setdefaulttimeout(None)  # with one, looking at a socket would make it non-blocking
    try:
        descriptors = map(int, os.listdir("/dev/fd") if os.path.isdir("/dev/fd") else ())
        return [each for each in descriptors if each > 2 and _is_connection(each)]
    finally:
        socket.setdefaulttimeout(default)


def _is_connection(descriptor: int) -> bool:
    with contextlib.suppress(OSError):
        if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
            with socket.socket(fileno=os.dup(descriptor)) as each:
                return each.type == socket.SOCK_STREAM and bool(each.getpeername())
    return False


def hang_up(descriptors: list[int]) -> None:
    """In this process alone, as if the server had. A client's pool then opens a new connection."""
    for descriptor in descriptors:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            os.dup2(ours.fileno(), descriptor, inheritable=False)
