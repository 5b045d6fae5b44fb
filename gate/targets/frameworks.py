"""What the messages of LangChain and Pydantic AI tell beyond a vendor's: each call's usage, and its end."""

import re
from collections.abc import Iterator
from typing import Any

from gate.model.text import as_text
from gate.providers.data import Json, dig, mappings

_OUTPUT_TOOL = re.compile(r"final_result(_\w+)?")
_CUT_OFF = ("length", "max_tokens", "content_filter", "refusal")


def readable(messages: Any) -> list[Json]:
    """Pydantic AI's are put in LangChain's shape. Any others stay as they are."""
    return [each for message in mappings(messages) for each in _from_pydantic_ai(message)]


def _from_pydantic_ai(message: Json) -> Iterator[Json]:
    parts = mappings(message.get("parts"))
    if message.get("kind") == "response" and "parts" in message:
        yield _response(message, parts)
    elif message.get("kind") == "request" and "parts" in message:
        for part in parts:
            if part.get("tool_name"):
                yield {
                    "type": "tool",
                    "tool_call_id": part.get("tool_call_id"),
                    "content": part.get("content"),
                }
            elif part.get("part_kind") == "user-prompt":
                yield {"type": "human", "content": part.get("content")}
    else:
        yield message


def _response(message: Json, parts: list[Json]) -> Json:
    texts = [part.get("content") for part in parts if part.get("part_kind") == "text"]
    calls = []
    for part in (part for part in parts if str(part.get("part_kind")).endswith("tool-call")):
        if _OUTPUT_TOOL.fullmatch(str(part.get("tool_name"))):
            texts = [part.get("args")]
        else:
            calls.append(
                {"name": part.get("tool_name"), "args": part.get("args"), "id": part.get("tool_call_id")}
            )
    return {
        "type": "ai",
        "content": "".join(map(as_text, texts)),
        "tool_calls": calls,
        "usage_metadata": message.get("usage"),
        "response_metadata": message,
    }


def usage_in(messages: list[Json]) -> list[Json] | None:
    """An entry for each call. A message with no usage was given to the model, and not written by it."""
    return [
        {"model": dig(message, "response_metadata", "model_name"), "usage": message["usage_metadata"]}
        for message in messages
        if isinstance(message.get("usage_metadata"), dict)
    ] or None


def why_cut_off(message: Json) -> str | None:
    reasons = (dig(message, "response_metadata", key) for key in ("finish_reason", "stop_reason"))
    return next(
        (f"the reply was truncated or refused (`{each}`)" for each in reasons if each in _CUT_OFF), None
    )
