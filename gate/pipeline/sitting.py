"""All that `check` and `plan` settle before anything runs: the base, the exam, and its part that is taken."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gate.decide.fingerprint import target_settings
from gate.decide.selection import Filters, narrow, require_coverage, runnable, take_shard, top_up
from gate.decide.touched import Touched, touched_cases
from gate.decide.trust import only_ignored
from gate.environments.host import Host
from gate.errors import InputError, suggest
from gate.files.disk import DiskTree
from gate.model.config import Allowance
from gate.model.exam import Exam
from gate.model.hashing import digest
from gate.model.paths import changed_paths
from gate.model.text import counted, listed
from gate.pipeline.base import Base, default_base, named_base
from gate.pipeline.benches import why_no_control
from gate.pipeline.exam import Paper, paper_against, paper_from_base, paper_from_disk
from gate.pipeline.project import Project
from gate.store.record import load_record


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
    diagnose: bool = False
    changed: bool = False
    ids: Sequence[str] = ()
    tags: Sequence[str] = ()
    layers: Sequence[str] = ()
    splits: Sequence[str] = ()
    rerun: Path | None = None
    """A record, whose failed and errored cases are taken."""
    shard: tuple[int, int] | None = None
    """Which, from 1, and of how many."""


@dataclass(frozen=True)
class Sitting:
    project: Project
    options: CheckOptions
    base: Base | None
    paper: Paper

    @classmethod
    def prepare(cls, project: Project, options: CheckOptions, host: Host) -> "Sitting":
        project.snapshot  # noqa: B018 - taken before the target can write anything
        base, paper = _paper(project, options)
        no_control = None if options.against else why_no_control(project, base, options.variant, host)
        whole = cls(project, options, base, paper)
        exam, notes = whole._select(replace(paper.exam, no_control=no_control))
        if options.shard:
            exam = take_shard(exam, *options.shard, run=whole._run_hash(exam))
        if frozen := [case.id for case in runnable(exam) if case.traits.frozen]:
            notes.append(f"Component tests, on frozen output of earlier steps: {listed(frozen)}.")
        return replace(
            whole, paper=replace(paper, exam=exam, notes=[*paper.notes, *whole._base_notes(), *notes])
        )

    @property
    def allowance(self) -> Allowance:
        """The shards' parts add up to the budget."""
        budget, (index, count) = self.project.suite.config.budget, self.options.shard or (1, 1)
        return Allowance(
            calls=None if budget.calls is None else (budget.calls + count - index) // count,
            seconds=budget.seconds and budget.seconds / count,
            usd=budget.usd and budget.usd / count,
        )

    def _select(self, exam: Exam) -> tuple[Exam, list[str]]:
        options, everything = self.options, runnable(exam)
        if self._is_ignored():
            return narrow(exam, ()), ["Only ignored files changed."]
        filters = self._filters(exam)
        chosen = {case.id for case in everything if filters.admits(case)} if filters != Filters() else None
        if chosen is not None and not chosen:
            raise InputError(
                file="the selection", problem="no case meets all of it", fix="Give fewer filters."
            )
        notes = []
        if options.changed:
            touched = self._touched(exam)
            cases = (
                {case.id for case in everything}
                if touched.cases is None
                else top_up(exam, touched.cases, touched.why)
            )
            taken = (
                "All cases"
                if touched.cases is None
                else f"{len(cases):,} of {counted(len(everything), 'case')}"
            )
            notes.append(f"{taken} were selected: {touched.why}.")
            chosen = cases if chosen is None else chosen & cases
        return (exam if chosen is None else require_coverage(narrow(exam, chosen))), notes

    def _filters(self, exam: Exam) -> Filters:
        options, label = self.options, self.project.suite.tree.label(self.project.suite.path)
        known = {
            "case": {case.id for case in exam.cases},
            "tag": {tag for case in exam.cases for tag in case.traits.tags},
        }
        for kind, names in (("case", options.ids), ("tag", options.tags)):
            for name in sorted(set(names) - known[kind]):
                raise InputError(
                    file=label, problem=f"there is no {kind} `{name}`", fix=suggest(name, sorted(known[kind]))
                )
        ids = {*options.ids, *(_unsettled_cases(options.rerun) if options.rerun else ())}
        return Filters(ids or (), options.tags or (), options.layers or (), options.splits or ())

    def _changed(self, base: Base) -> list[str]:
        return changed_paths(base.tree.snapshot, self.project.snapshot)

    def _is_ignored(self) -> bool:
        base, options = self.base, self.options
        asked = (
            options.variant
            or options.ids
            or options.tags
            or options.layers
            or options.splits
            or options.rerun
        )
        if asked or not (base and base.suite and base.baseline and base.suite.config.ignore):
            return False
        return only_ignored(self._changed(base), base.suite, base.baseline, self.project.suite)

    def _touched(self, exam: Exam) -> Touched:
        base = self.base
        if not (base and base.suite and base.baseline):
            return Touched(None, "there is no base in git with a baseline")
        if self.options.variant != base.baseline.variant:
            return Touched(None, "the baseline is of another variant")
        return touched_cases(self._changed(base), exam, base.suite, base.baseline, self.project.suite)

    def _run_hash(self, exam: Exam) -> str:
        project, options = self.project, self.options
        files = project.baseline and project.baseline.files
        return digest(
            [
                project.repository and project.repository.commit("HEAD"),
                self.base and self.base.tree.commit,
                project.suite.path,
                project.target_hash(options.variant, files)
                if files
                else target_settings(project.suite, options.variant),
                [options.variant, options.against, exam.tolerance.allowed, exam.policy.model_dump()],
                [
                    (case.id, case.hash, case.edited_hash, case.history, case.acceptance)
                    for case in exam.cases
                ],
            ]
        )

    def _base_notes(self) -> list[str]:
        base, options, repository = self.base, self.options, self.project.repository
        if not (base and repository and options.base) or options.base_name:
            return []
        if repository.merge_base(base.tree.commit) in (None, base.tree.commit):
            return []
        return [
            f"`{options.base}` has commits that this branch lacks, and they show as changes. Merge it first."
        ]


def _paper(project: Project, options: CheckOptions) -> tuple[Base | None, Paper]:
    if options.against:
        project.suite.setup(options.against)  # refuses a variant that does not exist
        return None, paper_against(project, options.against, options.tolerance)
    base = named_base(project, options.base, options.base_name) if options.base else default_base(project)
    if base is None:
        return None, paper_from_disk(project, options.variant, options.tolerance)
    return base, paper_from_base(project, base, options.variant, options.tolerance)


def _unsettled_cases(path: Path) -> list[str]:
    cases = load_record(DiskTree(Path.cwd()), str(path)).cases
    ids = [
        case.id
        for case in cases
        if case.gap or case.regression or (case.now and case.now.passed < case.now.total)
    ]
    if not ids:
        raise InputError(
            file=str(path), problem="no case in it failed or errored", fix="There is nothing to run again."
        )
    return ids
