"""Sending every call of a function elsewhere.

The function's own code is swapped, so the change reaches every reference to it, whenever that was taken:
`from tools import x`, a registry, a framework's wrapper.
"""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable
from typing import Any

# Where methods, caches and the frameworks' tool objects keep their function.
_HOLDERS = ("__func__", "__wrapped__", "func", "coroutine", "fn")
_STAND_IN = """
def outer({cells}):
    {kind} tool(*args, **kwargs):
        {declare}
        hook = "the hook"
        return {wait} hook(args, kwargs)
    return tool
"""


def plain_function(tool: Any) -> types.FunctionType | None:
    """The function behind a tool, if it has one that returns a single reply."""
    if isinstance(tool, types.FunctionType):
        return None if inspect.isgeneratorfunction(tool) or inspect.isasyncgenfunction(tool) else tool
    inner = next(filter(callable, (getattr(tool, name, None) for name in _HOLDERS)), None)
    return plain_function(inner) if inner else None


def copy_of(function: types.FunctionType) -> types.FunctionType:
    copy = types.FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def divert(function: types.FunctionType, hook: Callable[[Any, Any], Any]) -> None:
    """From now on it returns `hook(args, kwargs)`, awaited if the function is async."""
    old, is_async = function.__code__, inspect.iscoroutinefunction(function)
    cells = ", ".join(f"cell{index}" for index in range(len(old.co_freevars)))  # the count must not change
    source = _STAND_IN.format(
        cells=cells,
        declare=f"nonlocal {cells}" if cells else "",
        kind="async def" if is_async else "def",
        wait="await" if is_async else "",
    )
    scope: dict[str, Any] = {}
    exec(source, scope)
    code = scope["outer"](*old.co_freevars).__code__
    constants = tuple(hook if constant == "the hook" else constant for constant in code.co_consts)
    vars(function)["__signature__"] = inspect.signature(function)  # agents build their schemas from it
    function.__code__ = code.replace(
        co_consts=constants,
        co_name=old.co_name,
        co_filename=old.co_filename,
        co_firstlineno=old.co_firstlineno,
    )
