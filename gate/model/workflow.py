"""What a multi-step workflow can tell of its own steps."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, JsonValue

from gate.model.base import Settings

Stage = Literal[
    "extraction", "retrieval", "rule selection", "context assembly", "model", "validation", "action"
]
"""In the order in which they run."""


def _spaced(given: object) -> object:
    return given.replace("_", " ") if isinstance(given, str) else given


class WorkflowReport(Settings):
    """The `workflow` key of a target's result."""

    failed_stage: Annotated[Stage | None, BeforeValidator(_spaced)] = None
    """Where the workflow itself saw something go wrong."""
    extracted: JsonValue = None
    """The facts that it took from its input."""
    context: JsonValue = None
    """The sources and rules that reached the model."""
    rejected: bool | None = None
    """Whether its validator turned the model's proposal down."""
    needs_person: bool = False
