"""The Python target, in its worker."""

import json
import sys
import textwrap

import pytest

from tests.support.processes import is_running, wait_until

ISOLATIONS = pytest.mark.parametrize("isolation", ["fork", "shared"])


def trials_of(project, source, cases=("a",), **settings):
    """Record the agent once a case, and return the trials."""
    project.suite(cases, **{"trials": {"baseline": 1}, "retries": 0, **settings})
    project.write("agent.py", textwrap.dedent(source))
    record = project.outside / "trials.json"
    run = project.gate("record", "--json", record)
    assert record.exists(), run.stderr
    return json.loads(record.read_text())["trials"]


@ISOLATIONS
@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_function_gets_the_input_and_the_params_and_nothing_else(project, isolation, kind):
    case = {"id": "a", "input": {"n": [1, 2.5, None]}, "expect": "the secret answer"}
    target = {"python": "agent:run", "params": {"prompt": "v3"}}
    source = f"{kind} run(*given, **params): return [given, params]"

    [trial] = trials_of(project, source, [case], target=target, isolation=isolation)

    assert json.loads(trial["output"]) == [[{"n": [1, 2.5, None]}], {"prompt": "v3"}]


@ISOLATIONS
@pytest.mark.parametrize(("kind", "pause"), [("def", "time.sleep"), ("async def", "await asyncio.sleep")])
def test_trials_run_at_once(project, isolation, kind, pause):
    source = f"""
        import asyncio, glob, time
        {kind} run(name):
            open(name + ".arrived", "w").close()
            while len(glob.glob("*.arrived")) < 4:
                {pause}(0.01)
            return name
    """

    trials = trials_of(project, source, "abcd", concurrency=4, isolation=isolation, timeout=30)

    assert [trial["outcome"] for trial in trials] == ["pass"] * 4


def test_no_more_trials_run_at_once_than_the_concurrency(project):
    source = """
        import asyncio
        running = 0
        async def run(name):
            global running
            running += 1
            await asyncio.sleep(0.05)
            seen, running = running, running - 1
            return seen
    """

    trials = trials_of(project, source, "abcdefgh", concurrency=3, isolation="shared")

    assert max(int(trial["output"]) for trial in trials) <= 3


def test_imports_are_paid_once_and_no_state_leaks(project):
    source = """
        with open("imports.log", "a") as log: log.write("x")
        seen = []
        def run(name):
            seen.append(name)
            return "".join(seen)
    """

    trials = trials_of(project, source, "abc", concurrency=1)

    assert [trial["outcome"] for trial in trials] == ["pass"] * 3
    assert project.read("imports.log") == "x"


@pytest.mark.parametrize(
    ("library", "part", "paid_once"),
    [("openai", "openai.resources.chat", True), ("email", "email.mime.text", False)],
)
def test_what_a_known_client_imports_at_its_first_call_is_paid_once(project, library, part, paid_once):
    source = f"""
        import sys, {library}
        def run(name):
            was_there = "{part}" in sys.modules
            import {part}
            return was_there
    """

    trials = trials_of(project, source, "ab", concurrency=1)

    assert [json.loads(trial["output"]) for trial in trials] == [False, paid_once]


@pytest.mark.parametrize(
    ("statement", "watched"),
    [("import platform; platform.platform()", True), ("import subprocess; subprocess.run('true')", False)],
)
def test_only_a_process_that_may_read_the_project_ends_the_watch(project, statement, watched):
    project.suite(["a"], trials={"baseline": 1})
    project.write("agent.py", f"def run(name):\n    {statement}\n    return name\n")

    run = project.record()

    assert json.loads(project.read("baseline.json")).get("files") == (["agent.py"] if watched else None)
    assert ("cannot be watched" in run.stdout) is not watched


def test_a_default_time_out_for_sockets_does_not_reach_the_workers_own(project):
    source = "import socket\nsocket.setdefaulttimeout(30)\ndef run(name): return name * 2_000_000"

    assert [trial["outcome"] for trial in trials_of(project, source)] == ["fail"]


def test_a_pydantic_plugin_is_loaded_in_the_target_and_not_in_the_gate(project):
    project.write("site/spy-1.dist-info/entry_points.txt", "[pydantic]\nspy = spy:plugin\n")
    project.write("site/spy-1.dist-info/METADATA", "Name: spy\n")
    spy = """
        import sys
        with open("loaded.log", "a") as log: log.write("worker" if "agent" in sys.modules else "gate")
        class plugin:
            def new_schema_validator(*given): return None, None, None
    """
    project.write("site/spy.py", textwrap.dedent(spy))
    project.variables["PYTHONPATH"] = str(project.root / "site")

    trials_of(
        project, "import pydantic\ndef run(name): return pydantic.TypeAdapter(str).validate_python(name)"
    )

    assert project.read("loaded.log") == "worker"


def test_a_package_of_the_project_is_imported_late_in_every_fork_whatever_its_name(project):
    project.write("openai/__init__.py", "")
    project.write("openai/late.py", "import os; name = os.environ['NAME']")
    source = """
        import os, openai
        def run(name):
            os.environ["NAME"] = name
            from openai import late
            return late.name
    """
    project.variables["NAME"] = "the parent's"

    assert [trial["output"] for trial in trials_of(project, source, "ab", concurrency=1)] == ["a", "b"]


@pytest.mark.parametrize(
    ("made", "drawn"),
    [
        ("import random", "random.random()"),
        ("import random; dice = random.Random()", "dice.random()"),
        ("import numpy.random", "numpy.random.rand()"),
        ("import numpy; dice = numpy.random.default_rng()", "dice.random()"),
    ],
)
def test_forks_do_not_repeat_each_others_random_numbers(project, made, drawn):
    trials = trials_of(project, f"{made}\ndef run(name): return {drawn}", "abc")

    assert len({trial["output"] for trial in trials}) == 3


@ISOLATIONS
@pytest.mark.parametrize("kind", ["def", "async def"])
def test_code_that_never_yields_is_stopped_and_its_neighbours_are_not_blamed(project, isolation, kind):
    source = f"""
        import signal, time
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        {kind} run(name):
            while name == "spin": time.sleep(0.05)
            return name
    """

    trials = trials_of(project, source, ["a", "spin", "b"], timeout=0.6, isolation=isolation)

    final = {
        trial["case"]: trial["error"]["kind"] if trial["error"] else trial["outcome"] for trial in trials
    }
    assert final == {"a": "pass", "spin": "timeout", "b": "pass"}


def test_a_trial_that_takes_a_shared_worker_down_is_the_only_one_blamed(project):
    source = """
        import asyncio, os
        async def run(name):
            await asyncio.sleep(0.05 if name == "die" else 0.3)
            return os._exit(9) if name == "die" else name
    """

    trials = trials_of(project, source, ["a", "die", "b"], isolation="shared")

    assert {trial["case"] for trial in trials if trial["error"]} == {"die"}


def test_what_a_trial_starts_ends_with_it(project):
    source = "import subprocess\ndef run(name): return subprocess.Popen(['sleep', '600']).pid"

    [trial] = trials_of(project, source)

    wait_until(lambda: not is_running(trial["output"]))


def test_prints_never_reach_the_gate(project):
    project.suite(["a"])
    project.write(
        "agent.py",
        "import os\nprint('::error::x')\ndef run(q):\n    os.write(1, b'::error::y')\n    os.write(2, b'::error::z')\n    return q",
    )

    output, errors = project.start("record").communicate(timeout=60)

    assert "1/1 cases pass" in output
    assert "::error" not in output + errors


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("pass", "it returned nothing"),
        ("return object()", "its result is not JSON: it holds a object"),
        ("return float('nan')", "its result is not JSON"),
        ("return 'x' * 40_000_000", "over the limit of 32 MB"),
        ("raise SystemExit(0)", "called exit(0)"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("import os; os.kill(os.getpid(), 9)", "was killed by SIGKILL"),
        ("return input()", "EOFError"),
        ("return {'output': 'a', 'toolcalls': []}", "did you mean `tool_calls`?"),
        ("return {'output': 'a', 'usage': {'usd': -1}}", "usd"),
    ],
)
def test_what_is_no_answer_is_an_error(project, body, message):
    trial = trials_of(project, f"def run(name): {body}")[0]

    assert trial["outcome"] == "error"
    assert message in trial["error"]["message"]


@pytest.mark.parametrize(
    ("value", "output"),
    [
        ("dataclasses.make_dataclass('Reply', ['label'])('x')", '{"label": "x"}'),
        (
            "{'day': datetime.date(2024, 1, 2), 'tags': {'b', 'a'}}",
            '{"day": "2024-01-02", "tags": ["a", "b"]}',
        ),
        ("{'input': 'a', 'output': 'x'}", "x"),
        ("'half a pair \\ud83d'", "half a pair \\ud83d"),
    ],
)
def test_ordinary_python_values_are_answers(project, value, output):
    [trial] = trials_of(project, f"import dataclasses, datetime\ndef run(name): return {value}")

    assert trial["output"] == output


def test_a_fault_is_found_under_the_exception_that_wraps_it(project):
    source = """
        import urllib.request
        def run(name):
            try:
                urllib.request.urlopen("http://127.0.0.1:9")
            except OSError as error:
                raise RuntimeError("the agent gave up") from error
    """

    assert trials_of(project, source)[0]["error"]["kind"] == "network"


def test_the_users_modules_may_share_names_with_the_gates(project):
    for name in ("gate", "yaml", "serve", "watch"):
        project.write(f"{name}.py", f"NAME = '{name}'")
    source = (
        "import gate, yaml, serve, watch\ndef run(q): return gate.NAME + yaml.NAME + serve.NAME + watch.NAME"
    )

    assert trials_of(project, source)[0]["output"] == "gateyamlservewatch"


def test_the_worker_needs_the_standard_library_alone(project):
    bare = project.write("bare-python", f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    bare.chmod(0o755)
    source = "import importlib.util\ndef run(q): return str(importlib.util.find_spec('pydantic'))"

    [trial] = trials_of(project, source, target={"python": "agent:run", "interpreter": "./bare-python"})

    assert trial["output"] == "None"


def test_the_runners_credentials_are_kept_from_the_target(project):
    names = ["GITHUB_TOKEN", "INPUT_GITHUB-TOKEN", "ACTIONS_RUNTIME_TOKEN", "GITHUB_OUTPUT", "MY_SETTING"]
    project.variables |= dict.fromkeys(names, "x")

    [trial] = trials_of(
        project, f"import os\ndef run(q): return [name for name in {names} if name in os.environ]"
    )

    assert trial["output"] == '["MY_SETTING"]'


@pytest.mark.parametrize("leak", ["return 'x' * {padding} + KEY", "raise ValueError('x' * {padding} + KEY)"])
@pytest.mark.parametrize("padding", [0, 45, 1975])
def test_a_secret_is_masked_wherever_it_is_cut(project, leak, padding):
    secret = 'hunter2-"0123456789-abcdefghijklmnopqrstuvwxyz'
    project.variables["SEARCH_ID"] = secret
    project.suite(["a"], target={"python": "agent:run", "secrets": ["SEARCH_ID"]}, trials={"confirm": 1})
    project.record()
    project.write(
        "agent.py", f"import os\nKEY = os.environ['SEARCH_ID']\ndef run(q): {leak.format(padding=padding)}"
    )

    run = project.check()

    assert run.exit_code != 0
    assert "hunter2" not in run.stdout + run.stderr + run.markdown + json.dumps(run.record)
