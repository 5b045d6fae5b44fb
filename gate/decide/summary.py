"""The parts of a check's record that do not bear on the verdict."""

from gate.decide.ledger import Ledger
from gate.decide.rates import compare_rates, count_attempts, total_cost
from gate.model.config import Allowance
from gate.model.exam import Exam, ExamCase
from gate.model.record import CaseResult, Record, Tally
from gate.model.text import counted


def summarise(record: Record, exam: Exam, ledger: Ledger, allowance: Allowance, seconds: float) -> Record:
    def before(case: ExamCase) -> tuple[bool, ...]:
        live = ledger.series(case.id, case.hash, "control", "record").answers
        return tuple(live) or case.history[: exam.trials.baseline]

    pairs = (
        (before(case), ledger.series(case.id, case.hash, "candidate", "screen").answers)
        for case in exam.cases
    )
    summary = {"rates": compare_rates(pairs), "attempts": count_attempts(ledger.trials)}
    return with_trials(record.model_copy(update=summary), ledger, allowance, seconds)


def with_trials(record: Record, ledger: Ledger, allowance: Allowance, seconds: float) -> Record:
    cost = total_cost(ledger.trials, seconds)
    notes = list(record.notes)
    if allowance.usd is not None and cost.unpriced_trials:
        notes.append(
            f"`budget.usd` could not count {counted(cost.unpriced_trials, 'trial')} of unknown cost."
        )
    calls = sum(trial.usage.calls for trial in ledger.trials)
    return record.model_copy(
        update={"calls": calls, "cost": cost, "notes": tuple(notes), "trials": tuple(ledger.trials)}
    )


def untouched(exam: Exam, reason: str) -> Record:
    """The record of a change that cannot have affected any case."""
    cases = tuple(
        CaseResult(id=case.id, change="untested", before=Tally.of(case.history)) for case in exam.cases
    )
    return Record(verdict="pass", reasons=(reason,), tolerance=exam.tolerance, cases=cases)
