"""Errors are not answers: they never pass, and are blamed on a change only when its control holds."""

import pytest

CASES = ["a", "b", "c"]


@pytest.fixture
def suite(project):
    project.suite(CASES, retries=0)
    project.record_on_main()
    project.write("notes.txt", "harmless")
    return project


@pytest.mark.parametrize("fault", ["!network", "!429", "!503", "!404", "!crash", "!exit"])
def test_an_outage_is_incomplete_and_blames_nothing(suite, fault):
    suite.move_world(dict.fromkeys(CASES, fault))

    run = suite.check()

    assert (run.exit_code, run.verdict, run.record["regressions"]) == (3, "incomplete", 0)
    assert run.changes == dict.fromkeys(CASES, "errored")


@pytest.mark.parametrize(
    ("fault", "why"),
    [
        ("!crash", "ValueError: the agent broke (agent.py, line "),
        ("!exit", "its process exited with code 7"),
        ("!hang", "no answer in 1 s"),
        ("!404", "HTTP 404"),
        ("!500", "HTTP 500"),
    ],
)
def test_a_crash_that_only_the_candidate_has_is_a_regression(suite, fault, why):
    if fault == "!hang":
        suite.configure(timeout=1)
    suite.answer({"a": fault})

    run = suite.check()

    assert (run.exit_code, run.changes) == (1, {"a": "regressed"})
    assert why in run.cases["a"]["why"]


@pytest.mark.parametrize("fault", ["!network", "!429"])
def test_the_worlds_faults_are_not_blamed_even_on_one_side(suite, fault):
    suite.answer({"a": fault})

    assert suite.check().changes == {"a": "errored"}


def test_an_outage_that_ends_before_the_control_runs_is_not_blamed(suite):
    suite.answer({"a": ["!503", "!503", "!503", "a"]})

    run = suite.check()

    assert (run.verdict, run.changes) == ("pass", {})
    assert run.trials(side="control")


def test_a_later_answer_stands(suite):
    suite.answer({"a": ["!crash", "a"], "b": ["!crash", "wrong"]})

    run = suite.check()

    assert run.changes == {"b": "regressed"}
    assert run.record["attempts"] == {"cases": 3, "passed_at_first": 1, "passed_after_retries": 1}


def test_a_passing_fault_is_retried_and_retries_are_not_trials(suite):
    suite.configure(retries=2)
    suite.answer({"a": ["!429", "a"]})

    run = suite.check()

    assert [(trial["outcome"], trial["retries"]) for trial in run.trials(case="a")] == [("pass", 1)]
    assert run.record["calls"] == 4


def test_a_suspect_that_cannot_be_confirmed_is_incomplete(suite):
    suite.answer({"a": ["wrong", "!network"]})

    run = suite.check()

    assert (run.exit_code, run.changes) == (3, {"a": "errored"})


def test_a_regression_outranks_a_gap(suite):
    suite.answer({"a": "wrong", "b": "!network"})

    run = suite.check()

    assert (run.exit_code, run.changes) == (1, {"a": "regressed", "b": "errored"})


@pytest.mark.parametrize("fault", ["!401", "!402"])
def test_a_bad_key_stops_the_run_at_once(suite, fault):
    suite.configure(concurrency=1)
    suite.move_world(dict.fromkeys(CASES, fault))

    run = suite.check()

    assert (run.exit_code, len(suite.calls)) == (3, 1)
    assert f"HTTP {fault[1:]}" in run.record["reasons"][0]


def test_a_long_outage_is_not_waited_out_case_by_case(project):
    names = [f"case-{number}" for number in range(40)]
    project.suite(names, retries=0, concurrency=1, trials={"baseline": 1})
    project.record()
    project.move_world(dict.fromkeys(names, "!network"))

    run = project.check()

    assert (run.exit_code, len(project.calls)) == (3, 10)


def test_a_target_that_no_longer_imports_is_a_regression(suite):
    suite.write("agent.py", "def run(:\n")

    run = suite.check()

    assert (run.exit_code, run.changes) == (1, dict.fromkeys(CASES, "regressed"))
    assert all("SyntaxError" in case["why"] for case in run.cases.values())


def test_a_crash_never_satisfies_a_check_on_what_is_absent(project):
    project.suite([{"id": name, "input": name, "expect": {"not_contains": "refund"}} for name in ("a", "b")])
    project.record()
    project.write("agent.py", "def run(:\n")

    run = project.check()

    assert (run.exit_code, run.changes) == (3, {"a": "errored", "b": "errored"})


@pytest.mark.parametrize("value", [None, ""])
def test_a_missing_secret_is_found_before_any_call(suite, value):
    suite.configure(target={"python": "agent:run", "secrets": ["SEARCH_ID"]})
    suite.variables["SEARCH_ID"] = value

    run = suite.check()

    assert (run.exit_code, suite.calls, run.record["calls"]) == (3, [], 0)
    assert "`SEARCH_ID` must be set" in run.stdout


@pytest.mark.parametrize(("risk", "verdict"), [("routine", "pass"), ("critical", "review")])
def test_a_crash_that_a_later_answer_outlives_is_still_told(project, risk, verdict):
    project.suite([{"id": "a", "input": "a", "expect": "a", "risk": risk}])
    project.record()
    project.answer({"a": ["!crash", "a"]})

    run = project.check()

    assert run.verdict == verdict
    assert (
        "Crashed, and passed when run again: `a`. ValueError: the agent broke"
        in run.markdown.partition("<details>")[0]
    )


def test_a_case_that_mostly_crashes_is_explained_by_the_crash_and_not_offered_for_acceptance(suite):
    suite.answer({"a": ["wrong", "!crash"]})

    run = suite.check()

    assert (run.changes, "gate accept" in run.markdown) == ({"a": "regressed"}, False)
    assert "the agent broke" in run.cases["a"]["why"]


def test_an_outage_during_many_screening_trials_is_not_blamed_once_it_has_ended(project):
    project.suite([{"id": "a", "input": "a", "expect": "a", "trials": 8}], retries=0, concurrency=1)
    project.record_on_main()
    project.answer({"a": ["!503"] * 8 + ["a"]})

    assert project.check().verdict == "pass"
