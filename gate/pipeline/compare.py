"""`gate compare`: judge result files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gate.decide.compare import AUTO, compare_results
from gate.decide.trust import is_weaker
from gate.errors import InputError
from gate.files.disk import DiskTree
from gate.importers import read_results
from gate.importers.scores import Thresholds
from gate.model.paths import Tree
from gate.model.record import Commands, Record
from gate.model.results import Results, answers_of
from gate.model.text import counted, listed


@dataclass(frozen=True)
class CompareOptions:
    baseline: Sequence[str]
    candidate: Sequence[str]
    tolerance: int | str | None = None
    thresholds: Sequence[str] = ()


def compare(options: CompareOptions, base: Tree | None = None) -> Record:
    """Paths are relative to the working directory. With `base`, the baselines are read from that tree."""
    disk, thresholds = DiskTree(Path.cwd()), Thresholds.parse(options.thresholds)
    baseline = read_results(base or disk, options.baseline, thresholds)
    candidate = read_results(disk, options.candidate, thresholds, like=baseline)
    if options.tolerance == AUTO and len(baseline.runs) < 2:
        problem = "`auto` measures the noise between baseline runs, and there is only one"
        raise InputError(
            file="--tolerance", problem=problem, fix="Give two or more baseline runs, or a number."
        )

    accepted = baseline.accepted
    reviews: list[str] = []
    if base:
        # The tool may have written this run's results over the baseline's file.
        kept = [path for path in options.baseline if path not in options.candidate and Path(path).is_file()]
        if kept:
            accepted, reviews = _offered(read_results(disk, kept, thresholds, like=baseline), baseline)
        else:
            accepted = {}
    if not baseline.accepted and not any(answers_of(list(run.values())) for run in baseline.runs):
        reviews.append("there is no baseline with answers yet, so nothing was compared")

    record = compare_results(baseline, candidate, options.tolerance or 0, accepted, reviews)
    about = {
        "name": "compare",
        "base": listed([(base or disk).label(path) for path in options.baseline]),
        "commands": _commands(options),
    }
    return record.model_copy(update=about)


def _offered(offered: Results, merged: Results) -> tuple[Mapping[str, str], list[str]]:
    """The acceptances that the base's baseline lacks, and why the change's baseline needs a review."""
    accepted = {
        case: reason for case, reason in offered.accepted.items() if merged.accepted.get(case) != reason
    }
    now = offered.by_case()
    weakened = [
        case
        for case, results in merged.by_case().items()
        if case not in accepted and is_weaker(answers_of(now.get(case, ())), answers_of(results))
    ]
    reason = f"the baseline is weakened for {counted(len(weakened), 'case')}: {listed(weakened)}"
    return accepted, [reason] if weakened else []


def _commands(options: CompareOptions) -> Commands:
    thresholds = [word for each in options.thresholds for word in ("--threshold", each)]
    files = ("--baseline", *options.baseline, "--candidate", *options.candidate)
    return Commands(
        reproduce=("gate", "compare", *files, *thresholds),
        accept=("gate", "accept", "--baseline", options.baseline[0], *thresholds) if options.baseline else (),
        accept_all=("--suite", *(word for path in options.candidate for word in ("--candidate", path))),
    )
