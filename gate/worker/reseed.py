"""Giving each fork random numbers of its own. Python itself reseeds only the `random` module."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable
from functools import partial
from typing import Any


def find_reseeders() -> list[Callable[[], object]]:
    """One for each generator that the imports made. Looked for once, and called in every fork."""
    random, numpy, torch = (sys.modules.get(name) for name in ("random", "numpy.random", "torch"))
    if not (random or numpy):
        return []
    reseeders: list[Callable[[], object]] = [torch.seed] if torch else []
    for each in gc.get_objects():
        kind = type(each)  # isinstance() would wake lazy proxies
        if random and issubclass(kind, random.Random) and each is not random._inst:
            reseeders.append(each.seed)
        elif numpy and issubclass(kind, numpy.BitGenerator):
            reseeders.append(partial(_reseed_bits, each))
    return reseeders


def _reseed_bits(generator: Any) -> None:
    generator.state = type(generator)().state
