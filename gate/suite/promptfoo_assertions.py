"""promptfoo's assertions, as our checks."""

import re
from collections.abc import Callable
from typing import Any

from gate.files.csv_reader import split_list
from gate.model.text import as_text


class UnsupportedError(Exception):
    """The message names what we lack."""


def _several(value: Any) -> Any:
    return split_list(value) if isinstance(value, str) else value


_ON_TEXT: dict[str, Callable[[Any], dict[str, Any]]] = {
    "contains": lambda value: {"contains": value},
    "contains-all": lambda value: {"contains": _several(value)},
    "contains-any": lambda value: {"contains_any": _several(value)},
    "not-contains": lambda value: {"not_contains": value},
    "not-contains-any": lambda value: {"not_contains": _several(value)},
    "equals": lambda value: {"equals": value},
    "not-equals": lambda value: {"not_regex": rf"\A{re.escape(as_text(value))}\Z"},
    "starts-with": lambda value: {"regex": rf"\A{re.escape(as_text(value))}"},
    "not-starts-with": lambda value: {"not_regex": rf"\A{re.escape(as_text(value))}"},
    "regex": lambda value: {"regex": value},
    "not-regex": lambda value: {"not_regex": value},
    "llm-rubric": lambda value: {"rubric": value},
}
_LIMITS = {"cost": "max_cost_usd", "latency": "max_latency_ms"}
# In a cell, any other word before a colon is the start of an expected text.
_ONE_WORD_TYPES = (
    "bleu classifier contains cost equals eval factuality fn gleu grade guardrails icontains javascript "
    "latency levenshtein meteor moderation perplexity pi python regex rouge ruby similar webhook"
)
_CELL = re.compile(
    rf"(?P<type>{'|'.join(_ONE_WORD_TYPES.split())}|[a-z]+(?:-[a-z0-9]+)+)(?:\((?P<threshold>[\d.]+)\))?(?::(?P<value>.*))?",
    re.DOTALL,
)
_BARE_TYPES = ("is-", "not-is-", "contains-", "not-contains-")
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")


def parse_cell(text: str) -> dict[str, Any]:
    """An `__expected` cell: `type: value`, `type(threshold): value`, or just the expected text."""
    text = text.strip()
    found = _CELL.fullmatch(text)
    if not found or not (found["value"] is not None or found["threshold"] or text.startswith(_BARE_TYPES)):
        return {"type": "equals", "value": text}
    kind = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}.get(found["type"], found["type"])
    given = {"value": (found["value"] or "").strip(), "threshold": found["threshold"]}
    return {"type": kind, **{key: value for key, value in given.items() if value}}


def check_for(assertion: dict[str, Any], typed: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
    """`typed` is the same assertion, with its numbers as they were typed."""
    kind = as_text(assertion.get("type"))
    on_text = _ON_TEXT.get(kind.replace("icontains", "contains"))
    if not (on_text or kind in _LIMITS or kind == "is-json"):
        raise UnsupportedError(f"promptfoo's assertion `{kind}`")
    # Without a threshold on the test, a weight only matters when it is 0.
    allowed = {
        "type",
        "metric",
        "threshold" if kind in _LIMITS else "value",
        *(["weight"] if assertion.get("weight") else []),
    }
    for key in assertion.keys() - allowed:
        raise UnsupportedError(f"promptfoo's `{key}` on the assertion `{kind}`")
    if kind in _LIMITS:
        return {_LIMITS[kind]: assertion.get("threshold")}
    value = assertion.get("value")
    if not on_text:
        return {"schema": value} if value else {"json": True}
    data = kind == "equals" and isinstance(value, dict | list)
    check = on_text(value if data else _filled(typed.get("value"), variables))
    return check | {"ignore_case": True} if "icontains" in kind else check


def _filled(value: Any, variables: dict[str, Any]) -> Any:
    if isinstance(value, list):
        return [_filled(each, variables) for each in value]
    if not isinstance(value, str):
        return value
    if value.startswith(("file://", "package:")):
        raise UnsupportedError(f"an assertion that is read from `{value}`")
    if re.search(r"\{[{%]", _VARIABLE.sub(lambda name: "" if name[1] in variables else name[0], value)):
        raise UnsupportedError(f"the template `{value}`, which is more than a variable's name")
    return _VARIABLE.sub(lambda name: as_text(variables[name[1]]), value)
