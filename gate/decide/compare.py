"""Judging result files, where nothing can be run again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gate.decide.confirm import FALSE_ALARM_RATE
from gate.decide.history import is_mixed, usually_passes
from gate.decide.rates import compare_rates
from gate.decide.stats import Table, chance_flips, fisher_p
from gate.decide.verdict import Grounds, conclude
from gate.decide.whole_suite import WORTH_A_LOOK, judge_tables
from gate.model.answer import Usage
from gate.model.policy import allowed_regressions
from gate.model.record import CaseResult, Change, Record, Tally, Tolerance
from gate.model.results import Result, Run
from gate.model.trial import Fault, Side, Trial

AUTO = "auto"
_AUTO_LEVEL = 0.01


@dataclass(frozen=True, slots=True)
class _Pair:
    id: str
    before: list[bool]
    now: list[bool]
    results: list[Result]
    """All that the candidate's runs hold for the case, errors and skips too."""


def compare_runs(
    baseline: Sequence[Run], candidate: Sequence[Run], tolerance: int | str, reviews: Sequence[str] = ()
) -> Record:
    ids = dict.fromkeys(case for run in (*baseline, *candidate) for case in run)
    pairs = [_pair(case, baseline, candidate) for case in ids]
    answered = [pair for pair in pairs if pair.before and pair.now]
    tables = {pair.id: Table.of(pair.before, pair.now) for pair in answered}
    dropped = sum(table.drop > 0 for table in tables.values())
    cases = [_judge(pair, FALSE_ALARM_RATE / max(1, dropped)) for pair in pairs]

    if tolerance == AUTO:
        allowed = _noise_allowance(answered, len(baseline), len(candidate))
    else:
        allowed = allowed_regressions(tolerance, sum(bool(pair.before) for pair in pairs))
    tested = [tables[case.id] for case in cases if case.id in tables and not case.regression]
    grounds = Grounds(
        tolerance=Tolerance(allowed=allowed, setting=str(tolerance)),
        suite_test=judge_tables(tested, margin=0.0) if tested else None,
        gaps=[] if any(pair.now for pair in pairs) else ["the candidate has no answer for any case"],
        reviews=reviews,
    )
    details = {
        "rates": compare_rates((pair.before, pair.now) for pair in answered),
        "trials": (*_trials(baseline, "baseline"), *_trials(candidate, "candidate")),
    }
    return conclude(cases, grounds).model_copy(update=details)


def _pair(case: str, baseline: Sequence[Run], candidate: Sequence[Run]) -> _Pair:
    results = [run[case] for run in candidate if case in run]
    return _Pair(case, _answers([run[case] for run in baseline if case in run]), _answers(results), results)


def _answers(results: list[Result]) -> list[bool]:
    return [result.outcome == "pass" for result in results if result.outcome in ("pass", "fail")]


def _judge(pair: _Pair, level: float) -> CaseResult:
    change = _change(pair, level)
    lost = change == "removed" and usually_passes(pair.before)
    telling = "fail" if pair.now else "error" if change == "errored" else "skip"
    why = next((result.reason for result in pair.results if result.outcome == telling), "")
    return CaseResult(
        id=pair.id,
        change=change,
        why=why or {"removed": "the candidate has no result for it", "untested": "skipped"}.get(change, ""),
        regression=lost or change == "regressed",
        # A case that the baseline skipped too was never part of the exam.
        gap=change == "errored" or (change == "untested" and bool(pair.before)),
        before=Tally.of(pair.before),
        now=Tally.of(pair.now),
        errors=sum(result.outcome == "error" for result in pair.results),
    )


def _change(pair: _Pair, level: float) -> Change:
    before, now = pair.before, pair.now
    if not pair.results:
        return "removed"
    if not now:
        return "errored" if any(result.outcome == "error" for result in pair.results) else "untested"
    if not before:
        return "new"
    if is_mixed(before) or is_mixed(now):
        p = fisher_p(Table.of(before, now))
        return "regressed" if p <= level else "inconclusive" if p <= WORTH_A_LOOK else "unstable"
    if before[0]:
        return "passing" if now[0] else "regressed"
    return "fixed" if now[0] else "failing"


def _noise_allowance(pairs: Sequence[_Pair], baseline_runs: int, candidate_runs: int) -> int:
    """How many clean flips noise explains.

    Take the cases that passed exactly as often as there are baseline runs. If nothing changed, every
    placing of those passes is equally likely, and just one placing looks like a regression.
    """
    if not any(is_mixed(pair.before) for pair in pairs):
        return 0
    others = sum(sum(pair.before) + sum(pair.now) == len(pair.before) and any(pair.now) for pair in pairs)
    return chance_flips(others, 1 / math.comb(baseline_runs + candidate_runs, baseline_runs), _AUTO_LEVEL)


def _trials(runs: Sequence[Run], side: Side) -> list[Trial]:
    free = Usage(calls=0)
    return [
        Trial(
            case=case,
            hash="",
            side=side,
            phase="screen" if side == "candidate" else "record",
            index=index,
            outcome=result.outcome,
            error=Fault(kind="crash", message=result.reason) if result.outcome == "error" else None,
            usage=free,
        )
        for index, run in enumerate(runs)
        for case, result in run.items()
        if result.outcome != "skip"
    ]
