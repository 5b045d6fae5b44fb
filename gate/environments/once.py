"""Preparing a side once, however many ask for it."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from gate.model.trial import TrialError

T = TypeVar("T")


class Once(Generic[T]):
    """A fault is kept as a result is. An attempt that was interrupted is forgotten."""

    def __init__(self) -> None:
        self._locks: defaultdict[Hashable, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._outcomes: dict[Hashable, T | TrialError] = {}

    async def get(self, key: Hashable, make: Callable[[], Awaitable[T]]) -> T:
        async with self._locks[key]:
            if key not in self._outcomes:
                try:
                    self._outcomes[key] = await make()
                except TrialError as error:
                    self._outcomes[key] = error
        if isinstance(outcome := self._outcomes[key], TrialError):
            raise TrialError(outcome.fault)
        return outcome
