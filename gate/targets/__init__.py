"""Running a case: one module for each kind of target."""

from gate.model.config import Setup
from gate.model.environment import Environment
from gate.targets.base import Target


def open_target(setup: Setup, environment: Environment) -> Target:
    """Nothing is started until the first call."""
    from gate.targets.python import PythonTarget

    return PythonTarget(setup, environment)
