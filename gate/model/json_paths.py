"""Paths into JSON, such as `items[0].name`."""

import re
from collections.abc import Sequence
from typing import Any

Steps = tuple[str, ...]
ABSENT = object()
PATH_FIX = "Write one such as `items[0].name`."

_STEP = re.compile(r"""\.([^.\[\]*]+)|\.?\[(-?\d+|\w+)\]|\["([^"]+)"\]|\['([^']+)'\]""")
_INDEX = re.compile(r"-?\d{1,9}")


def parse_path(path: str) -> Steps | None:
    """None if it is no path. `$.a[0]`, `.a[0]`, `a[0]` and `a.0` are the same, and `$` is the whole."""
    if path == "$":
        return ()
    rest = path[1:] if path.startswith(("$.", "$[")) else path if path.startswith(("[", ".")) else f".{path}"
    if _STEP.sub("", rest):
        return None
    return tuple("".join(groups) for groups in _STEP.findall(rest))


def show_path(steps: Sequence[str]) -> str:
    return "".join(f"[{step}]" if _INDEX.fullmatch(step) else f".{step}" for step in steps).removeprefix(".")


def value_at(data: Any, steps: Sequence[str]) -> Any:
    """ABSENT if the path leads nowhere."""
    for step in steps:
        if isinstance(data, dict) and step in data:
            data = data[step]
        elif isinstance(data, list) and _INDEX.fullmatch(step) and -len(data) <= int(step) < len(data):
            data = data[int(step)]
        else:
            return ABSENT
    return data
