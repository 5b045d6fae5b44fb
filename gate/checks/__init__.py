"""Grading an answer. To add a check, write one small class and list it here."""

from gate.checks.base import Expectation
from gate.checks.data import FinalState, IsJson, JsonSubset
from gate.checks.function import PythonCheck
from gate.checks.judge import Rubric
from gate.checks.limits import MaxCalls, MaxCost, MaxLatency
from gate.checks.negation import Not
from gate.checks.numbers import Number
from gate.checks.patterns import NotRegex, Regex
from gate.checks.schemas import OutputSchema, ToolSchemas
from gate.checks.text import Contains, ContainsAny, Equals, NotContains, OneOf
from gate.checks.tools import (
    LastToolResult,
    ToolsAnyOrder,
    ToolSequence,
    ToolsForbidden,
    ToolsInclude,
    ToolsInOrder,
)
from gate.checks.workflow import Extracted, Fields, ForbiddenEffects, Rejected, RequiredRules, RequiredSources

CHECKS: dict[str, type[Expectation]] = {
    check.key: check
    for check in (
        Equals,
        OneOf,
        Contains,
        ContainsAny,
        NotContains,
        Regex,
        NotRegex,
        Number,
        IsJson,
        JsonSubset,
        OutputSchema,
        ToolSequence,
        ToolsAnyOrder,
        ToolsInOrder,
        ToolsInclude,
        ToolsForbidden,
        LastToolResult,
        ToolSchemas,
        FinalState,
        Fields,
        Extracted,
        RequiredSources,
        RequiredRules,
        Rejected,
        ForbiddenEffects,
        Not,
        MaxCalls,
        MaxCost,
        MaxLatency,
        PythonCheck,
        Rubric,
    )
}
