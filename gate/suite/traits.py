"""The keys that a case of any shape may have."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, JsonValue, NonNegativeInt, PositiveInt, model_validator

from gate.files.table import plain_name
from gate.model.base import Settings, invalid
from gate.model.case import CaseSet, Layer, Risk, Split, Traits
from gate.model.config import OneOrMore
from gate.model.text import as_text

_Word = BeforeValidator(lambda given: plain_name(given) if isinstance(given, str) else given)
_Name = BeforeValidator(lambda given: as_text(given) if isinstance(given, int | float) else given)


def _risk(given: object) -> object:
    return (given or "").strip().lower() or "routine" if isinstance(given, str | None) else given


class WithTraits(Settings):
    risk: Annotated[Risk, BeforeValidator(_risk)] = "routine"
    depends_on: OneOrMore = Field(default_factory=list)
    tags: OneOrMore = Field(default_factory=list)
    layer: Annotated[Layer | None, _Word] = None
    split: Annotated[Split, _Word] = "tuning"
    set: Annotated[CaseSet, _Word] = "representative"
    group: Annotated[str | None, _Name] = None
    trials: PositiveInt | None = None
    model_calls: NonNegativeInt | None = None
    input_fixture: Annotated[str | None, _Name] = None
    frozen: JsonValue = None
    known_context: JsonValue = None
    variation_of: Annotated[str | None, _Name] = None
    decisive: bool = False
    description: JsonValue = None
    metadata: JsonValue = None

    @model_validator(mode="after")
    def _agree(self) -> Any:
        if self.frozen is not None and self.layer not in (None, "component"):
            problem = f"with `frozen` output it is a component test, and not a {self.layer} one"
            raise invalid(problem, "Remove `layer`.", key="layer")
        if self.decisive and not self.variation_of:
            raise invalid("only a variation can be `decisive`", "Add `variation_of`.", key="decisive")
        return self

    def traits(self) -> Traits:
        if self.model_fields_set.isdisjoint(Traits._fields):
            return _USUAL
        given: dict[str, Any] = {name: getattr(self, name) for name in Traits._fields}
        given |= {
            "depends_on": tuple(self.depends_on),
            "tags": tuple(self.tags),
            "frozen": self.frozen is not None,
        }
        given["layer"] = "component" if given["frozen"] else self.layer
        return Traits(**given)


_USUAL = Traits()
