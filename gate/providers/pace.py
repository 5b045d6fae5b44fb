"""A limit on calls a minute, kept by everything in the run that calls the same thing."""

import asyncio
import time
from weakref import WeakValueDictionary

# A little over a minute, so that a delay on the way cannot push one call too many into the server's.
_MINUTE = 61.0


class Pace:
    """Calls are evenly spaced: servers count over less than a minute, and refuse a burst."""

    def __init__(self) -> None:
        self._gap = 0.0
        self._last = float("-inf")
        self._queue = asyncio.Lock()

    def limit(self, calls_per_minute: float | None) -> None:
        """The strictest limit counts, so one that the change adds holds for the control too."""
        if calls_per_minute:
            self._gap = max(self._gap, _MINUTE / calls_per_minute)

    async def wait(self) -> None:
        if self._gap:
            async with self._queue:
                await asyncio.sleep(max(0.0, self._last + self._gap - time.monotonic()))
                self._last = time.monotonic()


_paces: WeakValueDictionary[tuple[asyncio.AbstractEventLoop, str], Pace] = WeakValueDictionary()


def shared_pace(called: str, calls_per_minute: float | None) -> Pace:
    """Keep what this returns for as long as calls are made."""
    pace = _paces.setdefault((asyncio.get_running_loop(), called), Pace())
    pace.limit(calls_per_minute)
    return pace
