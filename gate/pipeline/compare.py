"""`gate compare`: judge result files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gate.decide.compare import AUTO, compare_runs
from gate.errors import InputError
from gate.files.disk import DiskTree
from gate.importers import read_runs
from gate.model.paths import Tree
from gate.model.record import Commands, Record
from gate.model.text import listed


@dataclass(frozen=True)
class CompareOptions:
    baseline: Sequence[str]
    candidate: Sequence[str]
    tolerance: int | str | None = None


def compare(options: CompareOptions, baseline_tree: Tree | None = None) -> Record:
    """Paths are relative to the working directory. The baselines may come from the base's tree."""
    disk = DiskTree(Path.cwd())
    baseline_tree = baseline_tree or disk
    baseline = [run for path in options.baseline for run in read_runs(baseline_tree, path)]
    candidate = [run for path in options.candidate for run in read_runs(disk, path)]
    if options.tolerance == AUTO and len(baseline) < 2:
        problem = "`auto` measures the noise between baseline runs, and there is only one"
        raise InputError(
            file="--tolerance", problem=problem, fix="Give two or more baseline runs, or a number."
        )
    answered = any(result.outcome in ("pass", "fail") for run in baseline for result in run.values())
    reviews = [] if answered else ["there is no baseline with answers yet, so nothing was compared"]
    record = compare_runs(baseline, candidate, options.tolerance or 0, reviews)
    reproduce = ("gate", "compare", "--baseline", *options.baseline, "--candidate", *options.candidate)
    about = {
        "name": "compare",
        "base": listed([baseline_tree.label(path) for path in options.baseline]),
        "commands": Commands(reproduce=reproduce),
    }
    return record.model_copy(update=about)
