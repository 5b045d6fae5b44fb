"""`policy.review: approval`, sign-offs and waivers."""

import pytest

from gate.decide.signoff import Review, approvals
from tests.support.github import Fault


@pytest.fixture
def under_review(project):
    project.suite(["a"], policy={"review": "approval"}, trials={"baseline": 1})
    project.record_on_main()
    project.answer({"a": "wrong"})
    project.gate("accept", "a", "--reason", "intended")
    return project


def test_review_blocks_until_a_writer_approves_the_head(under_review, workflow, github):
    event = workflow.pull_request()
    pull = github.pulls[1]
    for _ in range(120):
        pull.review("visitor", "COMMENTED")
    for reviewer in ("author", "visitor", "stranger"):
        pull.review(reviewer)

    held = workflow.run(event)

    assert (held.exit_code, held.outputs["verdict"]) == (1, "review")
    assert "needs an approving review" in github.comment

    pull.review("maintainer")

    assert workflow.run(workflow.pull_request("pull_request_review")).exit_code == 0
    assert "Signed off by `maintainer`" in github.comment

    under_review.write("notes.txt", "after the approval")

    assert workflow.run(workflow.pull_request()).exit_code == 1


@pytest.mark.parametrize("event", ["merge_group", "push"])
def test_the_queue_and_a_push_read_the_pull_requests_sign_off(under_review, workflow, github, event):
    workflow.pull_request()
    job = workflow.job(getattr(workflow, event)())
    assert job.run().exit_code == 1

    github.pulls[1].review("maintainer")

    assert job.run().exit_code == 0


def test_reviews_that_cannot_be_read_sign_nothing_off(under_review, workflow, github):
    event = workflow.pull_request()
    github.pulls[1].review("maintainer")
    github.faults.append(Fault("/permission", 403, message="Resource not accessible by integration"))

    assert workflow.run(event).exit_code == 1
    assert "The reviews could not be read" in github.comment


@pytest.mark.parametrize(
    ("outcome", "review", "verdict"),
    [
        ("error", ("maintainer", "APPROVED", "Fine.\r\n/gate waive the vendor is down\r\n"), "review"),
        ("error", ("maintainer", "APPROVED", "/gate waive"), "incomplete"),
        ("error", ("maintainer", "COMMENTED", "/gate waive the vendor is down"), "incomplete"),
        ("error", ("visitor", "APPROVED", "/gate waive the vendor is down"), "incomplete"),
        ("fail", ("maintainer", "APPROVED", "/gate waive the vendor is down"), "fail"),
    ],
)
def test_only_a_sign_off_with_a_reason_waives_and_never_a_fail(
    project, results, workflow, github, outcome, review, verdict
):
    project.write("now.json", {"a": outcome, "b": "pass"})
    event = workflow.pull_request("pull_request_review")
    github.pulls[1].review(*review)

    run = workflow.run(event, **results)

    waived = verdict == "review"
    assert (run.verdict, run.exit_code == 0) == (verdict, waived)
    assert ("waived by `maintainer`: the vendor is down\n" in github.comment) == waived


@pytest.mark.parametrize(
    ("reviews", "stands"),
    [
        ([("m", "APPROVED", "head"), ("m", "COMMENTED", "head")], True),
        ([("m", "CHANGES_REQUESTED", "old"), ("m", "APPROVED", "head")], True),
        ([("m", "APPROVED", "head"), ("m", "CHANGES_REQUESTED", "head")], False),
        ([("m", "APPROVED", "head"), ("m", "DISMISSED", "head")], False),
        ([("m", "APPROVED", "old")], False),
        ([("AUTHOR", "APPROVED", "head")], False),
        ([("github-actions[bot]", "APPROVED", "head")], False),
    ],
)
def test_which_approvals_stand(reviews, stands):
    assert bool(approvals([Review(*each, "") for each in reviews], head="head", author="author")) == stands
