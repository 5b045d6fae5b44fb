"""The shapes that a case can be written in."""

from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import Field, JsonValue, NonNegativeFloat

from gate.files.document import Document
from gate.model.base import Settings
from gate.model.case import CheckSpec, Risk
from gate.model.config import OneOrMore
from gate.suite.expectations import Expectations


@dataclass(frozen=True)
class Source:
    """Where one case stands, for reading its checks."""

    document: Document
    index: int
    about: str
    expectations: Expectations

    def checks(self, key: str, expect: Any) -> list[CheckSpec]:
        return self.expectations.read(self.document, (self.index, key), expect, self.about)

    def check(self, name: str, key: str, value: Any) -> CheckSpec:
        return self.expectations.check(name, value, self.document, (self.index, key), self.about)


class Shape(Settings):
    id_key: ClassVar[str]
    marks: ClassVar[frozenset[str]] = frozenset()
    """Keys that only this shape has."""

    risk: Risk = "routine"
    depends_on: OneOrMore = Field(default_factory=list)

    def case_input(self) -> JsonValue:
        raise NotImplementedError

    def checks(self, source: Source) -> list[CheckSpec]:
        raise NotImplementedError


class PlainCase(Shape):
    id_key = "id"

    id: Any
    input: JsonValue
    expect: Any = None
    description: str | None = None

    def case_input(self) -> JsonValue:
        return self.input

    def checks(self, source: Source) -> list[CheckSpec]:
        return source.checks("expect", self.expect)


class ScriptedAgentCase(Shape):
    """A question with the model's turns scripted, and the tools that must follow from them."""

    id_key = "name"
    marks = frozenset({"model_script", "expected_tools", "cost_threshold_cents", "latency_threshold_ms"})

    name: Any
    question: str
    model_script: list[dict[str, JsonValue]]
    expected_tools: list[str]
    expected_output: dict[str, JsonValue]
    cost_threshold_cents: NonNegativeFloat
    latency_threshold_ms: float

    def case_input(self) -> JsonValue:
        return {"question": self.question, "model_script": list(self.model_script)}

    def checks(self, source: Source) -> list[CheckSpec]:
        last_result = (
            [("last_tool_result", "expected_output", self.expected_output)] if self.expected_output else []
        )
        wanted = [
            ("tools", "expected_tools", self.expected_tools),
            *last_result,
            ("max_cost_usd", "cost_threshold_cents", round(self.cost_threshold_cents / 100, 12)),
            ("max_latency_ms", "latency_threshold_ms", self.latency_threshold_ms),
        ]
        return [source.check(*each) for each in wanted]


def shape_of(written: dict[str, Any]) -> type[Shape]:
    return next((shape for shape in (ScriptedAgentCase,) if shape.marks & written.keys()), PlainCase)
