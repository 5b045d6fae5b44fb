"""The `target` section of gate.yml: the system under test."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, model_validator

from gate.model.base import Settings, invalid

Isolation = Literal["fork", "shared"]


def _function_name(name: str) -> str:
    module, _, function = name.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), *function.split("."))):
        fix = "Write `module:function`, such as `agent:run` for run() in agent.py beside gate.yml."
        raise invalid(f"`{name}` does not name a function", fix)
    return name


FunctionName = Annotated[str, AfterValidator(_function_name)]

KINDS = ("python",)


class TargetSettings(Settings):
    python: FunctionName | None = None
    params: dict[str, JsonValue] = Field(default_factory=dict)
    secrets: list[str] = Field(default_factory=list)
    interpreter: str | None = None
    isolation: Isolation = "fork"
    reset: FunctionName | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in KINDS) != 1:
            fix = f"Give exactly one of: {', '.join(KINDS)}. For example, `python: agent:run`."
            raise invalid("the target must be of one kind", fix)
        return self


def override(target: dict[str, JsonValue], variant: dict[str, JsonValue]) -> dict[str, JsonValue]:
    """Apply a variant. Mappings merge key by key, and a variant of another kind replaces the kind."""
    if any(kind in variant for kind in KINDS):
        target = {key: value for key, value in target.items() if key not in KINDS or key in variant}
    return _merged(target, variant)


def _merged(old: dict[str, JsonValue], new: dict[str, JsonValue]) -> dict[str, JsonValue]:
    merged = dict(old)
    for key, value in new.items():
        before = old.get(key)
        merged[key] = (
            _merged(before, value) if isinstance(before, dict) and isinstance(value, dict) else value
        )
    return merged
