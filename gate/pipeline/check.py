"""`gate check`: run the candidate, and judge it against the base."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from gate.decide.against import next_step_against
from gate.decide.step import next_step
from gate.decide.summary import summarise, untouched
from gate.decide.trust import only_ignored
from gate.files.disk import display_path
from gate.model.paths import changed_paths
from gate.model.record import Commands, Record
from gate.model.trial import Side
from gate.pipeline.base import Base, default_base, named_base
from gate.pipeline.benches import Surroundings, candidate_bench, control_bench, make_runner, why_no_control
from gate.pipeline.exam import Paper, paper_against, paper_from_base, paper_from_disk
from gate.pipeline.graders import base_graders, candidate_graders
from gate.pipeline.judge_notes import judge_notes
from gate.pipeline.project import Project
from gate.runner.bench import Bench, ControlBench

# With --fail-fast the suite is screened in about this many parts, so that deciding stays cheap.
_FAIL_FAST_PARTS = 20


@dataclass(frozen=True)
class CheckOptions:
    config: Path = Path("gate.yml")
    base: str | None = None
    base_name: str | None = None
    """The branch that `base` stands for, where the action found the commit and the user did not name it."""
    variant: str | None = None
    against: str | None = None
    tolerance: int | str | None = None
    fail_fast: bool = False


def check(options: CheckOptions, around: Surroundings) -> Record:
    project = Project.open(options.config)
    candidate = candidate_bench(project, options.variant, around.host)
    base, paper = _set_paper(project, options)
    if base and not options.variant and _is_ignored(project, base):
        record = untouched(paper.exam, "only ignored files changed, so nothing ran")
    else:
        with ExitStack() as cleanup:
            record = _run(project, base, paper, candidate, options, around, cleanup)
    about = {
        "name": project.suite.name,
        "base": paper.compared_with,
        "base_commit": base.tree.commit if base else None,
        "variant": options.variant,
        "notes": (*paper.notes, *_base_notes(project, base, options), *record.notes),
        "commands": _commands(options),
    }
    return record.model_copy(update=about)


def _set_paper(project: Project, options: CheckOptions) -> tuple[Base | None, Paper]:
    project.snapshot  # noqa: B018 - taken before the target can write anything
    if options.against:
        return None, paper_against(project, options.against, options.tolerance)
    base = named_base(project, options.base, options.base_name) if options.base else default_base(project)
    if base is None:
        return None, paper_from_disk(project, options.variant, options.tolerance)
    return base, paper_from_base(project, base, options.variant, options.tolerance)


def _is_ignored(project: Project, base: Base) -> bool:
    if not (base.suite and base.baseline and base.suite.config.ignore):
        return False
    return only_ignored(
        changed_paths(base.tree.snapshot, project.snapshot), base.suite, base.baseline, project.suite
    )


def _run(
    project: Project,
    base: Base | None,
    paper: Paper,
    candidate: Bench,
    options: CheckOptions,
    around: Surroundings,
    cleanup: ExitStack,
) -> Record:
    exam, setup = paper.exam, candidate.setup
    around.host.expect(project.suite, base.suite if base else None)
    benches: dict[Side, Bench] = {"candidate": candidate}
    if options.against:
        other = candidate_bench(project, options.against, around.host)
        benches["control"] = ControlBench(other.setup, other.prepare)
    elif no_control := why_no_control(project, base, options.variant, around.host):
        exam = replace(exam, no_control=no_control)
    elif base:
        benches["control"] = control_bench(project, base, candidate, around.host, cleanup)
    if options.fail_fast:
        exam = replace(exam, fail_fast=max(setup.concurrency, len(exam.cases) // _FAIL_FAST_PARTS))

    if replays := any(bench.setup.target.replayed for bench in benches.values()):
        from gate.pipeline import recordings

        exam = recordings.start_replay(project, base, benches, exam, options.config)

    graders = candidate_graders(project, candidate)
    graders |= base_graders(project, base, benches.get("control"), around.host, cleanup)
    notes = judge_notes(project.suite, base.suite if base else None)
    runner = make_runner(project, benches, paper.definitions, graders, setup.budget, around)
    record = runner.drive(partial(next_step_against if options.against else next_step, exam))
    record = summarise(record, exam, runner.ledger, setup.budget, runner.spending.seconds)
    record = recordings.label_replay(record, candidate) if replays else record
    target = project.target_hash(options.variant, project.files_read(candidate.reading))
    return record.model_copy(update={"target": target, "notes": (*notes, *record.notes)})


def _base_notes(project: Project, base: Base | None, options: CheckOptions) -> list[str]:
    if not (base and project.repository and options.base) or options.base_name:
        return []
    if project.repository.merge_base(base.tree.commit) in (None, base.tree.commit):
        return []
    return [f"`{options.base}` has commits that this branch lacks, and they show as changes. Merge it first."]


def _commands(options: CheckOptions) -> Commands:
    config = display_path(options.config)
    given = {
        "--base": None if options.base_name else options.base,
        "--variant": options.variant,
        "--against": options.against,
    }
    where = () if config == "gate.yml" else ("-c", config)
    flags = [word for flag, value in given.items() if value for word in (flag, value)]
    accept = () if options.variant or options.against else ("gate", "accept", *where)
    return Commands(reproduce=("gate", "check", *where, *flags), accept=accept)
