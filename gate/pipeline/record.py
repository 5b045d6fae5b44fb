"""`gate record`: run trials, and write the baseline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gate.decide.ledger import Series
from gate.decide.recording import RecordingPlan, bound_outputs, keep_steady, make_entry
from gate.decide.summary import with_trials
from gate.decide.trust import is_weaker
from gate.errors import InputError, suggest
from gate.files.disk import DiskTree, require_writable
from gate.model.baseline import Baseline, Entry
from gate.model.case import Case
from gate.model.reading import Reading
from gate.model.record import Record
from gate.pipeline.base import default_base
from gate.pipeline.benches import Surroundings, candidate_bench, make_runner
from gate.pipeline.graders import candidate_graders
from gate.pipeline.judge_notes import judge_notes
from gate.pipeline.project import Project
from gate.store.baseline import load_baseline, save_baseline


@dataclass(frozen=True)
class RecordOptions:
    config: Path = Path("gate.yml")
    ids: Sequence[str] = ()
    variant: str | None = None
    trials: int | None = None
    output: Path | None = None
    """Write here, and leave the suite's own baseline alone."""


@dataclass(frozen=True)
class Recording:
    record: Record
    """Unless its verdict is `pass`, nothing was written."""
    file: Path
    changed: bool = False
    weakened: Sequence[str] = ()
    """The cases that the new baseline protects less than the old one did."""
    tool_recordings: Path | None = None
    """Their file, if it changed."""


def record(options: RecordOptions, around: Surroundings) -> Recording:
    project = Project.open(options.config)
    file = options.output or project.baseline_file
    require_writable(file)
    if options.output:
        project = replace(project, baseline=load_baseline(DiskTree(Path.cwd()), str(file)))
    project.snapshot  # noqa: B018 - taken before the target can write anything
    suite, old = project.suite, project.baseline or Baseline(variant=options.variant)
    around.host.expect(suite)
    bench = candidate_bench(project, options.variant, around.host)
    plan = RecordingPlan(_chosen_cases(project, options, old), options.trials or suite.config.trials.baseline)
    taping = None
    if bench.setup.target.replayed:
        from gate.pipeline.recordings import start_taping

        taping = start_taping(project, bench, partial=bool(options.ids), elsewhere=bool(options.output))

    allowance = bench.setup.budget.record
    definitions, notes = {case.hash: case for case in plan.cases}, judge_notes(suite)
    graders = candidate_graders(project, bench)
    runner = make_runner(project, {"candidate": bench}, definitions, graders, allowance, around)
    result = with_trials(runner.drive(plan.next_step), runner.ledger, allowance, runner.spending.seconds)
    result = result.model_copy(
        update={"name": suite.name, "variant": options.variant, "notes": (*notes, *result.notes)}
    )
    if result.verdict != "pass":
        return Recording(result, file)

    new = old if options.ids else _fresh_baseline(project, options, bench.reading)
    entries = _entries(
        plan.recordings(runner.ledger),
        old,
        same_target=new.target == old.target,
        keep=suite.config.keep_outputs,
    )
    cases = new.cases | entries if options.ids else entries | new.cases
    new = new.model_copy(update={"cases": bound_outputs(cases)})
    taped = taping.save(runner.mask) if taping else None
    if changed := new != project.baseline:
        save_baseline(file, new)
    weakened = [
        case
        for case in entries
        if case in old.cases and is_weaker(entries[case].history, old.cases[case].history)
    ]
    return Recording(result, file, changed, weakened, taped)


def _chosen_cases(project: Project, options: RecordOptions, old: Baseline) -> list[Case]:
    suite = project.suite
    if not options.ids:
        return list(suite.cases.values())
    for case in options.ids:
        if case not in suite.cases:
            problem = f"there is no case `{case}`"
            raise InputError(
                file=suite.tree.label(suite.path), problem=problem, fix=suggest(case, suite.cases)
            )
    if old.variant != options.variant:
        problem = "it was recorded with another variant, and one baseline cannot mix two"
        raise InputError(
            file=suite.tree.label(suite.baseline_path), problem=problem, fix="Record all the cases."
        )
    return [suite.cases[case] for case in dict.fromkeys(options.ids)]


def _fresh_baseline(project: Project, options: RecordOptions, reading: Reading) -> Baseline:
    """A full record starts again, but for acceptances that are not merged yet, and still needed."""
    files = project.files_read(reading)
    fresh = Baseline(variant=options.variant, target=project.target_hash(options.variant, files), files=files)
    old = project.baseline
    if options.output or not (old and (old.accepted or any(entry.accepted for entry in old.cases.values()))):
        return fresh
    base = default_base(project)
    if not (base and base.baseline):
        return fresh
    hashes = {case.id: case.hash for case in project.suite.cases.values()}
    pending = {
        case: entry
        for case, entry in old.cases.items()
        if entry.accepted and entry != base.baseline.cases.get(case) and entry.hash == hashes.get(case)
    }
    accepted = old.accepted if old.accepted != base.baseline.accepted else None
    if accepted and accepted.target == project.target_hash(options.variant, old.files):
        accepted = accepted.model_copy(update={"target": fresh.target})
    return fresh.model_copy(update={"cases": pending, "accepted": accepted})


def _entries(
    recordings: dict[str, Series], old: Baseline, *, same_target: bool, keep: bool
) -> dict[str, Entry]:
    output_is_known = same_target and any(entry.output_digest for entry in old.cases.values())
    return {
        case: keep_steady(
            make_entry(series, keep_output=keep), old.cases.get(case), output_is_known=output_is_known
        )
        for case, series in recordings.items()
    }
