"""Finding what `module:function` names."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any


class MissingError(Exception):
    """gate.yml names a module or a function that does not exist."""


def find(name: str) -> Any:
    module_name, _, path = name.partition(":")
    try:
        found: Any = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if f"{module_name}.".startswith(f"{error.name}."):
            raise MissingError(f"there is no module `{module_name}`") from None
        raise
    for attribute in path.split("."):
        found = getattr(found, attribute, None)
    if found is None:
        raise _no_function(name)
    return found


def load(name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = find(name)
    if not callable(function):
        raise _no_function(name)
    return function


def _no_function(name: str) -> MissingError:
    module_name, _, path = name.partition(":")
    return MissingError(f"the module `{module_name}` has no function `{path}`")
