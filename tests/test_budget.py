"""A spent budget gives `incomplete`, and is never overspent by more than was already in flight."""

import pytest

CASES = list("abcdef")


def using(**usage):
    return {name: {"output": name, "usage": usage} for name in CASES}


@pytest.fixture
def suite(project):
    project.suite(CASES, trials={"baseline": 1})
    return project


@pytest.mark.parametrize(("calls", "verdict"), [(0, "incomplete"), (5, "incomplete"), (6, "pass")])
def test_no_trial_starts_that_the_calls_cannot_cover(suite, calls, verdict):
    suite.record()
    suite.configure(budget={"calls": calls})

    run = suite.check()

    assert (run.verdict, len(suite.calls), run.record["calls"]) == (verdict, calls, calls)
    assert list(run.changes.values()) == ["untested"] * (6 - calls)


@pytest.mark.parametrize("recorded_calls", [1, 3])
def test_a_trial_of_several_calls_is_reserved_whole(suite, recorded_calls):
    suite.answer(using(calls=recorded_calls))
    suite.record()
    suite.answer(using(calls=3))
    suite.configure(budget={"calls": 11})

    run = suite.check()

    assert (run.exit_code, run.record["calls"]) == (3, 9)
    assert "the budget of 11 calls is spent" in run.record["reasons"][0]


def test_a_suspect_that_the_budget_cannot_confirm_is_not_a_pass(suite):
    suite.record_on_main()
    suite.answer({"a": "wrong"})
    suite.configure(budget={"calls": 12})

    run = suite.check()

    assert (run.exit_code, run.changes, len(suite.calls)) == (3, {"a": "inconclusive"}, 12)


def test_dollars_overrun_by_no_more_than_the_trials_in_flight(suite):
    suite.answer(using(usd=0.5))
    suite.record()
    suite.configure(budget={"usd": 1}, concurrency=2)

    run = suite.check()

    assert run.exit_code == 3
    assert 1 <= run.record["cost"]["usd"] <= 1.5


def test_no_trial_starts_after_the_seconds_are_spent(suite):
    suite.record()
    suite.write("agent.py", "import time\ndef run(question):\n    time.sleep(0.5)\n    return question\n")
    suite.configure(budget={"seconds": 0.4}, concurrency=1)

    run = suite.check()

    assert run.exit_code == 3
    assert run.record["calls"] <= 1


def test_an_unknown_price_is_said_and_never_shown_as_zero(suite):
    suite.record()
    suite.configure(budget={"usd": 1})

    run = suite.check()

    assert run.record["cost"]["usd"] is None
    assert "price unknown" in run.stdout
    assert "`budget.usd` could not count 6 trials" in run.stdout


def test_a_record_has_a_budget_of_its_own(suite):
    suite.configure(budget={"calls": 1})
    suite.record()
    before = suite.read("baseline.json")
    suite.answer({"a": "wrong"})
    suite.configure(budget={"record": {"calls": 4}})

    run = suite.gate("record")

    assert (run.exit_code, len(suite.calls), suite.read("baseline.json")) == (3, 4, before)


@pytest.mark.parametrize(
    ("limits", "usage", "verdict", "reason"),
    [
        ({"cost_usd": 0.6}, {"usd": 0.1}, "pass", "no regressions"),
        ({"cost_usd": 0.5}, {"usd": 0.1}, "fail", "the suite cost $0.60, over its limit of $0.50"),
        ({"cost_usd": 0.5}, {}, "incomplete", "the cost of 6 cases is unknown"),
        ({"latency_p95_ms": 0.001}, {}, "fail", "p95 latency"),
        ({"latency_p95_ms": 60_000}, {}, "pass", "no regressions"),
    ],
)
def test_limits_on_the_whole_suite(suite, limits, usage, verdict, reason):
    suite.configure(policy={"limits": limits})
    suite.answer(using(**usage))
    suite.record()

    run = suite.check()

    assert run.verdict == verdict
    assert reason in run.record["reasons"][0]
