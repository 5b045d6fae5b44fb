"""One trial: call the target, wait out the world's passing faults, and grade the answer."""

import asyncio
import hashlib
import random
from dataclasses import dataclass

from gate.checks.grader import grade_answer, outcome_of
from gate.model.answer import Answer, Usage, total_usage
from gate.model.case import Case
from gate.model.secrets import Masker
from gate.model.text import shorten
from gate.model.trial import Fault, Grade, Request, Trial, TrialError
from gate.runner.bench import Bench
from gate.runner.budget import BudgetSpentError, Spending

_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 8
_LONGEST_HINT = 120
_LONGEST_OUTPUT = 10_000
_LONGEST_REASON = 400


@dataclass(frozen=True)
class Attempt:
    usage: Usage
    answer: Answer | None = None
    grades: tuple[Grade, ...] = ()
    fault: Fault | None = None


async def run_trial(
    request: Request, case: Case, bench: Bench, spending: Spending, retries: int
) -> list[Attempt]:
    """Every attempt, in order. Raises BudgetSpentError if not even the first is covered."""
    attempts = [await _attempt(request, case, bench, spending)]
    while (pause := _pause(attempts, retries)) is not None and pause < spending.seconds_left:
        await asyncio.sleep(pause)
        try:
            attempts.append(await _attempt(request, case, bench, spending))
        except BudgetSpentError:
            break
    return attempts


async def _attempt(request: Request, case: Case, bench: Bench, spending: Spending) -> Attempt:
    reserved = await spending.reserve(request.case)
    try:
        answer = await bench.call(case.input)
        attempt = Attempt(answer.usage, answer, grade_answer(case, answer))
    except TrialError as error:
        attempt = Attempt(error.usage, fault=error.fault)
    spending.settle(request.case, reserved, attempt.usage)
    return attempt


def _pause(attempts: list[Attempt], retries: int) -> float | None:
    """Seconds to wait before the next attempt, or None if there will be none."""
    fault = attempts[-1].fault
    if fault is None or not fault.passing:
        return None
    if fault.kind == "displaced":
        return 0.0
    if len(attempts) > retries:
        return None
    if fault.retry_after is not None:
        return fault.retry_after if fault.retry_after <= _LONGEST_HINT else None
    return min(_LONGEST_PAUSE, _FIRST_PAUSE * 2.0 ** min(len(attempts) - 1, 10)) * random.uniform(0.75, 1)


def to_trial(request: Request, variant: str | None, attempts: list[Attempt], mask: Masker) -> Trial:
    """The last attempt stands. Text is masked before it is shortened."""
    last = attempts[-1]
    grades = tuple(
        grade.model_copy(update={"reason": shorten(mask(grade.reason), _LONGEST_REASON)})
        if grade.reason
        else grade
        for grade in last.grades
    )
    fault = last.fault and last.fault.model_copy(
        update={"message": shorten(mask(last.fault.message), _LONGEST_REASON)}
    )
    outcome = "error" if fault else outcome_of(grades)
    if outcome == "error" and not fault:
        fault = Fault(
            kind="ungraded", message=next(grade.reason for grade in grades if grade.outcome == "error")
        )
    output = mask(last.answer.text) if last.answer else None
    return Trial(
        case=request.case,
        hash=request.hash,
        side=request.side,
        variant=variant,
        phase=request.phase,
        index=request.number,
        outcome=outcome,
        error=fault,
        retries=len(attempts) - 1,
        grades=grades,
        usage=total_usage([attempt.usage for attempt in attempts]),
        latency_ms=round(last.answer.latency_ms, 2) if last.answer else None,
        output=None if output is None else shorten(output, _LONGEST_OUTPUT),
        output_digest=None if output is None else hashlib.sha256(output.encode()).hexdigest()[:16],
    )
