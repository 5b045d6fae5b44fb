"""Stopping a check that would compute for ever, as a pattern that backtracks can."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import NoReturn


class OverdueError(Exception):
    pass


def _stop(*_: object) -> NoReturn:
    raise OverdueError


@cache
def _listen() -> None:
    signal.signal(signal.SIGVTALRM, _stop)


@contextmanager
def processor_time(seconds: float) -> Iterator[None]:
    """Only a signal interrupts `re`. This timer counts work done, so a busy machine does not trip it."""
    if threading.current_thread() is not threading.main_thread():  # no other thread gets signals
        yield
        return
    _listen()
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
