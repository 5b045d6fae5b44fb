"""Running a case: one module for each kind of target."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import JsonValue

from gate.model.config import Setup
from gate.model.environment import Environment
from gate.targets.base import Target


def open_target(setup: Setup, environment: Environment) -> Target:
    """Nothing is started until the first call."""
    return _kind(setup)(setup, environment)


def vet_target(setup: Setup, root: Path, folder: Path, inputs: Mapping[str, JsonValue]) -> None:
    """Raise InputError now for what would go wrong with any case. `inputs` are by the case's ID."""
    _kind(setup).vet(setup, root, folder, inputs)


def _kind(setup: Setup) -> type[Target]:
    from gate.targets.python import PythonTarget

    return PythonTarget
