"""What the figures must be."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from benchmarks.speed.contenders import BARE, COMPARE, EVALS, FORKED, LISTED, LONG, PRICED, SHARED
from benchmarks.speed.measure import Figures


class Goal(NamedTuple):
    name: str
    measured: float
    limit: float


def goals(figures: Mapping[tuple[str, int], Figures]) -> Iterator[Goal]:
    def against(name: str, rival: str, cases: int, limit: float) -> Goal:
        ratio = figures[name, cases].seconds / figures[rival, cases].seconds
        return Goal(f"{name}: time over {rival}, at {cases:,}", ratio, limit)

    def growth(name: str, cases: int) -> Goal:
        ratio = figures[name, 10 * cases].seconds / figures[name, cases].seconds
        return Goal(f"{name}: time at {10 * cases:,} over time at {cases:,}", ratio, 11)

    for name in (LISTED, PRICED):
        yield against(name, BARE, 1000, 1.2)
        yield against(name, EVALS, 1000, 1)
        memory = figures[name, 1000].megabytes / figures[EVALS, 1000].megabytes
        yield Goal(f"{name}: memory over {EVALS}, at 1,000", memory, 1)
    yield against(SHARED, EVALS, 1000, 1)
    yield against(FORKED, BARE, 1000, 3)
    for name in (LISTED, PRICED, SHARED, FORKED):
        yield against(name, EVALS, 1, 0.5)
    for name in (LISTED, PRICED, SHARED, FORKED):
        yield growth(name, 1000)
    yield growth(COMPARE, 10_000)
    yield Goal(f"{LONG}: MB, at 2,000", figures[LONG, 2000].megabytes, 200)
