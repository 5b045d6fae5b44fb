"""Mode `comment`: a fork's record is posted by a second workflow, which does not trust it."""

import json
import shutil

import pytest

VAST = {"rate": 1e308, "low": 0, "high": 1, "runs": [], "pass_k": []}


@pytest.fixture
def relay(results, workflow, github):
    """Run a fork's pull request, let `forge` at its record, and give the job that would post it."""

    def relay(forge=None):
        event = workflow.pull_request(repository="visitor/agent")
        github.can_write, first = False, workflow.job(event)
        run = first.run(**results)
        if forge:
            (first.workspace / run.outputs["record"]).write_text(json.dumps(run.record | forge))
        github.can_write = True
        second = workflow.job(
            workflow.workflow_run(event, "failure" if run.exit_code else "success"), checkout=False
        )
        shutil.copytree(first.workspace / "flipgate-records", second.workspace / "flipgate-records")
        return second

    return relay


def test_each_push_of_a_fork_is_posted_in_one_comment_and_a_late_one_is_not(project, relay, github):
    older = relay()
    assert older.run(mode="comment").exit_code == 0
    assert "✅" in github.comment
    project.write("now.json", {"a": "fail", "b": "pass"})

    assert relay().run(mode="comment").exit_code == 0
    assert older.run(mode="comment").exit_code == 0

    assert "1 regression" in github.comment
    assert "Its check decides, and ended in failure" in github.comment


def test_a_forks_bad_input_is_posted(project, relay, github):
    project.write("now.json", "{")

    relay().run(mode="comment")

    assert "⛔" in github.comment
    assert "now.json" in github.comment


@pytest.mark.parametrize(
    "forge",
    [
        {"head_commit": "0" * 40},
        {"verdict": "pass --> <img>"},
        {"version": 99},
        {"cost": {"seconds": "soon"}},
        {"rates": {"cases": 1, "before": VAST, "now": VAST}},
    ],
    ids=lambda forge: next(iter(forge)),
)
def test_a_record_that_is_not_this_heads_or_not_valid_is_refused(relay, github, forge):
    run = relay(forge).run(mode="comment")

    assert (run.exit_code, github.comments) == (2, [])


def test_forged_text_stays_text(relay, github):
    text = "--> <img src=x> @octocat\n::error::x"
    commands = {"reproduce": ["sh", "-c", "echo forged"]}
    forge = {
        "name": text,
        "source": text,
        "reasons": [text],
        "notes": [text],
        "verdict": "fail",
        "commands": commands,
    }

    run = relay(forge).run(mode="comment")

    outside_code = "".join(github.comment.partition("\n")[2].split("`")[::2])
    assert not any(word in outside_code for word in ("<img", "@octocat", "-->"))
    assert "echo forged" not in github.comment
    assert "::" not in run.stdout


def test_a_run_that_left_no_record_takes_down_the_green(project, relay, github):
    relay().run(mode="comment")
    project.write("notes.txt", "a second push")
    job = relay()
    shutil.rmtree(job.workspace / "flipgate-records")

    assert job.run(mode="comment").exit_code == 2
    assert "no verdict" in github.comment
