"""An unfinished run goes on from its saved trials, but only for the very same code, cases and settings."""

import json
import signal
from pathlib import Path

import pytest

from tests.support.processes import wait_until

CASES = ["a", "b", "c", "d"]


@pytest.fixture(params=["git", "no git"])
def suite(project, request):
    project.variables["XDG_CACHE_HOME"] = str(project.outside / "cache")
    project.suite(CASES, concurrency=1, retries=0)
    project.record_on_main() if request.param == "git" else project.record()
    return project


def saved(project):
    return list((project.outside / "cache").rglob("*.jsonl"))


def cut_short(project, *arguments):
    project.move_world({"c": "!401"})
    run = project.gate(*arguments)
    assert run.exit_code == 3
    project.move_world({})
    return run


def test_a_check_pays_only_for_what_is_left(suite):
    assert "2 trials are saved: add `--resume`" in cut_short(suite, "check", "--json", "report.json").stdout

    run = suite.gate("check", "--resume", "--json", "report.json")

    assert (run.exit_code, suite.calls, saved(suite)) == (0, ["c", "d"], [])
    assert [trial["case"] for trial in json.loads(suite.read("report.json"))["trials"]] == CASES


def test_a_record_that_was_killed_resumes_to_the_same_baseline(suite):
    whole = suite.read("baseline.json")
    (suite.root / "baseline.json").unlink()
    Path(suite.variables["CALL_LOG"]).unlink()
    suite.move_world({"d": ["d", "d", "!hang"]})
    gate = suite.start("record")
    wait_until(
        lambda: (
            Path(suite.variables["CALL_LOG"]).exists()
            and Path(suite.variables["CALL_LOG"]).read_text().count("\n") == 12
        )
    )
    gate.send_signal(signal.SIGKILL)
    gate.communicate()
    suite.move_world({})
    with saved(suite)[0].open("a") as journal:
        journal.write('{"case":"d","hash"')

    suite.record("--resume")

    assert (suite.calls, suite.read("baseline.json")) == (["d"], whole)


CHANGES = {
    "code": lambda project: project.write("agent.py", project.read("agent.py") + "\n"),
    "data": lambda project: project.answer({"a": "wrong"}),
    "cases": lambda project: project.define([*CASES, "e"]),
    "settings": lambda project: project.configure(timeout=5),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_after_any_change_it_refuses_and_keeps_the_trials(suite, change):
    cut_short(suite, "check")
    change(suite)

    run = suite.gate("check", "--resume")

    assert (run.exit_code, suite.calls, len(saved(suite))) == (2, [], 1)
    assert "has changed since that run" in run.stderr


def test_other_options_have_nothing_to_resume_and_a_plain_run_starts_afresh(suite):
    cut_short(suite, "check")
    assert suite.gate("check", "--tolerance", "1", "--resume").exit_code == 2

    suite.gate("check")

    assert (suite.calls, saved(suite)) == (CASES, [])


def test_a_journal_of_another_version_is_refused(suite):
    cut_short(suite, "check")
    saved(suite)[0].write_text('{"version": 2}\n')

    assert "another version of Flipgate" in suite.gate("check", "--resume").stderr


def test_a_cache_that_cannot_be_written_does_not_stop_a_run(suite):
    suite.variables["XDG_CACHE_HOME"] = str(suite.root / "gate.yml")

    assert suite.check().verdict == "pass"
