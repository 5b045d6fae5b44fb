"""Checks on structured data: the output as JSON, and the final state."""

from typing import Literal

from pydantic import Field, JsonValue

from gate.checks.base import Check
from gate.checks.values import NOT_JSON, as_data, missing_part
from gate.model.answer import Answer
from gate.model.text import quote
from gate.model.trial import Grade


class IsJson(Check):
    """`json`: the output must be JSON, with nothing around it."""

    key = "json"
    valid: Literal[True]

    def grade(self, answer: Answer) -> Grade:
        if as_data(answer.output) is NOT_JSON:
            return Grade.failed(f"expected JSON, got {quote(answer.output)}")
        return Grade.passed()


class JsonSubset(Check):
    """`json_subset`: the output must hold these keys and values, and may hold more."""

    key = "json_subset"
    holds: dict[str, JsonValue] = Field(min_length=1)

    def grade(self, answer: Answer) -> Grade:
        if not isinstance(data := as_data(answer.output), dict):
            return Grade.failed(f"expected a JSON object, got {quote(answer.output)}")
        reason = missing_part(self.holds, self._comparable(data))
        return Grade.failed(reason) if reason else Grade.passed()

    def _comparable(self, data: dict[str, JsonValue]) -> dict[str, JsonValue]:
        return data


class FinalState(Check):
    """`state`: the state that the target returns must hold these keys and values."""

    key = "state"
    stage = "action"
    reads_output = False
    holds: dict[str, JsonValue] = Field(min_length=1)

    def grade(self, answer: Answer) -> Grade:
        if answer.state is None:
            return Grade.failed(f"expected a state with {quote(self.holds)}, got no `state`")
        reason = missing_part(self.holds, as_data(answer.state), "state")
        return Grade.failed(reason) if reason else Grade.passed()
