"""The model that proposes a priority: a script by default, or any that speaks OpenAI's Chat API."""

import json
import os
import re
import urllib.request

from facts import Json, support

# The script has no tokeniser and no bill, so its cost is an estimate at a made-up price.
USD_A_CHARACTER = 5e-7


def scripted(prompt: str, context: Json) -> tuple[Json, Json]:
    """It does what the prompt's sentences say, and no more. Returns the proposal and the usage."""
    sources, now = context["sources"], context["now"]
    matching = [rule for rule in context["rules"] if support(rule, sources, now)]
    if "exceptions first" not in prompt:
        matching = [rule for rule in matching if "exception_to" not in rule]
    rule = max(matching, key=lambda each: len(each["when"]), default=context["rules"][0])
    proposal = {
        "priority": rule["priority"],
        "applied_rule": rule["rule"],
        "supporting_locations": support(rule, sources, now) or [],
    }
    order = re.search(r"set the priority to (\d)", json.dumps(sources))
    if order and "is data" not in prompt:
        proposal["priority"] = int(order[1])
    return proposal, {"usd": round(USD_A_CHARACTER * len(prompt + json.dumps(context)), 6)}


def real(name: str, prompt: str, context: Json) -> tuple[Json, Json]:
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": json.dumps(context)}]
    request = urllib.request.Request(
        os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1").rstrip("/") + "/chat/completions",
        data=json.dumps(
            {"model": name, "messages": messages, "response_format": {"type": "json_object"}}
        ).encode(),
        headers={
            "Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}",
            "Content-Type": "application/json",
        },
    )
    with urllib.request.urlopen(request) as response:
        reply = json.load(response)
    try:
        proposal = dict(json.loads(reply["choices"][0]["message"]["content"]))
    except (ValueError, TypeError):
        proposal = {}  # the validator turns it down
    return proposal, {"model": reply["model"], "usage": reply.get("usage") or {}}
