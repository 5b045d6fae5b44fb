"""Whether a baseline needs recording again, and what the pull request that proposes one says."""

from collections.abc import Sequence

from gate.model.baseline import Baseline
from gate.model.record import CaseResult, Tally
from gate.model.text import counted, shorten
from gate.pipeline.project import Project
from gate.pipeline.record import Recording
from gate.reports import phrases
from gate.reports.escape import code, inert, prose

_MOST_LISTED = 50


def is_current(project: Project, variant: str | None) -> bool:
    """Whether the baseline's hash is true of the target, and it holds trials of just the suite's cases."""
    baseline = project.baseline
    if (
        baseline is None
        or baseline.accepted
        or baseline.variant != variant
        or variant not in project.suite.targets
    ):
        return False
    recorded = {case: entry.hash if entry.trials else None for case, entry in baseline.cases.items()}
    defined = {case.id: case.hash for case in project.suite.cases.values()}
    return recorded == defined and baseline.target == project.target_hash(variant, baseline.files)


def describe(done: Recording, old: Baseline | None, path: str, commit: str) -> str:
    entries, cases = old.cases if old else {}, {case.id: case for case in done.record.cases}

    def line(case: CaseResult) -> str:
        before = Tally.of(entries[case.id].history) if case.id in entries else None
        why = f": {inert(shorten(case.why, 160))}" if case.why else ""
        return f"{code(shorten(case.id, 80))} {phrases.tally(before)} → {phrases.tally(case.now)}{why}"

    weakened = [line(cases[case]) for case in done.weakened]
    dropped = [
        code(shorten(case, 80)) for case, entry in entries.items() if case not in cases and any(entry.history)
    ]
    blocks = [
        f"This records {code(path)} at {commit[:7]}. {prose(phrases.totals(done.record))}.",
        *_section("It would weaken {}. Once it is merged, the gate lets them fail", weakened),
        *_section("It would drop {} that the suite no longer has", dropped),
        *([] if weakened or dropped else ["It weakens no case."]),
        *(f"> {prose(note)}" for note in done.record.notes),
        prose(f"Cost: {phrases.cost(done.record)}."),
    ]
    return "\n\n".join(blocks)


def _section(heading: str, lines: Sequence[str]) -> list[str]:
    if not lines:
        return []
    more = [f"and {len(lines) - _MOST_LISTED:,} more, in the diff"] if len(lines) > _MOST_LISTED else []
    listing = "\n".join(f"- {line}" for line in (*lines[:_MOST_LISTED], *more))
    return [f"**{heading.format(counted(len(lines), 'case'))}:**", listing]
