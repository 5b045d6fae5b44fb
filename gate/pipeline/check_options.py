"""What `check` and `plan` are asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class CheckOptions:
    config: Path = Path("gate.yml")
    base: str | None = None
    base_name: str | None = None
    """The branch that `base` stands for, where the action found the commit and the user did not name it."""
    variant: str | None = None
    against: str | None = None
    tolerance: int | str | None = None
    fail_fast: bool = False
    diagnose: bool = False
    changed: bool = False
    ids: Sequence[str] = ()
    tags: Sequence[str] = ()
    layers: Sequence[str] = ()
    splits: Sequence[str] = ()
    rerun: Path | None = None
    """A record, whose failed and errored cases are taken."""
    shard: tuple[int, int] | None = None
    """Which, from 1, and of how many."""

    @property
    def chooses_by_hand(self) -> bool:
        return any((self.ids, self.tags, self.layers, self.splits, self.rerun))
