"""Comparing JSON values."""

import json
from typing import Any

from gate.model.text import quote

NOT_JSON = object()


def as_data(value: Any) -> Any:
    """Text is read as JSON, and gives NOT_JSON if it is none. Any other value is data already."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value, parse_constant=int)  # int() refuses NaN and Infinity, as JSON does
    except (ValueError, RecursionError):
        return NOT_JSON


def same(expected: Any, actual: Any) -> bool:
    """Numbers compare by value, and unlike in Python, true is not 1."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return expected.keys() == actual.keys() and all(same(expected[key], actual[key]) for key in expected)
    if isinstance(expected, list) and isinstance(actual, list):
        return len(expected) == len(actual) and all(map(same, expected, actual))
    return isinstance(expected, bool) == isinstance(actual, bool) and bool(expected == actual)


def missing_part(expected: dict[str, Any], actual: Any, path: str = "") -> str | None:
    """The first of the expected keys and values that `actual` lacks, in words. It may hold more."""
    for key, wanted in expected.items():
        name = f"{path}{key}"
        if not isinstance(actual, dict) or key not in actual:
            return f"expected {name} {quote(wanted)}, got no {name}"
        if isinstance(wanted, dict) and wanted:
            if reason := missing_part(wanted, actual[key], f"{name}."):
                return reason
        elif not same(wanted, actual[key]):
            return f"expected {name} {quote(wanted)}, got {quote(actual[key])}"
    return None
