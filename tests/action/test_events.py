"""A required check reports on every event, and no event lets a regression through."""

import pytest

from tests.support.github import TOKEN
from tests.test_trust import CASES, CRITICAL, HIDING

FORK = "visitor/agent"


@pytest.mark.parametrize("hide", HIDING.values(), ids=HIDING)
def test_a_regression_cannot_be_hidden(project, workflow, hide):
    project.suite(CASES, name="bot", trials={"baseline": 1})
    project.record_on_main()
    project.answer({"a": "wrong"})
    config = (hide(project) or ["gate.yml"])[-1]

    run = workflow.run(workflow.pull_request(), config=config)

    assert (run.exit_code, run.cases["a"]["regression"]) == (1, True)


def test_lowering_a_risk_does_not_hide_a_regression(project, workflow):
    project.suite([CRITICAL], policy={"tolerance": 1}, trials={"baseline": 1})
    project.record_on_main()
    project.define(["c"])
    project.answer({"c": "wrong"})

    assert workflow.run(workflow.pull_request()).exit_code == 1


def test_editing_the_check_function_does_not_hide_a_regression(project, workflow):
    project.suite([{"id": "a", "input": "a", "expect": {"python": "rules:holds"}}], trials={"baseline": 1})
    project.write("rules.py", "def holds(output, context):\n    return output == 'a'\n")
    project.record_on_main()
    project.answer({"a": "wrong"})
    project.write("rules.py", "def holds(output, context):\n    return True\n")

    run = workflow.run(workflow.pull_request())

    assert (run.exit_code, run.changes) == (1, {"a": "regressed"})


def test_an_accepted_change_is_review_on_the_pull_request_and_on_the_push_that_merges_it(
    gated, workflow, github
):
    gated.answer({"b": "wrong"})
    gated.gate("accept", "b", "--reason", "the new wording is intended")

    assert workflow.run(workflow.pull_request()).changes == {"b": "accepted"}
    assert "the new wording is intended" in github.comment

    gated.merge()
    gated.git("checkout", "--quiet", "main")
    pushed = workflow.run(workflow.push())

    assert (pushed.exit_code, pushed.changes) == (0, {"b": "accepted"})


@pytest.mark.parametrize(
    ("name", "checkout"), [("pull_request_review", True), ("pull_request_target", False)]
)
def test_the_other_events_of_a_pull_request_check_its_merge(gated, workflow, github, name, checkout):
    gated.answer({"b": "wrong"})

    run = workflow.job(workflow.pull_request(name), checkout=checkout).run()

    assert (run.exit_code, run.changes) == (1, {"b": "regressed"})
    assert "❌" in github.comment


def test_the_merge_queue_is_gated_against_its_base_with_a_summary_and_no_comment(gated, workflow, github):
    gated.answer({"b": "wrong"})
    gated.record()

    run = workflow.run(workflow.merge_group())

    assert (run.exit_code, run.changes, github.comments) == (1, {"b": "regressed"}, [])
    assert "1 regression" in run.summary


@pytest.mark.parametrize("name", ["push", "workflow_dispatch"])
def test_a_branch_is_compared_with_where_it_left_the_default_branch(gated, workflow, github, name):
    fork_point = gated.git("rev-parse", "main")
    gated.git("checkout", "--quiet", "main")
    gated.commit("Main moves on")
    gated.git("checkout", "--quiet", "change")
    gated.answer({"b": "wrong"})
    gated.record()
    workflow.push()
    gated.write("notes.txt", "fixes nothing")

    run = workflow.run(workflow.push(name))

    assert (run.exit_code, run.record["base_commit"], github.comments) == (1, fork_point, [])


def test_a_push_to_the_default_branch_is_compared_with_the_commit_before(gated, workflow):
    gated.git("checkout", "--quiet", "main")
    assert workflow.run(workflow.push()).verdict == "pass"
    gated.answer({"b": "wrong"})
    gated.record()

    assert workflow.run(workflow.push()).changes == {"b": "regressed"}


def test_a_schedule_finds_that_the_model_moved(gated, workflow):
    gated.git("checkout", "--quiet", "main")
    gated.move_world({"b": "wrong"})

    assert workflow.run(workflow.push("schedule")).changes == {"b": "regressed"}


def test_a_full_clone_is_not_made_shallow(results, workflow, github):
    job = workflow.job(workflow.push())
    job.git("fetch", "--quiet", "--unshallow", f"file://{github.origin}", "change")

    assert job.run(**results).verdict == "pass"
    assert job.git("rev-parse", "--is-shallow-repository") == "false"


def test_a_merge_of_an_older_head_does_not_speak_for_the_new_one(project, results, workflow):
    old = workflow.pull_request()
    project.write("now.json", {"a": "fail", "b": "pass"})
    review = workflow.pull_request("pull_request_review")
    review.sha = old.sha

    assert workflow.run(review, **results).exit_code == 3


def test_an_event_with_no_change_is_refused(results, workflow):
    run = workflow.run(workflow.push("issue_comment"), **results)

    assert run.exit_code == 2
    assert "`issue_comment` event names no change" in run.summary


def test_a_forks_code_is_never_run_under_pull_request_target(gated, workflow, github):
    gated.answer({"b": "wrong"})
    gated.gate("--version")
    job = workflow.job(workflow.pull_request("pull_request_target", repository=FORK), checkout=False)

    run = job.run(setup=f"touch {gated.outside}/ran")

    assert (run.exit_code, gated.calls) == (2, [])
    assert "`workflow_run` job with `mode: comment`" in github.comment
    assert not (gated.outside / "ran").exists()
    assert not (job.workspace / "agent.py").exists()


@pytest.mark.parametrize(
    ("origin", "advice"),
    [({"repository": FORK}, "mode: comment"), ({"author": "dependabot[bot]"}, "pull-requests: write")],
)
def test_a_read_only_token_gets_a_warning_a_summary_and_the_verdicts_exit_code(
    results, workflow, github, origin, advice
):
    github.can_write = False

    run = workflow.run(workflow.pull_request(**origin), **results)

    (warning,) = run.annotations("warning")
    assert (run.exit_code, advice in warning, "✅" in run.summary) == (0, True, True)
    assert TOKEN not in run.stdout + run.stderr


def test_a_fork_without_the_secret_is_incomplete(project, workflow, github):
    project.variables["SEARCH_KEY"] = "a-dummy-key"
    project.suite(["a"], target={"python": "agent:run", "secrets": ["SEARCH_KEY"]}, trials={"baseline": 1})
    project.record_on_main()
    project.write("notes.txt", "a change")
    project.variables["SEARCH_KEY"], github.can_write = "", False

    run = workflow.run(workflow.pull_request(repository=FORK))

    assert run.exit_code == 3
    assert "SEARCH_KEY" in run.summary
    assert "/gate waive REASON" in run.summary
