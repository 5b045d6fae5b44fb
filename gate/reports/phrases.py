"""The sentences that every report shares. Names stand in backticks; each format escapes them its own way."""

import difflib
import math
import shlex
from collections.abc import Iterator

from gate.model.record import CaseResult, Rate, Record, Tally, WorkflowTotals
from gate.model.text import counted, dollars
from gate.reports.selection import by_change

_MOST_IDS_IN_A_COMMAND = 12
_USED_A_CONTROL = ("regressed", "inconclusive", "errored")


def title(record: Record) -> str:
    shard = f"shard {record.shard.index}/{record.shard.count}" if record.shard else None
    return " ".join(filter(None, (record.name, record.variant, shard)))


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}{'' if text.endswith(('.', '?')) else '.'}"


def label(case: CaseResult) -> str:
    marks = ["critical"] * case.critical + ["unconfirmed"] * (not case.confirmed and case.change != "removed")
    return f"{case.change} ({', '.join(marks)})" if marks else case.change


def why(case: CaseResult) -> str:
    """The reason, after the stage where there is one."""
    marks = [case.stage or ""] + ["caught by the validator"] * case.caught + ["held back"] * case.held_back
    place = ", ".join(filter(None, marks))
    diagnoses = {
        "selection": "with the right context it passes",
        "model": "it fails even with the right context",
    }
    return "; ".join(
        filter(None, (": ".join(filter(None, (place, case.why))), diagnoses.get(case.diagnosis or "")))
    )


def tally(count: Tally | None) -> str:
    if count is None:
        return "-"
    if count.total == 1:
        return "pass" if count.passed else "fail"
    return f"{count.passed}/{count.total}"


def after(case: CaseResult) -> str:
    errors = counted(case.errors, "error") if case.errors else ""
    return ", ".join(filter(None, (tally(case.now) if case.now else "", errors))) or "-"


def evidence(case: CaseResult) -> str:
    parts = [f"{tally(case.before)} before"] if case.before else []
    parts += [f"{after(case)} now"] if case.now or case.errors else []
    return ", ".join([*parts, f"base {tally(case.control)}"] if case.control else parts)


def percent(rate: float) -> str:
    """Rounded down, so that 100% means all."""
    return f"{math.floor(100 * rate + 1e-9)}%"


def totals(record: Record) -> str:
    if not record.cases:
        return "No case ran"
    present = [
        case for case in record.cases if case.change != "removed" and (case.gap or case.change != "untested")
    ]
    passed = sum(case.now is not None and 2 * case.now.passed > case.now.total for case in present)
    counts = ", ".join(
        f"{len(ids):,} {change}" for change, ids in by_change(record.cases).items() if change != "passing"
    )
    if not any(case.now or case.errors for case in present):
        return f"{counted(len(record.cases), 'case')}: {counts}"
    return f"{passed:,}/{len(present):,} cases pass" + (f": {counts}" if counts else "")


def caveats(record: Record) -> Iterator[str]:
    """What a reader must know to trust the verdict."""
    tolerance = record.tolerance
    if tolerance.setting == "auto":
        yield f"The tolerance of {tolerance.allowed:,} is what noise explains at the 1% level."
    elif tolerance.overrides is not None:
        yield f"Tolerance {tolerance.setting} overrides the policy's {tolerance.overrides} for this run."
    elif tolerance.reason:
        yield sentence(f"the tolerance is {tolerance.setting}: {tolerance.reason}")
    elif tolerance.allowed and record.cost:
        yield f"The tolerance is {tolerance.setting}, and `policy.reason` does not say why."
    if _drifted(record):
        yield (
            "Drift means that the base's code fails too. If the target calls a service built from this "
            "change, both sides share it: set `policy.control: false`."
        )
    if record.no_control and _wanted_a_control(record):
        yield sentence(f"there was no control: {record.no_control}")
    yield from record.notes


def _drifted(record: Record) -> bool:
    suite = record.suite_test is not None and record.suite_test.outcome == "drifted"
    return suite or any(case.change == "drifted" for case in record.cases)


def _wanted_a_control(record: Record) -> bool:
    suite = record.suite_test is not None and record.suite_test.outcome == "worse"
    return suite or any(case.change in _USED_A_CONTROL for case in record.cases)


def figures(record: Record) -> Iterator[str]:
    if rates := record.rates:
        yield f"Pass rate: {_rate(rates.before)} before, {_rate(rates.now)} now, with 95% intervals."
        if rates.noise is not None:
            points = counted(math.floor(100 * rates.noise + 1e-9), "point")
            runs = ", ".join(map(percent, rates.before.runs[:10]))
            yield f"By rate: {rates.by_rate}. The noise between baseline runs ({runs}) is {points}."
        for side, rate in (("Before", rates.before), ("Now", rates.now)):
            if len(rate.pass_k) > 1 and rate.pass_k[-1] < rate.pass_k[0]:
                yield (
                    f"{side}, "
                    + ", ".join(f"pass^{k} {each:.3f}" for k, each in enumerate(rate.pass_k, start=1))
                    + "."
                )
    if rates := record.enriched_rates:
        scores = f"{_rate(rates.before)} before, {_rate(rates.now)} now"
        yield f"Enriched set of {counted(rates.cases, 'case')}, scored apart: {scores}."
    if totals := record.workflow:
        yield from _workflow(totals)
    if attempts := record.attempts:
        yield (
            f"First attempt: {attempts.passed_at_first:,} of {attempts.cases:,} passed. "
            f"After retries: {attempts.passed_at_first + attempts.passed_after_retries:,}."
        )
    if record.cost:
        yield f"Cost: {cost(record)}."
    if record.base:
        yield f"Compared with {record.base}." + (f" Target `{record.target[:8]}`." if record.target else "")


def _workflow(totals: WorkflowTotals) -> Iterator[str]:
    yield (
        f"Failures: {totals.escaped:,} escaped, {totals.caught:,} caught by a validator. "
        f"Bad proposals injected and rightly rejected: {totals.rightly_rejected:,}."
    )
    each = "" if totals.usd_per_accepted is None else f", at {dollars(totals.usd_per_accepted)} each"
    people = counted(totals.need_a_person, "needs", "need")
    yield f"Tasks: {totals.accepted:,} accepted{each}; {people} a person."


def _rate(rate: Rate) -> str:
    return f"{percent(rate.rate)} ({percent(rate.low)} to {math.ceil(100 * rate.high - 1e-9)}%)"


def cost(record: Record) -> str:
    spent = record.cost
    assert spent is not None
    parts = [counted(record.calls, "call")]
    if spent.input_tokens or spent.output_tokens:
        parts.append(f"{spent.input_tokens or 0:,} tokens in and {spent.output_tokens or 0:,} out")
    if spent.usd is not None:
        parts.append(f"{'at least ' if spent.unpriced_trials else ''}{dollars(spent.usd)}")
    elif spent.unpriced_trials:
        parts.append("price unknown")
    return ", ".join([*parts, f"{spent.seconds:,.1f} s"])


def commands(record: Record) -> list[tuple[str, str]]:
    """What to run next, each with its purpose."""
    if record.verdict == "pass" or not record.commands.reproduce:
        return []
    steps = [("reproduce", shlex.join(record.commands.reproduce))]
    if record.commands.accept and (arguments := _to_accept(record)):
        steps.append(
            (
                "if the change is intended",
                shlex.join([*record.commands.accept, "--reason", "why", *arguments]),
            )
        )
    return steps


def _to_accept(record: Record) -> list[str]:
    cases = list(filter(_can_be_accepted, record.cases))
    broad = record.suite_test is not None and record.suite_test.outcome == "worse"
    routine = [case for case in cases if case.change != "removed" and not case.critical]
    if broad or len(routine) > _MOST_IDS_IN_A_COMMAND or not all(case.confirmed for case in routine):
        flags, ids = (
            [*record.commands.accept_all],
            [case.id for case in cases if case.change == "removed" or case.critical],
        )
    else:
        flags, ids = [], [case.id for case in cases]
    return [*flags, *(["--"] if any(case.startswith("-") for case in ids) else []), *ids]


def _can_be_accepted(case: CaseResult) -> bool:
    """A critical case that stays as it is cannot be excused, and a crash is nothing to accept."""
    if case.change == "removed":
        return case.regression or case.violation
    if case.violation:
        return case.redefined
    return case.regression and case.now is not None


def difference(case: CaseResult) -> list[str]:
    """The output before and now, as the lines of a diff."""
    before, now = (case.output_before or "").splitlines(), (case.output or "").splitlines()
    lines = list(difflib.unified_diff(before, now, lineterm="", n=1))[2:]
    changed = [line for line in lines if not line.startswith("@@")]
    return changed or [" (the difference is in line ends, or past the part that is kept)"]
