"""Outcomes that were produced elsewhere, as `compare` sees them."""

from dataclasses import dataclass
from typing import Literal

RunOutcome = Literal["pass", "fail", "error", "skip"]


@dataclass(frozen=True, slots=True)
class Result:
    outcome: RunOutcome
    reason: str = ""


Run = dict[str, Result]
"""One result for each case that was run. A file of repeated trials holds several runs."""
