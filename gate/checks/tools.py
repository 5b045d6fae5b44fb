"""Checks on the tools that were called."""

from itertools import zip_longest

from pydantic import Field, JsonValue

from gate.checks.base import Check, Names
from gate.checks.values import as_data, missing_part
from gate.model.answer import Answer
from gate.model.text import quote, shorten
from gate.model.trial import Grade


class ToolSequence(Check):
    """`tools`: exactly these tools, in this order."""

    key = "tools"
    names: Names

    def grade(self, answer: Answer) -> Grade:
        called = [shorten(call.name, 200) for call in answer.tool_calls]
        for position, (expected, got) in enumerate(zip_longest(self.names, called)):
            if expected != got:
                wanted = f"tool {expected}" if expected else "no more tools" if position else "no tool"
                after = f" after {called[position - 1]}" if position else ""
                return Grade.failed(f"expected {wanted}, got {got or 'none'}{after}")
        return Grade.passed()


class LastToolResult(Check):
    """`last_tool_result`: the last tool's result must hold these keys and values."""

    key = "last_tool_result"
    holds: dict[str, JsonValue] = Field(min_length=1)

    def grade(self, answer: Answer) -> Grade:
        if not answer.tool_calls:
            return Grade.failed(f"expected a tool result with {quote(self.holds)}, got no tool call")
        last = answer.tool_calls[-1]
        reason = missing_part(self.holds, as_data(last.result))
        return Grade.failed(f"{reason} from {last.name}") if reason else Grade.passed()
