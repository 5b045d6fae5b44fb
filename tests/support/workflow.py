"""What GitHub and its runner do around a step: events, a depth-1 checkout, variables and command files.

    with GitHub(folder / "github") as github:
        workflow = Workflow(project, github)
        run = workflow.run(workflow.pull_request(), tolerance=1)

To start the step some other way, as in a container, use `workflow.job(...)`, then `job.result(...)`.
"""

import contextlib
import io
import itertools
import json
import os
import re
import runpy
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest

from tests.support.github import NAME, TOKEN, GitHub, Pull, git_authorization
from tests.support.project import REPOSITORY, Run

ENTRYPOINT = REPOSITORY / "entrypoint.py"


@dataclass
class Event:
    name: str
    payload: dict
    sha: str
    ref: str
    run: int


@dataclass
class StepRun(Run):
    outputs: dict | None = None
    summary: str = ""

    def annotations(self, level):
        return re.findall(rf"^::{level} (.*)$", self.stdout, re.MULTILINE)


@dataclass
class Job:
    folder: Path
    """It holds workspace/, workflow/event.json and file_commands/, as /github does in a container."""
    variables: dict

    @property
    def workspace(self):
        return self.folder / "workspace"

    def git(self, *arguments):
        done = subprocess.run(["git", *arguments], cwd=self.workspace, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def run(self, **inputs):
        """entrypoint.py, in this process, which spares each test the imports."""
        stdout, stderr = io.StringIO(), io.StringIO()
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        with (
            mock.patch.dict(os.environ, self._step(inputs)),
            contextlib.chdir(self.workspace),
            contextlib.redirect_stdout(stdout),
            contextlib.redirect_stderr(stderr),
            pytest.raises(SystemExit) as ended,
        ):
            runpy.run_path(str(ENTRYPOINT), run_name="__main__")
        for number, handler in handlers.items():
            signal.signal(number, handler)
        return self.result(ended.value.code, stdout.getvalue(), stderr.getvalue())

    def start(self, command=(sys.executable, ENTRYPOINT), **inputs):
        """As a process of its own. Give it to `finish`."""
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.workspace, env=os.environ | self._step(inputs), **streams)

    def finish(self, process):
        stdout, stderr = process.communicate(timeout=120)
        return self.result(process.returncode, stdout, stderr)

    def result(self, exit_code, stdout="", stderr=""):
        output, summary = (self.folder / "file_commands" / name for name in ("output", "summary"))
        outputs = dict(line.split("=", 1) for line in output.read_text().splitlines())
        run = StepRun(exit_code, stdout, stderr, outputs=outputs, summary=summary.read_text(encoding="utf-8"))
        if outputs.get("record"):
            run.record = json.loads((self.workspace / outputs["record"]).read_bytes())
        return run

    def _step(self, inputs):
        for name in ("output", "summary"):
            (self.folder / "file_commands" / name).write_text("")
        return self.variables | input_variables(inputs)


class Workflow:
    def __init__(self, project, github):
        self.project, self.github = project, github
        self._numbers = itertools.count(1)

    def pull_request(self, name="pull_request", *, repository=NAME, author="author"):
        """Commit and push the project's branch, and open or update its pull request."""
        head, branch = self._push_branch()
        github, pulls = self.github, self.github.pulls
        pull = next((each for each in pulls.values() if each.branch == branch), None)
        pull = pull or Pull(len(pulls) + 1, branch, head, repository=repository, author=author)
        pulls[pull.number], pull.head = pull, head
        payload, merge = {"pull_request": github.show_pull(pull)}, github.test_merge(pull)
        if name == "pull_request_target":
            return self._event(name, payload, github.git("rev-parse", "main"), "refs/heads/main")
        return self._event(name, payload, merge, f"refs/pull/{pull.number}/merge")

    def merge_group(self):
        pull = self.pull_request()
        base = self.github.git("rev-parse", "main")
        ref = f"refs/heads/gh-readonly-queue/main/pr-{pull.payload['pull_request']['number']}-{base}"
        group = {"base_sha": base, "base_ref": "refs/heads/main", "head_sha": pull.sha, "head_ref": ref}
        return self._event("merge_group", {"merge_group": group}, pull.sha, ref)

    def push(self, name="push"):
        """Commit and push the project's branch. Under another name, an event that then runs on it."""
        branch = self.project.git("branch", "--show-current")
        before = self.github.git("for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}") or "0" * 40
        head, _ = self._push_branch()
        return self._event(name, {"before": before} if name == "push" else {}, head, f"refs/heads/{branch}")

    def workflow_run(self, event, conclusion):
        """What follows the run for a pull request's event."""
        head = event.payload["pull_request"]["head"]
        run = {"id": event.run, "head_sha": head["sha"], "head_branch": head["ref"], "conclusion": conclusion}
        payload = {"workflow_run": run | {"head_repository": head["repo"], "pull_requests": []}}
        return self._event("workflow_run", payload, self.github.git("rev-parse", "main"), "refs/heads/main")

    def job(self, event, *, checkout=True, keep_credentials=False):
        """`checkout` may also be a commit, as with the `ref` of actions/checkout."""
        folder = self.project.outside / f"job-{next(self._numbers)}"
        for name in ("workspace", "workflow", "file_commands"):
            (folder / name).mkdir(parents=True)
        for name in ("output", "summary"):
            (folder / "file_commands" / name).touch()
        (folder / "workflow/event.json").write_text(json.dumps(event.payload))
        job = Job(folder, self.project.variables | self._variables(event, folder))
        if checkout:
            self._check_out(job, event.sha if checkout is True else checkout, keep_credentials)
        return job

    def run(self, event, **inputs):
        return self.job(event).run(**inputs)

    def _push_branch(self):
        project = self.project
        if project.git("status", "--porcelain"):
            project.commit()
        branch = project.git("branch", "--show-current")
        project.git("push", "--quiet", "--force", str(self.github.origin), *{"main", branch})
        return project.git("rev-parse", "HEAD"), branch

    def _event(self, name, payload, sha, ref):
        repository = (
            {} if name == "schedule" else {"repository": {"full_name": NAME, "default_branch": "main"}}
        )
        return Event(name, payload | repository, sha, ref, next(self._numbers))

    def _variables(self, event, folder):
        return {
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": self.github.api_url,
            "GITHUB_SERVER_URL": self.github.url,
            "GITHUB_REPOSITORY": NAME,
            "GITHUB_EVENT_NAME": event.name,
            "GITHUB_EVENT_PATH": f"{folder}/workflow/event.json",
            "GITHUB_SHA": event.sha,
            "GITHUB_REF": event.ref,
            "GITHUB_RUN_ID": str(event.run),
            "GITHUB_WORKSPACE": f"{folder}/workspace",
            "GITHUB_OUTPUT": f"{folder}/file_commands/output",
            "GITHUB_STEP_SUMMARY": f"{folder}/file_commands/summary",
            "INPUT_GITHUB-TOKEN": TOKEN,
        }

    def _check_out(self, job, commit, keep_credentials):
        job.git("init", "--quiet", "--template=")
        job.git("fetch", "--quiet", "--no-tags", "--depth=1", f"file://{self.github.origin}", commit)
        job.git("checkout", "--quiet", "--detach", commit)
        job.git("remote", "add", "origin", f"{self.github.url}/{NAME}")
        if keep_credentials:
            job.git("config", f"http.{self.github.url}/.extraheader", f"AUTHORIZATION: {git_authorization()}")


def input_variables(inputs):
    return {f"INPUT_{name.upper().replace('_', '-')}": str(value) for name, value in inputs.items()}


@contextlib.contextmanager
def hosted(project, **options):
    """The project's workflow, on a GitHub of its own."""
    with GitHub(project.outside / "github", **options) as github:
        yield Workflow(project, github)
