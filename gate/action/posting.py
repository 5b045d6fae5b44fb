"""The step's comment. One that cannot be posted is a warning, and never changes the verdict."""

import contextlib
from dataclasses import replace

from gate.action.job import Job
from gate.action.saved import SavedRecord
from gate.github.client import GitHubError
from gate.github.comments import Comments
from gate.github.marker import Marker
from gate.model.hashing import digest
from gate.model.record import UNNAMED
from gate.reports import phrases

_SECONDS_FOR_THE_NOTICE = 10


def footer(job: Job, commit: str, run: int, remark: str = "") -> str:
    link = f" · [run]({job.event.run_url(run)})" if run else ""
    return f"\n<sub>Commit {commit[:7]}{link}{remark and ' · '}{remark}</sub>\n"


def announce(job: Job) -> None:
    """Take down an earlier green now, since a run that is killed cannot do it later."""
    event, source = job.event, digest(job.inputs.source)
    if not (pull := event.payload.pull_request):
        return
    text = "### ⏳ Flipgate: no verdict yet\n\nIf the run below has ended, it was stopped: run it again.\n"
    hurried = replace(job.client, patience=min(job.patience, _SECONDS_FOR_THE_NOTICE))
    with contextlib.suppress(GitHubError):  # the verdict's own comment reports the fault
        Comments(hurried, pull.number).withdraw_green(
            lambda posted: posted.source == source,
            event.head,
            event.run,
            text + footer(job, event.head, event.run),
        )


def post(job: Job, number: int, record: SavedRecord, markdown: str, *, run: int) -> None:
    name = "" if record.name in UNNAMED else digest(phrases.title(record))
    marker = Marker(digest(record.source), name, record.head_commit, run, green=record.exit_code == 0)
    try:
        if not Comments(job.client, number).post(marker, job.step.mask(markdown)):
            job.step.log("The pull request has a newer commit, so the comment is left to its run.")
    except GitHubError as error:
        job.step.warn(
            f"The comment was not posted: {error}. The report is in the job summary.{_advice(job, error)}"
        )


def _advice(job: Job, error: GitHubError) -> str:
    if not error.refused:
        return ""
    if job.event.from_fork:
        return " A fork's token cannot write: post it from a workflow_run job with `mode: comment`."
    return " To post it, give the job `permissions: pull-requests: write`."
