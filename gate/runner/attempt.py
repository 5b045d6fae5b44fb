"""One trial: call the target, wait out the world's passing faults, and grade the answer."""

import asyncio
import hashlib
from dataclasses import dataclass, replace

from gate.checks.grader import Grader, outcome_of
from gate.model.answer import Answer, Usage, total_usage
from gate.model.case import Case
from gate.model.secrets import Masker
from gate.model.text import shorten
from gate.model.trial import Fault, Grade, Request, Trial, TrialError
from gate.runner.backoff import pause_after
from gate.runner.bench import Bench
from gate.runner.budget import BudgetSpentError, Spending
from gate.runner.judging import Hearing

_LONGEST_OUTPUT = 10_000
_LONGEST_REASON = 400


@dataclass(frozen=True)
class Attempt:
    usage: Usage
    answer: Answer | None = None
    grades: tuple[Grade, ...] = ()
    fault: Fault | None = None
    hearing: Hearing | None = None

    @property
    def judge_error(self) -> str | None:
        return self.grades[-1].reason if self.hearing and self.grades[-1].outcome == "error" else None


async def run_trial(
    request: Request, case: Case, bench: Bench, grader: Grader, spending: Spending, retries: int
) -> list[Attempt]:
    """Every attempt, in order. Raises BudgetSpentError if not even the first is covered."""
    attempts = [await _attempt(request, case, bench, spending)]
    while (pause := pause_after(attempts[-1].fault, len(attempts), retries)) is not None:
        if pause >= spending.seconds_left:
            break
        await asyncio.sleep(pause)
        try:
            attempts.append(await _attempt(request, case, bench, spending))
        except BudgetSpentError:
            break
    return [*attempts[:-1], await _graded(attempts[-1], case, grader, spending, bench.setup.retries)]


async def _attempt(request: Request, case: Case, bench: Bench, spending: Spending) -> Attempt:
    reserved = await spending.reserve(request.case)
    try:
        answer = await bench.call(case.input)
        attempt = Attempt(answer.usage, answer)
    except TrialError as error:
        attempt = Attempt(error.usage, fault=error.fault)
    spending.settle(request.case, reserved, attempt.usage)
    return attempt


async def _graded(attempt: Attempt, case: Case, grader: Grader, spending: Spending, retries: int) -> Attempt:
    """The judge is paid for only once all the other checks have passed."""
    if attempt.answer is None:
        return attempt
    grades = await grader.grade(case, attempt.answer)
    if grader.judge and outcome_of(grades) == "pass":
        hearing = Hearing(grader.judge, spending, retries)
        if rulings := await hearing.grade(case, attempt.answer):
            return replace(attempt, grades=grades + rulings, hearing=hearing)
    return replace(attempt, grades=grades)


def _usage(attempts: list[Attempt]) -> Usage:
    """If the target's or the judge's cost is unknown, so is the trial's: the other's is not the whole."""
    target, hearing = total_usage([attempt.usage for attempt in attempts]), attempts[-1].hearing
    if not (hearing and hearing.usages):
        return target
    parts = [total_usage(hearing.usages), target]
    unknown = any(part.calls and part.usd is None for part in parts)
    return total_usage(parts).model_copy(update={"usd": None} if unknown else {})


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
        retries=len(attempts) - 1 + (last.hearing.retried if last.hearing else 0),
        grades=grades,
        usage=_usage(attempts),
        latency_ms=round(last.answer.latency_ms, 2) if last.answer else None,
        output=None if output is None else shorten(output, _LONGEST_OUTPUT),
        output_digest=None if output is None else hashlib.sha256(output.encode()).hexdigest()[:16],
    )
