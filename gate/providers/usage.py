"""Token counts, in whichever vendor's words they come."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from gate.model.answer import Usage, total_usage
from gate.model.provider import Price
from gate.providers.data import Json, dig

# Ours and the Responses API's, Chat's, Anthropic's, then those of Gemini, Pydantic AI and LangChain.
_INPUT = ("prompt_tokens", "input_tokens", "prompt_token_count")
_OUTPUT = ("output_tokens", "completion_tokens", "candidates_token_count")
_CACHED = (
    "cached_tokens",
    "input_tokens_details.cached_tokens",
    "prompt_tokens_details.cached_tokens",
    "cache_read_input_tokens",
    "cached_content_token_count",
    "cache_read_tokens",
    "input_token_details.cache_read",
)
_WRITTEN = (
    "input_tokens_details.cache_write_tokens",
    "prompt_tokens_details.cache_write_tokens",
    "cache_creation_input_tokens",
    "cache_write_tokens",
    "input_token_details.cache_creation",
)
_LEFT_OUT_BY_ANTHROPIC = ("cache_read_input_tokens", "cache_creation_input_tokens")


class UsageError(ValueError):
    """The message says which count is wrong."""


class Tokens(NamedTuple):
    input: int | None = None
    """All of them, with those read from the cache and those written to it."""
    output: int | None = None
    cached: int | None = None
    written: int | None = None

    def cost_at(self, price: Price) -> float:
        cached, written = self.cached or 0, self.written or 0
        amounts = (
            ((self.input or 0) - cached - written, price.input),
            (cached, price.input if price.cached is None else price.cached),
            (written, price.input if price.cache_write is None else price.cache_write),
            (self.output or 0, price.output),
        )
        return sum(count * rate for count, rate in amounts) / 1e6


def read_tokens(usage: Json) -> Tokens:
    total, output = _count(usage, *_INPUT), _count(usage, *_OUTPUT)
    if total is not None and "prompt_tokens" not in usage:
        total += sum(_count(usage, name) or 0 for name in _LEFT_OUT_BY_ANTHROPIC)
    if output is not None:
        output += _count(usage, "thoughts_token_count") or 0  # Gemini counts them apart
    tokens = Tokens(total, output, _count(usage, *_CACHED), _count(usage, *_WRITTEN))
    if total is not None and (tokens.cached or 0) + (tokens.written or 0) > total:
        raise UsageError("the input tokens must include the cached ones")
    return tokens


def _count(usage: Json, *paths: str) -> int | None:
    for path in paths:
        count: Any = dig(usage, *path.split(".")) if "." in path else usage.get(path)
        if count is None:
            continue
        if type(count) not in (int, float) or not 0 <= count < 2**53 or count % 1:
            raise UsageError(f"`{path}` must be a whole number, and not negative")
        return int(count)
    return None


def usage_of_all(answered: Sequence[Usage]) -> Usage:
    """If the cost of one reply is unknown, so is the sum."""
    total = total_usage(answered)
    return total.model_copy(update={"usd": None}) if any(each.usd is None for each in answered) else total
