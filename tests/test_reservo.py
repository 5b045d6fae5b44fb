"""The room-booking example, whose right answers are known."""

import json
import shutil

import pytest

from tests.support.project import REPOSITORY

BOOKINGS = ["book_focus_pro_3h_ana", "book_boardroom_pro_1h_sofia"]


@pytest.fixture
def reservo(project):
    shutil.copytree(REPOSITORY / "cases/reservo", project.root, dirs_exist_ok=True)
    project.commit()
    return project


@pytest.mark.parametrize(
    ("variant", "exit_code", "score", "reasons"),
    [
        ("v1", 0, "5/5", {}),
        ("v2", 1, "4/5", {"quote_focus_pro_3h": "expected tool get_quote, got book_room"}),
        (
            "v4",
            1,
            "3/5",
            {
                "quote_focus_pro_3h": "expected tool get_quote, got book_room",
                "book_and_cancel_studio_basic_1h_diego": "expected tool cancel_booking, got none after book_room",
            },
        ),
        ("v5", 1, "4/5", {BOOKINGS[1]: "expected tool book_room, got get_quote after get_quote"}),
    ],
)
def test_each_version_gives_its_known_result(reservo, variant, exit_code, score, reasons):
    run = reservo.check("--variant", variant)

    assert run.exit_code == exit_code
    assert f"{score} cases pass" in run.stdout
    assert {name: run.cases[name]["why"] for name in run.changes} == reasons
    assert set(run.changes.values()) <= {"regressed"}
    assert all(reason in run.stdout and reason in run.markdown for reason in reasons.values())
    assert reservo.git("status", "--porcelain") == ""


def test_each_check_is_shown_apart(reservo):
    grades = reservo.check("--variant", "v5").cases[BOOKINGS[1]]["grades"]

    assert {grade["check"]: grade["outcome"] for grade in grades} == {
        "tools": "fail",
        "last_tool_result": "pass",
        "max_cost_usd": "pass",
        "max_latency_ms": "pass",
        "tool_schemas": "pass",
    }


def test_a_version_is_identified_by_its_content(reservo):
    before = reservo.check("--variant", "v2").record["target"]
    assert reservo.check("--variant", "v2").record["target"] == before

    reservo.write("variants/v2.json", reservo.read("variants/v2.json").replace("Ana for", "Ana, for"))

    assert reservo.check("--variant", "v2").record["target"] != before


def test_the_committed_baseline_is_what_a_record_writes(reservo):
    committed = reservo.read("baseline.json")
    (reservo.root / "baseline.json").unlink()

    reservo.record()

    assert reservo.read("baseline.json") == committed


@pytest.mark.parametrize(
    ("settings", "second_booking"),
    [
        ({}, ""),
        ({"isolation": "shared", "reset": "booking:reset"}, ""),
        ({"isolation": "shared"}, "expected booking_id 1, got 2 from book_room"),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_booking_counter_leaks_only_when_shared_without_a_reset(reservo, settings, second_booking, order):
    reservo.configure(concurrency=1, **settings)
    record = reservo.outside / "record.json"

    reservo.record("--trials", 1, "--json", record, *BOOKINGS[::order])

    assert [case["why"] for case in json.loads(record.read_text())["cases"]] == ["", second_booking]


@pytest.mark.parametrize(
    "field",
    [
        "name",
        "question",
        "model_script",
        "expected_tools",
        "expected_output",
        "cost_threshold_cents",
        "latency_threshold_ms",
    ],
)
def test_a_case_that_lacks_a_field_is_refused(reservo, field):
    cases = json.loads(reservo.read("golden_cases.json"))
    del cases[1][field]
    reservo.write("golden_cases.json", cases)

    run = reservo.check()

    assert run.exit_code == 2
    assert f"`{field}` is missing" in run.stderr
    assert ("case 2" if field == "name" else "quote_focus_basic_3h") in run.stderr
