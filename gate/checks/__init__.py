"""Grading an answer. To add a check, write one small class and list it here."""

from gate.checks.base import Check
from gate.checks.limits import MaxCost, MaxLatency
from gate.checks.schemas import OutputSchema, ToolSchemas
from gate.checks.text import Contains, Equals, NotContains
from gate.checks.tools import LastToolResult, ToolSequence

CHECKS: dict[str, type[Check]] = {
    check.key: check
    for check in (
        Equals,
        Contains,
        NotContains,
        ToolSequence,
        LastToolResult,
        OutputSchema,
        ToolSchemas,
        MaxCost,
        MaxLatency,
    )
}
