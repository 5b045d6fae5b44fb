"""How to reach a model: the settings that a `model` target and a judge share."""

from typing import Literal

from pydantic import Field, JsonValue, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator

from gate.model.base import Settings, invalid
from gate.model.variables import Address, VariableName, WithVariables, variables_in

ApiName = Literal["openai", "openai-responses", "anthropic"]
Stop = Literal["normal", "truncated", "refused"]

_NOT_EXTRA = ("model", "messages", "input", "stream")


class Price(Settings):
    """US dollars for a million tokens. Reading and writing the cache cost as `input` unless given."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class ModelConnection(Settings):
    api: ApiName = "openai"
    name: str = Field(min_length=1)
    base_url: Address | None = None
    key_variable: VariableName | None = None
    headers: dict[str, WithVariables] = Field(default_factory=dict)
    max_tokens: PositiveInt | None = None
    temperature: NonNegativeFloat | None = None
    top_p: float | None = Field(default=None, ge=0, le=1)
    extra: dict[str, JsonValue] = Field(default_factory=dict)
    """Merged into the body of each request."""
    price: Price | None = None
    calls_per_minute: PositiveFloat | None = None

    @field_validator("extra")
    @classmethod
    def _leaves_the_request_whole(cls, extra: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for key in _NOT_EXTRA:
            if key in extra:
                raise invalid(f"`{key}` is for the gate to set", "Remove it from `extra`.", key=key)
        return extra

    @property
    def key_variables(self) -> list[str]:
        """Where the key may be. The first that is set counts."""
        if self.key_variable:
            return [self.key_variable]
        anthropic = self.api == "anthropic"
        return ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"] if anthropic else ["OPENAI_API_KEY"]

    @property
    def named_variables(self) -> list[str]:
        """Those that these settings name. They must be set, and are masked."""
        in_text = variables_in(self.base_url, *self.headers.values())
        return [self.key_variable, *in_text] if self.key_variable else in_text
