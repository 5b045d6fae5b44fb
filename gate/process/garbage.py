"""Python's search for garbage. Imports, cases and baselines live to the end, so only trials need it."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_BETWEEN_SEARCHES = 10_000


def stop_collecting() -> None:
    """For a process that runs one command."""
    gc.disable()
    gc.set_threshold(_OBJECTS_BETWEEN_SEARCHES)
    atexit.register(gc.freeze)  # the search at exit runs all the same


@contextmanager
def collecting() -> Iterator[None]:
    """Around calls. A fault leaves cycles behind, which can hold a whole reply."""
    if gc.isenabled():
        yield
        return
    gc.freeze()
    gc.enable()
    try:
        yield
    finally:
        gc.disable()
