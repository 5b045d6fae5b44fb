"""Reservo's agent loop. A script in Anthropic's shape stands in for the model."""

import json
from pathlib import Path
from typing import Any

from booking import TOOLS

# The scripted model has no tokeniser and no bill, so its usage is an estimate at made-up prices.
CHARACTERS_A_TOKEN = 4
USD_A_TOKEN_IN, USD_A_TOKEN_OUT = 3e-6, 15e-6


def run(request: dict[str, Any], scripts: str | None = None) -> dict[str, Any]:
    """`scripts` names a file with another version's turns for some questions."""
    question = request["question"]
    replaced = json.loads((Path(__file__).parent / scripts).read_text(encoding="utf-8")) if scripts else {}
    messages: list[dict[str, Any]] = [{"role": "user", "content": question}]
    tool_calls: list[dict[str, Any]] = []
    usage: dict[str, float] = {"calls": 0, "input_tokens": 0, "output_tokens": 0}

    for turn in replaced.get(question, request["model_script"]):
        _count(usage, messages, turn["content"])
        messages.append({"role": "assistant", "content": turn["content"]})
        if turn["stop_reason"] == "end_turn":
            reply = "".join(block["text"] for block in turn["content"] if block["type"] == "text")
            return {"output": reply, "tool_calls": tool_calls, "usage": usage}
        requests = [block for block in turn["content"] if block["type"] == "tool_use"]
        messages.append({"role": "user", "content": [_use_tool(block, tool_calls) for block in requests]})
    raise RuntimeError("the script ended before the model ended its turn")


def _use_tool(block: dict[str, Any], tool_calls: list[dict[str, Any]]) -> dict[str, Any]:
    result = TOOLS[block["name"]](**block["input"])
    tool_calls.append({"name": block["name"], "arguments": block["input"], "result": result})
    return {"type": "tool_result", "tool_use_id": block["id"], "content": json.dumps(result)}


def _count(usage: dict[str, float], prompt: object, reply: object) -> None:
    usage["calls"] += 1
    usage["input_tokens"] += len(json.dumps(prompt)) // CHARACTERS_A_TOKEN
    usage["output_tokens"] += len(json.dumps(reply)) // CHARACTERS_A_TOKEN
    usage["usd"] = usage["input_tokens"] * USD_A_TOKEN_IN + usage["output_tokens"] * USD_A_TOKEN_OUT
