"""Grading one answer by all of a case's checks."""

from gate.checks import CHECKS
from gate.model.answer import Answer
from gate.model.case import Case
from gate.model.trial import Grade, Outcome


def grade_answer(case: Case, answer: Answer) -> tuple[Grade, ...]:
    """Every check runs, so that a cause can be told from what followed from it."""
    return tuple(
        CHECKS[name].model_validate(settings).grade(answer).model_copy(update={"check": name})
        for name, settings in case.checks
    )


def outcome_of(grades: tuple[Grade, ...]) -> Outcome:
    """One failed check settles it, whatever the others could not tell."""
    outcomes = {grade.outcome for grade in grades}
    return "fail" if "fail" in outcomes else "error" if "error" in outcomes else "pass"
