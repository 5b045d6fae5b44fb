"""The sentences that every report shares. Names stand in backticks; each format escapes them its own way."""

import difflib
from collections.abc import Iterator

from gate.model.record import CaseResult, Record, Tally
from gate.model.text import counted, listed
from gate.reports.selection import by_change

_DIAGNOSES = {"selection": "with the right context it passes", "model": "it fails with the right context too"}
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
    reason = ": ".join(filter(None, (place, case.why)))
    return f"{reason}; {_DIAGNOSES[case.diagnosis]}" if case.diagnosis else reason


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


def totals(record: Record) -> str:
    if not record.cases:
        return "No case ran"
    present = [
        case for case in record.cases if case.change != "removed" and (case.gap or case.change != "untested")
    ]
    passed = sum(case.now is not None and case.now.mostly_passed for case in present)
    counts = ", ".join(
        f"{len(ids):,} {change}" for change, ids in by_change(record.cases).items() if change != "passing"
    )
    if not any(case.now or case.errors for case in present):
        return f"{counted(len(record.cases), 'case')}: {counts}"
    return f"{passed:,}/{len(present):,} cases pass" + (f" · {counts}" if counts else "")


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
    yield from _advice(record)
    yield from record.notes


def _advice(record: Record) -> Iterator[str]:
    if not record.cost:  # result files have no expectations to edit
        return
    if any(case.violation and not case.redefined and case.change != "removed" for case in record.cases):
        yield "To change what is critical or forbidden, edit the case, and then accept it."
    stale = [
        case.id for case in record.cases if case.change == "accepted" and case.now and not case.now.passed
    ]
    if stale and record.verdict == "review":
        yield f"Accepted and still failing: {listed(stale)}. Update `expect` too, or it will guard nothing."


def _drifted(record: Record) -> bool:
    suite = record.suite_test is not None and record.suite_test.outcome == "drifted"
    return suite or any(case.change == "drifted" for case in record.cases)


def _wanted_a_control(record: Record) -> bool:
    suite = record.suite_test is not None and record.suite_test.outcome == "worse"
    return suite or any(case.change in _USED_A_CONTROL for case in record.cases)


def difference(case: CaseResult) -> list[str]:
    """The output before and now, as the lines of a diff."""
    before, now = (case.output_before or "").splitlines(), (case.output or "").splitlines()
    lines = list(difflib.unified_diff(before, now, lineterm="", n=1))[2:]
    changed = [line for line in lines if not line.startswith("@@")]
    return changed or [" (the difference is in line ends, or past the part that is kept)"]
