import json

import pytest

from tests.checks.test_judge import KIND, fair, suite
from tests.support.model_server import ModelServer

EXAMPLES = (
    "id,input,output,label\n007,hi,kind,PASS\nb,hi,rude,no\nc,hi,curt,fail\nd,hi,warm,1\ne,hi,rude too,0\n"
)


def calibrate(project, *arguments):
    file = project.outside / "agreement.json"
    run = project.gate("calibrate", *arguments, "--json", file)
    return run, json.loads(file.read_text()) if file.exists() else None


@pytest.fixture
def server(project):
    with ModelServer(fair) as server:
        suite(project, server.connection(), [KIND])
        project.write("labels.csv", EXAMPLES)
        yield server


def test_asking_the_judge_lists_its_false_passes_and_calibrates_it(project, server):
    run, found = calibrate(project, "labels.csv", "--rubric", "It is kind.")

    assert (run.exit_code, found["agreed"], found["false_passes"], found["calls"]) == (0, 4, 1, 5)
    assert found["kappa"] == pytest.approx((0.8 - 0.48) / (1 - 0.48))
    assert found["disagreements"] == [
        {"id": "c", "label": "fail", "verdict": "pass", "reason": "It is kind."}
    ]
    assert "False passes: 1 of 3 labelled fail" in run.stdout
    assert not any("PASS" in asked.user for asked in server.requests)
    assert "judge" not in project.record().stdout


def test_an_example_without_a_verdict_is_incomplete_and_calibrates_nothing(project, server):
    server.script = lambda asked: "Perhaps." if "curt" in asked.user else fair(asked)

    run, found = calibrate(project, "labels.csv", "--rubric", "It is kind.")

    assert (run.exit_code, found["judged"]) == (3, 4)
    assert '"Perhaps."' in run.stdout
    assert not (project.root / "calibration.json").exists()


def test_another_file_is_not_overwritten_by_a_calibration(project, server):
    project.write("calibration.json", [{"label": "pass", "output": "a", "rubric": "b"}])

    run, _ = calibrate(project, "calibration.json")

    assert (run.exit_code, server.requests) == (2, [])
    assert "it is not a calibration" in run.stderr


def test_recorded_verdicts_need_no_gate_yml_and_can_be_of_any_kind(project):
    rows = [("a", "A"), ("b", "b"), ("c", "b"), (1, 1.0), ("a", None)]
    project.write("labels.json", [{"gold": label, "by": {"it": verdict}} for label, verdict in rows])

    run, found = calibrate(project, "labels.json", "--label", "gold", "--verdict", "by.it")

    assert (run.exit_code, found["agreed"], found["judged"], found["false_passes"]) == (3, 3, 4, None)
    assert found["kappa"] == pytest.approx(2 / 3)


def test_recorded_verdicts_calibrate_the_judge_only_on_request(project, server):
    project.write("labels.csv", "label,said\npass,true\n")
    calibrate(project, "labels.csv", "--verdict", "said")
    assert "Run `gate calibrate`" in project.record().stdout

    calibrate(project, "labels.csv", "--verdict", "said", "--save")

    assert "its labels need both passes and failures" in project.record().stdout


@pytest.mark.parametrize(
    ("labels", "arguments", "message"),
    [
        ("label,output\n", [], "it holds no list of examples"),
        ("labels,output\npass,a\n", [], "Did you mean `labels`?"),
        ("label,output\npass,a\n,b\n", [], "line 3, example 2: `label` is missing"),
        ("label,output\npass,a\nmaybe,b\n", [], '"maybe" is neither a pass nor a failure'),
        ("label,said\npass,pas\n", ["--verdict", "said"], '"pas" is neither'),
        ("label,output\ngood,a\n", ["--pass", "god"], "no label is `god`"),
        ("label,output\npass,a\n", [], "--rubric"),
        ("label,output\npass,a\n", ["-c", "other.yml"], "--verdict"),
    ],
)
def test_bad_labels_are_refused_before_any_call(project, server, labels, arguments, message):
    project.write("labels.csv", labels)

    run, _ = calibrate(project, "labels.csv", *arguments)

    assert (run.exit_code, server.requests) == (2, [])
    assert message in run.stderr


@pytest.mark.parametrize(
    ("judge", "agreed", "kappa", "table"),
    [
        ("gpt-4.original", 95, 0.8977, [40, 2, 3, 55]),
        ("gpt-4.swapped", 96, 0.9179, [40, 2, 2, 56]),
        ("chatgpt.original", 80, 0.6025, [37, 5, 15, 43]),
        ("chatgpt.swapped", 83, 0.6380, [28, 14, 3, 55]),
    ],
)
def test_llmbars_recorded_judges_give_the_counted_figures(project, public_data, judge, agreed, kappa, table):
    arguments = [public_data / "judge/llmbar-natural.jsonl", "--verdict", f"judges.{judge}.winner"]

    _, found = calibrate(project, *arguments)
    _, as_passes = calibrate(project, *arguments, "--pass", "1")

    assert (found["agreed"], round(found["kappa"], 4)) == (agreed, kappa)
    assert [count for row in found["confusion"].values() for count in row.values()] == table
    assert [as_passes["false_fails"], as_passes["false_passes"]] == table[1:3]
