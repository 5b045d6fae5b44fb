"""From a finding and its trials to the case's line in the record."""

from gate.decide.finding import Finding
from gate.decide.ledger import Ledger
from gate.model.exam import Exam, ExamCase
from gate.model.record import CaseResult, Tally
from gate.model.trial import Trial


def is_violation(case: ExamCase, finding: Finding, ledger: Ledger) -> bool:
    """A forbidden effect, or one failed trial of a critical case. No tolerance or later pass clears it."""
    if not case.critical:
        return any(trial.had_forbidden_effect for trial in ledger.of_case(case.id, "candidate"))
    if case.standing == "removed":
        return not case.acceptance
    return finding.regression or any(
        trial.outcome == "fail" for trial in ledger.of_case(case.id, "candidate")
    )


def case_result(case: ExamCase, finding: Finding, exam: Exam, ledger: Ledger) -> CaseResult:
    definition = case.edited_hash if finding.change == "edited" and case.edited_hash else case.hash
    every_trial = ledger.of_case(case.id, "candidate")
    trials = [trial for trial in every_trial if trial.hash == definition]
    violation = is_violation(case, finding, ledger)
    telling = _telling_trial(every_trial if violation or finding.change == "errored" else trials, finding)
    held_back = case.traits.split == "held_back"
    if held_back:  # what a report shows of a case gets tuned on
        telling = None
    output_before = _output_before(case, finding, telling)
    shown = telling if telling and (telling.outcome != "pass" or output_before is not None) else None
    return CaseResult(
        id=case.id,
        change=finding.change,
        why=_why(case, finding, telling, exam, violation=violation),
        regression=finding.regression,
        violation=violation,
        gap=finding.gap,
        confirmed=finding.confirmed,
        critical=case.critical or case.was_critical,
        redefined=case.standing == "edited",
        before=Tally.of(case.history),
        now=tally(trials),
        control=tally([trial for trial in ledger.of_case(case.id, "control") if trial.phase != "record"]),
        errors=sum(trial.outcome == "error" for trial in every_trial),
        grades=shown.grades if shown else (),
        output=shown.output if shown else None,
        output_before=output_before,
        stage=shown.stage if shown else None,
        caught=shown is not None and shown.was_caught,
        held_back=held_back,
        file=case.file,
        line=case.line,
    )


def tally(trials: list[Trial]) -> Tally | None:
    return Tally.of([trial.outcome == "pass" for trial in trials if trial.outcome != "error"])


def _telling_trial(trials: list[Trial], finding: Finding) -> Trial | None:
    """The trial that best explains the finding."""
    order = ("error", "fail", "pass") if finding.change == "errored" else ("fail", "pass", "error")
    return min(
        trials, key=lambda trial: (not trial.had_forbidden_effect, order.index(trial.outcome)), default=None
    )


def _output_before(case: ExamCase, finding: Finding, trial: Trial | None) -> str | None:
    entry = case.entry
    if not (entry and entry.output_digest and trial) or entry.output_digest == trial.output_digest:
        return None
    return entry.output or "" if finding.change == "passing" else entry.output


def _why(case: ExamCase, finding: Finding, trial: Trial | None, exam: Exam, *, violation: bool) -> str:
    reason = trial.reason if trial else ""
    if finding.change == "accepted" and violation:
        parts = [reason, "no acceptance excuses this"]
    elif finding.change == "accepted":
        parts = [case.acceptance or exam.suite_acceptance or "", finding.note, _demotion(case), reason]
    else:
        parts = [reason, finding.note, _demotion(case) if finding.change == "edited" else ""]
    return "; ".join(dict.fromkeys(part for part in parts if part))


def _demotion(case: ExamCase) -> str:
    return "no longer critical" if case.demoted else ""
