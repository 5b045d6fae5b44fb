"""What each model API must say about itself. An adapter only translates: it makes no call."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gate.model.answer import Usage
from gate.model.provider import ModelConnection, Stop
from gate.providers.data import Json
from gate.providers.messages import ToolRequest


class Tool(NamedTuple):
    name: str
    description: str | None
    parameters: Json
    strict: bool | None = None


class ToolResult(NamedTuple):
    request: ToolRequest
    text: str
    failed: bool = False


class Question(NamedTuple):
    system: str | None
    messages: Sequence[Json]
    tools: Sequence[Tool] = ()
    schema: Json | None = None


@dataclass(frozen=True)
class Reply:
    text: str
    stop: Stop = "normal"
    stop_detail: str = ""
    """The vendor's own word for it."""
    messages: Sequence[Json] = ()
    """What to send back, unchanged, to go on with the conversation."""
    requests: Sequence[ToolRequest] = ()
    paused: bool = False
    """The model has more to say, once it is sent these messages."""
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0


class UnreadableError(Exception):
    """The body is not a finished reply of this API."""


class Api(ABC):
    base_url: str
    base_url_variable: str
    path: str

    @abstractmethod
    def headers(self, connection: ModelConnection, key_variable: str, key: str) -> dict[str, str]:
        """`key` may be empty."""

    @abstractmethod
    def body(self, connection: ModelConnection, base_url: str, question: Question) -> Json:
        """Without the sampling settings, which all the APIs spell alike."""

    @abstractmethod
    def read(self, body: Any) -> Reply:
        """Raises UnreadableError."""

    @abstractmethod
    def result_messages(self, results: Sequence[ToolResult]) -> list[Json]: ...
