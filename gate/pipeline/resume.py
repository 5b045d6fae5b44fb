"""Saving a run's trials as it goes, and taking them up again for the very same code, cases and settings."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from gate import __version__
from gate.model.hashing import digest
from gate.model.reading import Reading
from gate.model.record import Record
from gate.model.text import counted
from gate.pipeline.project import Project
from gate.runner.run import Runner
from gate.store.journal import cannot_resume, saved_run

_NOT_THE_PROJECT = ("__pycache__", "node_modules", "site-packages")
_MOST_FILES_OUTSIDE_GIT = 20_000


@dataclass(frozen=True)
class Saving:
    resume: bool = False

    def begin(
        self,
        runner: Runner,
        project: Project,
        command: object,
        reports: Collection[Path],
        base: str | None = None,
    ) -> None:
        """`command` tells this run from the suite's others. Its `reports` are no change to the project."""
        cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
        path = cache / "flipgate" / f"{digest([str(project.root), project.suite.path, repr(command)])}.jsonl"
        identity = digest([__version__, base, sorted(runner.definitions), _files(project, reports)])
        if not self.resume:
            runner.journal.save_as(path, identity)
            return
        with saved_run(path, identity) as saved:
            reading = runner.benches["candidate"].earlier = saved.reading(project.root)
            _require_untouched(project, reading, since=saved.started)
            path.unlink()
            runner.journal.save_as(path, identity)
            runner.resume(saved.trials())
        runner.journal.note(reading)

    def refuse(self, why: str) -> None:
        """For a run that cannot be resumed."""
        if self.resume:
            raise cannot_resume(why)

    def end(self, runner: Runner, record: Record) -> Record:
        """An unfinished run stays saved, and its report says so."""
        answered = sum(trial.outcome != "error" for trial in runner.ledger.trials)
        if not (answered and runner.journal.is_saved and (runner.stopped or record.verdict == "incomplete")):
            runner.journal.discard()
            return record
        note = f"{counted(answered, 'trial is', 'trials are')} saved: add `--resume` to the command to go on."
        return record.model_copy(update={"notes": (*record.notes, note)})


def _files(project: Project, reports: Collection[Path]) -> dict[str, str]:
    written = {os.path.relpath(path.resolve(), project.root) for path in reports}
    files = project.snapshot if project.repository else _stamps(project.root)
    return {path: stamp for path, stamp in files.items() if path not in written}


def _require_untouched(project: Project, reading: Reading, since: float) -> None:
    """The run's identity leaves out the files that git ignores, but the target may read them."""
    for path in reading.inputs_under(project.root):
        file = project.root / path
        if path not in project.snapshot and file.is_file() and file.stat().st_mtime > since:
            raise cannot_resume(f"`{path}` has changed since that run")


def _stamps(root: Path) -> dict[str, str]:
    """Outside git, each file's size and time stand for its content."""
    stamps: dict[str, str] = {}
    for folder, inner, names in os.walk(root):
        inner[:] = sorted(name for name in inner if not name.startswith(".") and name not in _NOT_THE_PROJECT)
        for path in filter(os.path.isfile, (os.path.join(folder, name) for name in names)):
            about = os.stat(path)
            stamps[os.path.relpath(path, root)] = f"{about.st_size} {about.st_mtime_ns}"
        if len(stamps) > _MOST_FILES_OUTSIDE_GIT:  # too many to vouch for, so no later run will match
            return {"": os.urandom(8).hex()}
    return stamps
