"""Small suites around one target."""

import json

HELLO = [{"id": "hello", "input": "hello", "expect": "hello"}]


def suite(project, target, cases=HELLO, **settings):
    project.write("cases.yml", cases)
    project.write("gate.yml", {"cases": "cases.yml", "target": target, "trials": {"baseline": 1}, **settings})


def check(project, target, cases=HELLO, **settings):
    """Check a target against a baseline in which every case passed."""
    suite(project, target, cases, **{"trials": {"confirm": 1}, **settings})
    project.write("baseline.json", {case["id"]: "pass" for case in cases})
    return project.check()


def one_case(case_input, **expect):
    return [{"id": "hello", "input": case_input, "expect": expect or {"not_contains": "forbidden"}}]


def first_error(run):
    return run.trials(outcome="error")[0]["error"]


def all_that_was_written(project, run):
    files = [file for file in project.root.rglob("*") if file.is_file() and ".git" not in file.parts]
    return "".join(
        [run.stdout, run.stderr, run.markdown, json.dumps(run.record), *(file.read_text() for file in files)]
    )
