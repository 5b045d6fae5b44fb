"""What every kind of target does."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path

from pydantic import JsonValue

from gate.model.answer import Answer
from gate.model.config import Setup
from gate.model.environment import Environment
from gate.model.reading import Reading
from gate.model.replay import Tape
from gate.model.variables import unset


class Target(ABC):
    def __init__(self, setup: Setup, environment: Environment) -> None:
        self.setup = setup
        self.environment = environment

    @classmethod  # noqa: B027 - most kinds learn of a mistake only by running
    def vet(cls, setup: Setup, root: Path, folder: Path, inputs: Mapping[str, JsonValue]) -> None:
        """Raise InputError if a request cannot be made from one of these inputs."""

    @abstractmethod
    async def call(self, case_input: JsonValue) -> Answer:
        """One attempt, within `setup.timeout`. Raises TrialError if there is no answer.

        A target is given the input alone, never what is expected.
        """

    async def play(self, case_input: JsonValue, tape: Tape) -> Answer:
        """As `call`, with its tools recorded on the tape, or answered from it."""
        raise NotImplementedError

    @abstractmethod
    async def close(self) -> None:
        """End every process and connection, those of cancelled calls too."""

    @property
    def reading(self) -> Reading:
        """The project's files that it has read so far."""
        return Reading(complete=False)

    def missing_variables(self) -> list[str]:
        """The variables that it needs and lacks."""
        return unset(self.setup.target.secrets, self.environment.variables)
