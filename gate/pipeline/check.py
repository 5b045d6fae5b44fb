"""`gate check`: run the candidate, and judge it against the base."""

from contextlib import ExitStack
from dataclasses import replace

from gate.decide.against import next_step_against
from gate.decide.diagnosis import diagnose, with_known_context
from gate.decide.ledger import Ledger
from gate.decide.selection import runnable
from gate.decide.step import next_step
from gate.decide.summary import summarise
from gate.files.disk import display_path
from gate.model.case import Case
from gate.model.record import Commands, Record
from gate.model.trial import Request, Side
from gate.pipeline.benches import candidate_bench, control_bench, make_runner
from gate.pipeline.check_options import CheckOptions
from gate.pipeline.graders import base_graders, candidate_graders
from gate.pipeline.judge_notes import judge_notes
from gate.pipeline.late_exam import LateExam
from gate.pipeline.project import Project
from gate.pipeline.provenance import provenance
from gate.pipeline.sitting import Sitting
from gate.pipeline.surroundings import Surroundings
from gate.runner.bench import Bench, ControlBench
from gate.runner.run import Runner, Step

# With --fail-fast the suite is screened in about this many parts, so that deciding stays cheap.
_FAIL_FAST_PARTS = 20


def check(options: CheckOptions, around: Surroundings) -> Record:
    project = Project.open(options.config, around.host.workspace)
    project.require_apart(around.outputs)
    candidate = candidate_bench(project, options.variant, around.host)
    sitting = Sitting.prepare(project, options, around.host)
    base, exam = sitting.base, sitting.paper.exam
    notes = judge_notes(project.suite, base.suite if base else None) if exam.cases else []
    diagnostics = _diagnostics(sitting) if options.diagnose else {}
    with ExitStack() as cleanup:
        runner = _runner(sitting, candidate, diagnostics, around, cleanup)
        if around.saving:
            around.saving.begin(runner, project, options, around.outputs, base.tree.commit if base else None)
        record = runner.drive(_then_diagnose(_step(sitting, runner), diagnostics))
    exam = LateExam(sitting, runner).amend(exam)
    record = summarise(record, exam, runner.ledger, sitting.allowance, runner.spending.seconds)
    files = project.files_read(candidate.reading)
    about = {
        "name": project.suite.name,
        "base": sitting.paper.compared_with,
        "base_commit": base.tree.commit if base else None,
        "variant": options.variant,
        "target": project.target_hash(options.variant, files) if record.trials else None,
        "notes": (*sitting.paper.notes, *notes, *record.notes),
        "commands": _commands(options),
        "provenance": provenance(project, base, exam, (options.variant, options.against), files, runner.mask),
    }
    record = record.model_copy(update=about)
    return around.saving.end(runner, record) if around.saving else record


def _runner(
    sitting: Sitting, candidate: Bench, diagnostics: dict[str, Case], around: Surroundings, cleanup: ExitStack
) -> Runner:
    project, base, paper, against = sitting.project, sitting.base, sitting.paper, sitting.options.against
    around.host.expect(project.suite, base.suite if base else None)
    benches: dict[Side, Bench] = {"candidate": candidate}
    if against:
        other = candidate_bench(project, against, around.host)
        benches["control"] = ControlBench(other.setup, other.prepare)
    elif base and not paper.exam.no_control:
        benches["control"] = control_bench(project, base, candidate, around.host, cleanup)
    own = candidate_graders(project, candidate)
    graders = own | base_graders(project, base, benches.get("control"), around.host, cleanup)
    graders |= {case.hash: own[case.hash] for case in runnable(paper.exam) if case.acceptance}
    graders |= {
        diagnostics[case.id].hash: graders[case.hash] for case in paper.exam.cases if case.id in diagnostics
    }
    definitions = paper.definitions | {case.hash: case for case in diagnostics.values()}
    return make_runner(project, benches, definitions, graders, sitting.allowance, around)


def _diagnostics(sitting: Sitting) -> dict[str, Case]:
    paper = sitting.paper
    cases = {case.id: with_known_context(paper.definitions[case.hash]) for case in runnable(paper.exam)}
    return {name: case for name, case in cases.items() if case}


def _step(sitting: Sitting, runner: Runner) -> Step[Record]:
    project, exam, options = sitting.project, sitting.paper.exam, sitting.options
    judge, late = next_step_against if options.against else next_step, LateExam(sitting, runner)
    if options.fail_fast:
        part = max(project.suite.config.concurrency, len(exam.cases) // _FAIL_FAST_PARTS)
        exam = replace(exam, fail_fast=part)
    if replays := any(bench.setup.target.replayed for bench in runner.benches.values()):
        from gate.pipeline import replaying

        exam = replaying.start_replay(project, sitting.base, runner, exam, options.config)

    def step(ledger: Ledger, stopped: str | None) -> list[Request] | Record:
        result = judge(late.amend(exam), ledger, stopped)
        if isinstance(result, list) or not replays:
            return result
        return replaying.label_replay(result, runner.benches["candidate"])

    return step


def _then_diagnose(judge: Step[Record], diagnostics: dict[str, Case]) -> Step[Record]:
    """The verdict is given first, and once, so that nothing a diagnostic does can change it."""
    hashes = {name: case.hash for name, case in diagnostics.items()}
    result: list[Request] | Record = []

    def step(ledger: Ledger, stopped: str | None) -> list[Request] | Record:
        nonlocal result
        result = judge(ledger, stopped) if isinstance(result, list) else result
        return result if isinstance(result, list) else diagnose(result, hashes, ledger, stopped)

    return step if diagnostics else judge


def _commands(options: CheckOptions) -> Commands:
    config = display_path(options.config)
    given = {
        "--base": None if options.base_name else options.base,
        "--variant": options.variant,
        "--against": options.against,
    }
    where = () if config == "gate.yml" else ("-c", config)
    flags = [word for flag, value in given.items() if value for word in (flag, value)]
    switches = ["--changed"] * options.changed + ["--diagnose"] * options.diagnose
    accept = () if options.variant or options.against else ("gate", "accept", *where)
    return Commands(reproduce=("gate", "check", *where, *flags, *switches), accept=accept)
