import json
import subprocess
import sys
from itertools import pairwise

import pytest

from tests.support.model_server import APIS, Say
from tests.targets.support import check, first_error, one_case, suite

FIND = {
    "name": "find_order",
    "description": "Look up an order",
    "parameters": {"type": "object", "properties": {"id": {"type": "string"}}},
    "results": [{"when": {"id": "A17"}, "result": {"city": "Lisbon"}}],
}
LABEL = {
    "type": "object",
    "properties": {"label": {"type": "string"}},
    "required": ["label"],
    "additionalProperties": False,
}


def model(server, api="openai", **settings):
    return {"model": server.connection(api, **settings)}


@pytest.mark.parametrize("api", APIS)
def test_a_damaged_prompt_regresses_against_the_bases_prompt(project, server, api):
    server.script = lambda asked: asked.user.removeprefix("Say ")
    suite(project, model(server, api, prompt="prompt.md", system="Be brief, please."))
    project.write("prompt.md", "Say {{ input }}\n")
    project.record_on_main()
    project.write("prompt.md", "Shout {{ input }}\n")

    run = project.check("--base", "main")

    assert (run.verdict, run.changes) == ("fail", {"hello": "regressed"})
    assert {trial["output"] for trial in run.trials(side="control")} == {"hello"}
    assert {asked.system for asked in server.requests} == {"Be brief, please."}


def test_a_model_swap_is_judged_like_any_other_change(project, server):
    server.script = lambda asked: "hello" if asked.body["model"] == "scripted" else "goodbye"
    suite(project, model(server))
    project.record_on_main()
    project.configure(target=model(server, name="cheaper"))

    assert project.check("--base", "main").changes == {"hello": "regressed"}


def test_the_baseline_lists_just_the_files_that_the_model_is_given(project, server):
    project.write("prompts/main.md", "{% include 'prompts/rules.md' %}{{ input }}")
    project.write("prompts/rules.md", "Be kind. ")
    project.write("prompts/unused.md", "")
    project.write("tools.json", [{"type": "function", "function": FIND}])
    suite(project, model(server, prompt="prompts/main.md", tools="tools.json"))

    project.record()

    assert server.requests[0].user == "Be kind. hello"
    assert json.loads(project.read("baseline.json"))["files"] == [
        "prompts/main.md",
        "prompts/rules.md",
        "tools.json",
    ]


@pytest.mark.parametrize("api", APIS)
def test_no_sampling_setting_is_sent_unasked(project, server, api):
    check(project, model(server, api))
    check(project, model(server, api, temperature=0, extra={"top_k": 3}))

    plain, asked = (request.body for request in server.requests)
    assert not plain.keys() & {"temperature", "top_p", "top_k", "seed", "stop"}
    assert asked == plain | {"temperature": 0, "top_k": 3}


def test_anthropic_is_asked_in_a_version_that_takes_the_temperature(project, server):
    check(project, model(server, "anthropic", temperature=0.5))

    assert server.requests[0].headers["anthropic-version"] == "2023-06-01"


@pytest.mark.parametrize(("name", "key"), [("llama", "max_tokens"), ("o3", "max_completion_tokens")])
def test_the_token_limit_has_the_name_that_the_model_knows(project, server, name, key):
    check(project, model(server, name=name, max_tokens=9))

    assert server.requests[0].body.keys() - {"model", "messages"} == {key}


@pytest.mark.parametrize(
    ("prompt", "case_input", "sent"),
    [
        (None, {"a": "é"}, '{"a": "é"}'),
        ("{{ input }}", "{{ 7 * 7 }} <b>", "{{ 7 * 7 }} <b>"),
        (
            "{{ tone }}: {{ city }} {{ input.items }}",
            {"city": "Oslo", "items": [True, None]},
            "dry: Oslo [true, null]",
        ),
        ("{{ input | tojson }} {{ extra | default('none') }}", "it's", '"it\'s" none'),
        ("Translate this.", "hello", "Translate this.\n\nhello"),
    ],
)
def test_a_prompt_is_filled_in_from_the_input_and_params(project, server, prompt, case_input, sent):
    check(project, model(server, prompt=prompt) | {"params": {"tone": "dry"}}, one_case(case_input))

    assert server.requests[0].user == sent


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"prompt": "In {{ city }}"}, "for the case `last`, `city` is undefined"),
        ({"prompt": "{{ inptu }}"}, "Did you mean `input`?"),
        ({"system": "broken.md"}, "broken.md, line 2: the template is not valid"),
        ({"prompt": "absent.md"}, "absent.md: there is no such file"),
        ({"prompt": "../outside/world.json"}, "lies outside the project"),
        ({"prompt": "link.md"}, "lies outside the project"),
        ({"prompt": "{% include '../outside/world.json' %}"}, "lies outside the project"),
        ({"prompt": "{{ input.__class__ }}"}, "unsafe"),
        ({"prompt": "{{ 'a' * 99999999999 }}"}, "too large"),
        ({"tools": [{"name": "a b"}]}, "target.model.tools.0.name"),
        ({"tools": [FIND, FIND]}, "two tools"),
        ({"tools": [{"name": "a", "reslt": 1}]}, "Did you mean `result`?"),
        ({"schema": [1]}, "not a JSON Schema"),
        ({"base_url": "localhost:9"}, "not an HTTP address"),
        ({"extra": {"stream": True}}, "for the gate to set"),
    ],
)
def test_a_mistake_in_the_settings_is_bad_input_before_any_call(project, server, settings, told):
    project.write("broken.md", "Fine\n{{ input \n")
    (project.root / "link.md").symlink_to(project.outside / "world.json")
    cases = [*one_case({"city": "Oslo"}), {"id": "last", "input": {}, "expect": "x"}]

    run = check(project, model(server, **settings), cases)

    assert (run.exit_code, server.requests) == (2, [])
    assert told in " ".join(run.stderr.split())


@pytest.mark.parametrize("api", APIS)
def test_the_model_answers_each_turn_after_the_given_history(project, server, api):
    history = [
        {"role": "system", "content": "Rhyme."},
        {"role": "user", "content": "a"},
        {"role": "assistant", "content": "b"},
    ]
    cases = one_case({"messages": history, "turns": ["one", "two"]}, equals="Q: two")

    run = check(project, model(server, api, prompt="Q: {{ input }}"), cases)

    last = server.requests[-1]
    assert (run.verdict, run.record["calls"], last.system) == ("pass", 2, "Rhyme.")
    assert [each["role"] for each in last.messages if each.get("role") not in (None, "system")] == [
        "user",
        "assistant",
    ] * 2 + ["user"]


def test_a_list_of_messages_is_sent_as_a_conversation(project, server):
    messages = [{"role": role, "content": role} for role in ("user", "assistant", "user")]

    check(project, model(server), one_case(messages))

    assert server.requests[0].messages == messages


@pytest.mark.parametrize("api", APIS)
def test_tools_give_their_scripted_results(project, server, api):
    calls = [("find_order", {"id": "A17"}), ("find_order", {"id": "Z9"}), ("invented", {})]
    server.script = [Say(calls=calls), "In Lisbon"]
    cases = one_case("Where?", tools=[name for name, _ in calls], equals="In Lisbon")

    run = check(project, model(server, api, tools=[FIND], price={"input": 1, "output": 2}), cases)

    assert run.verdict == "pass"
    assert list(map(json.loads, server.requests[1].tool_results)) == [
        {"city": "Lisbon"},
        {"error": "there is no result for these arguments"},
        {"error": "there is no tool invented"},
    ]
    usage = run.trials()[0]["usage"]
    assert (usage["calls"], usage["input_tokens"], usage["usd"]) == (2, 20, pytest.approx(40e-6))


def test_arguments_that_are_not_json_are_pointed_out_to_the_model(project, server):
    server.script = [Say(calls=[("find_order", '{"id": ')]), "hello"]

    check(project, model(server, tools=[FIND]))

    assert "not a JSON object" in server.requests[1].tool_results[0]


def test_a_tool_with_no_result_ends_the_turn(project, server):
    server.script = Say(calls=[("cancel", {})])

    run = check(project, model(server, tools=[{"name": "cancel"}]), one_case("Stop", tools=["cancel"]))

    assert (run.verdict, len(server.requests)) == ("pass", 1)


def test_a_model_that_never_stops_calling_tools_is_an_error(project, server):
    server.script = Say(calls=[("find_order", {"id": "A17"})])

    run = check(project, model(server, tools=[FIND], max_steps=3), one_case("Where?"))

    assert "after 3 steps" in first_error(run)["message"]
    assert run.trials()[0]["usage"]["calls"] == 3


@pytest.mark.parametrize(("reply", "verdict"), [('{"label":"late"}', "pass"), ("late", "incomplete")])
def test_structured_output_is_graded_as_data(project, server, reply, verdict):
    server.script = reply

    assert (
        check(project, model(server, schema=LABEL), one_case("x", equals={"label": "late"})).verdict
        == verdict
    )


@pytest.mark.parametrize(("schema", "strict"), [(LABEL, True), (LABEL | {"required": []}, False)])
def test_strict_mode_is_asked_for_only_where_it_would_be_accepted(project, server, schema, strict):
    check(project, model(server, schema=schema))

    assert server.requests[0].body["response_format"]["json_schema"]["strict"] is strict


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("reply", "name"),
    [(Say("hel", stop="truncated"), "truncated"), (Say("No", stop="refused"), "refused"), (Say(""), "empty")],
)
def test_an_unfinished_reply_is_named_and_passes_only_if_allowed(project, server, api, reply, name):
    server.script = reply

    run = check(project, model(server, api), one_case("x"))

    assert run.verdict == "incomplete"
    assert name in run.cases["hello"]["why"]
    assert check(project, model(server, api, allow=[name]), one_case("x")).verdict == "pass"


def test_an_unknown_price_never_passes_a_cost_limit(project, server):
    assert check(project, model(server), one_case("x", max_cost_usd=1)).verdict == "incomplete"


def test_a_limit_on_calls_that_the_change_adds_paces_the_control_too(project, server):
    server.script = lambda asked: "hello" if asked.body["model"] == "scripted" else "goodbye"
    suite(project, model(server))
    project.record_on_main()
    project.configure(target=model(server, name="other", calls_per_minute=600))
    server.requests.clear()

    run = project.check("--base", "main")

    assert run.trials(side="control")
    gaps = [later - earlier for earlier, later in pairwise(sorted(asked.at for asked in server.requests))]
    assert sum(gaps[1:]) > 0.09 * len(gaps[1:]) - 0.1


def test_waiting_for_the_limit_is_no_part_of_the_time_out(project, server):
    cases = [{"id": name, "input": name, "expect": name} for name in "abc"]

    run = check(project, model(server, calls_per_minute=60), cases, timeout=1.5)

    assert [trial["outcome"] for trial in run.trials()] == ["pass"] * 3


def test_a_plain_model_target_loads_neither_jinja_nor_the_price_list(project, server):
    suite(project, model(server, system="Be brief, please.", price={"input": 1, "output": 1}))
    command = [sys.executable, "-X", "importtime", "-m", "gate", "record"]

    done = subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=True)

    assert "aiohttp" in done.stderr
    assert "jinja2" not in done.stderr
    assert "genai_prices" not in done.stderr
