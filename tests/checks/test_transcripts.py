"""Ten real conversations of tau-bench, returned by a Python target as the OpenAI messages that they are."""

import json
import re

REPLAY = """
import json

def run(task, file):
    with open(file, encoding="utf-8") as lines:
        return {"output": "done", "messages": next(row for row in map(json.loads, lines) if row["id"] == task)["messages"]}

def count(output, context):
    return False, str(len(context["tool_calls"]))
"""
# Calls made, and the expected actions among them with exactly equal arguments.
COUNTED = {
    "task_0": (8, 0, 1),
    "task_1": (0, 0, 1),
    "task_2": (7, 2, 5),
    "task_11": (10, 1, 1),
    "task_12": (2, 0, 0),
    "task_14": (8, 4, 5),
    "task_20": (3, 3, 3),
    "task_28": (13, 11, 11),
    "task_35": (1, 1, 2),
    "task_44": (2, 2, 2),
}


def case_for(row):
    calls = [{"name": each["name"], "exact_arguments": each["kwargs"]} for each in row["expected_actions"]]
    expect = {"python": "agent:count", "tools": calls} | ({"tools_include": calls} if calls else {})
    return {"id": row["id"], "input": row["id"], "expect": expect}


def test_tool_checks_find_the_expected_actions_in_real_transcripts(project, public_data):
    file = public_data / "transcripts/tau-bench-gpt-4o-airline.jsonl"
    rows = {row["id"]: row for row in map(json.loads, file.read_text(encoding="utf-8").splitlines())}
    project.suite(map(case_for, rows.values()), target={"python": "agent:run", "params": {"file": str(file)}})
    project.write("agent.py", REPLAY)

    project.record("--trials", 1, "--json", "record.json")

    found, exact = {}, set()
    for trial in json.loads(project.read("record.json"))["trials"]:
        task, reasons = trial["case"], {grade["check"]: grade.get("reason", "") for grade in trial["grades"]}
        short = re.search(r"\((\d+) of (\d+) expected calls made\)", reasons.get("tools_include", ""))
        made = map(int, short.groups()) if short else [len(rows[task]["expected_actions"])] * 2
        found[task] = (int(reasons["python"]), *made)
        exact |= set() if reasons["tools"] else {task}
    assert found == COUNTED
    assert exact == {"task_20", "task_44"}
