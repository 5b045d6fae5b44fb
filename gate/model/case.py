"""A case: an input, and what must hold for it."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pydantic import JsonValue

from gate.model.hashing import digest

Risk = Literal["routine", "critical"]


class CheckSpec(NamedTuple):
    """One check as plain data, with the files that it names read in and its defaults left out."""

    name: str
    settings: dict[str, JsonValue]


@dataclass(frozen=True, slots=True)
class Case:
    id: str
    input: JsonValue
    checks: tuple[CheckSpec, ...]
    risk: Risk = "routine"
    depends_on: tuple[str, ...] = ()
    file: str = ""
    line: int | None = None
    hash: str = field(init=False)
    """Covers what decides an outcome: the input and the checks, in any order."""

    def __post_init__(self) -> None:
        definition = {"input": self.input, "checks": sorted(digest(check) for check in self.checks)}
        object.__setattr__(self, "hash", digest(definition))
