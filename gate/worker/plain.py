"""The JSON form of what targets commonly return."""

from __future__ import annotations

import dataclasses
import enum
import json
from collections.abc import Mapping
from typing import Any


def plain(value: Any) -> Any:
    """Anything that is not known is an error, never its repr."""
    if run := _agent_run(value):
        return run
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=str)
    for method in ("tolist", "isoformat", "total_seconds"):
        if hasattr(value, method):
            return getattr(value, method)()
    if type(value).__module__.partition(".")[0] in ("decimal", "uuid", "pathlib"):
        return str(value)
    raise TypeError(f"it holds a {type(value).__name__}")


def _agent_run(value: Any) -> dict[str, Any] | None:
    """The result of Pydantic AI, or of the OpenAI Agents SDK."""
    if hasattr(value, "new_messages_json") and hasattr(value, "output"):
        return {"output": value.output, "messages": json.loads(value.new_messages_json())}
    if hasattr(value, "to_input_list") and hasattr(value, "final_output"):
        usage = value.context_wrapper.usage
        return {"output": value.final_output, "messages": value.to_input_list(), "usage": usage}
    return None
