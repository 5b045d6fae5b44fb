"""What every kind of target does."""

from abc import ABC, abstractmethod

from pydantic import JsonValue

from gate.model.answer import Answer
from gate.model.config import Setup
from gate.model.environment import Environment
from gate.model.reading import Reading


class Target(ABC):
    def __init__(self, setup: Setup, environment: Environment) -> None:
        self.setup = setup
        self.environment = environment

    @abstractmethod
    async def call(self, case_input: JsonValue) -> Answer:
        """One attempt, within `setup.timeout`. Raises TrialError if there is no answer.

        A target is given the input alone, never what is expected.
        """

    @abstractmethod
    async def close(self) -> None:
        """End every process and connection, those of cancelled calls too."""

    @property
    def reading(self) -> Reading:
        """The project's files that it has read so far."""
        return Reading(complete=False)

    def missing_variables(self) -> list[str]:
        """The variables that it needs and lacks. A secret that is not set arrives in a workflow as empty."""
        return [
            name for name in self.setup.target.secrets if not self.environment.variables.get(name, "").strip()
        ]
