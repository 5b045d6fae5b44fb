"""The worker's end of the socket."""

from __future__ import annotations

import json
import os
import signal
import socket
import threading
from typing import Any, NoReturn

Message = dict[str, Any]


class Channel:
    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self.socket = socket.socket(fileno=descriptor)
        self.socket.setblocking(True)
        self._unfinished = bytearray()
        self._sending = threading.Lock()

    def receive(self) -> list[Message]:
        """The messages that one read completes. Raises EOFError once the gate has gone."""
        try:
            chunk = self.socket.recv(1 << 18)
        except OSError:
            chunk = b""
        if not chunk:
            raise EOFError
        self._unfinished += chunk
        if b"\n" not in chunk:
            return []
        *lines, self._unfinished = self._unfinished.split(b"\n")
        return [json.loads(line) for line in lines]

    def send(self, line: bytes) -> None:
        with self._sending:
            try:
                self.socket.sendall(line)
            except OSError:
                raise EOFError from None


def encode(message: Message) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


def leave() -> NoReturn:
    """End the worker, with every thread and process that the user's code started in it."""
    os.killpg(os.getpgrp(), signal.SIGKILL)
    os._exit(1)
