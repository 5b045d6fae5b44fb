"""Grading one answer by all of a case's checks."""

from typing import Any

from gate.checks import CHECKS
from gate.checks.base import Check
from gate.checks.deadline import OverdueError, processor_time
from gate.checks.paths import ABSENT, show_path, value_at
from gate.checks.values import as_data
from gate.model.answer import Answer
from gate.model.case import Case
from gate.model.text import quote
from gate.model.trial import Grade, Outcome


def grade_answer(case: Case, answer: Answer) -> tuple[Grade, ...]:
    """Every check runs, so that a cause can be told from what followed from it."""
    return tuple(
        _grade(name, dict(settings), answer).model_copy(update={"check": name})
        for name, settings in case.checks
    )


def _grade(name: str, settings: dict[str, Any], answer: Answer) -> Grade:
    path = settings.pop("at", None)
    check = CHECKS[name].model_validate(settings)
    if not path:
        return _in_time(check, answer)
    part = value_at(as_data(answer.output), path)
    if part is ABSENT:
        return Grade.failed(f"expected JSON with {show_path(path)}, got {quote(answer.output)}")
    grade = _in_time(check, answer.model_copy(update={"output": part}))
    return grade.model_copy(update={"reason": grade.reason and f"at {show_path(path)}, {grade.reason}"})


def _in_time(check: Check, answer: Answer) -> Grade:
    try:
        with processor_time(check.most_seconds):
            return check.grade(answer)
    except OverdueError:
        return Grade.unknown(
            f"`{check.key}` was stopped after {check.most_seconds:g} s: simplify its pattern"
        )
    except RecursionError:
        return Grade.unknown(f"the answer is nested too deeply for `{check.key}`")


def outcome_of(grades: tuple[Grade, ...]) -> Outcome:
    """One failed check settles it, whatever the others could not tell."""
    outcomes = {grade.outcome for grade in grades}
    return "fail" if "fail" in outcomes else "error" if "error" in outcomes else "pass"
