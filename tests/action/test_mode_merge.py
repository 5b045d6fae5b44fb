"""A matrix of shards, and one job that merges them."""

import shutil

import pytest


@pytest.fixture
def merge(gated, workflow):
    """Runs the given shards, and then the merge in a workspace that holds their records alone."""

    def run(event, *shards, of=None, merging=None, **inputs):
        last = workflow.job(event, checkout=False)
        for shard in shards:
            job = workflow.job(of or event)
            job.run(shard=shard, **inputs)
            shutil.copytree(
                job.workspace / "flipgate-records", last.workspace / "flipgate-records", dirs_exist_ok=True
            )
        return last.run(mode="merge", **(merging or inputs))

    return run


def test_there_is_one_comment_and_it_is_the_one_that_a_single_run_edits(gated, workflow, github, merge):
    gated.answer({"a": "wrong"})

    run = merge(workflow.pull_request(), "1/2", "2/2")

    assert (run.exit_code, run.changes, run.outputs["regressions"]) == (1, {"a": "regressed"}, "1")
    assert "1 regression" in github.comment
    gated.answer({})
    workflow.run(workflow.pull_request())
    assert "no regressions in 3 cases" in github.comment


@pytest.mark.parametrize(
    ("shards", "inputs", "reason"),
    [
        (["1/2"], {}, "1 shard is missing: 2/2"),
        ([], {}, "no shard left a record"),
        (["1/2"], {"variant": "none"}, "shard 1/2 could not run"),
    ],
)
def test_what_is_missing_is_incomplete(workflow, github, merge, shards, inputs, reason):
    run = merge(workflow.pull_request(), *shards, **inputs)

    assert (run.exit_code, run.outputs["verdict"]) == (3, "incomplete")
    assert reason in github.comment


def test_another_suites_shards_do_not_stand_in(workflow, merge):
    assert merge(workflow.pull_request(), "1/1", merging={"config": "other/gate.yml"}).exit_code == 3


def test_shards_of_an_earlier_commit_are_refused(gated, workflow, merge):
    earlier = workflow.pull_request()
    gated.answer({"a": "wrong"})

    assert merge(workflow.pull_request(), "1/1", of=earlier).exit_code == 2


def test_the_changed_input_selects(gated, workflow):
    gated.define(["a", "b", "c", "d"])

    run = workflow.run(workflow.pull_request(), changed="true")

    assert run.changes == {"a": "untested", "b": "untested", "c": "untested", "d": "new"}
