"""What tokens cost: the price in gate.yml, or else the list that comes with genai-prices."""

import asyncio
import importlib
import warnings
from functools import lru_cache

from gate.model.answer import Usage
from gate.model.provider import Price
from gate.providers.data import given
from gate.providers.usage import Tokens


class Pricer:
    def __init__(self, price: Price | None, url: str | None = None) -> None:
        """`url` tells apart the hosts that sell one model at different prices."""
        self._price = price
        self._url = url
        self._loading: asyncio.Future[object] | None = None

    def prepare(self) -> None:
        """Load the list, if it will be needed, while the first calls are in flight."""
        if self._price is None:
            self._load()

    def _load(self) -> "asyncio.Future[object]":
        # In a thread, or the import would count towards the latency of every call in flight.
        self._loading = self._loading or asyncio.ensure_future(asyncio.to_thread(_load_list))
        return self._loading

    async def usage(
        self, tokens: Tokens, model: str | None, *, asked_for: str | None = None, usd: float | None = None
    ) -> Usage:
        """`asked_for` stands in when the list lacks the name that the server gave. A known `usd` stands."""
        if usd is None:
            usd = await self._usd(tokens, [name for name in (model, asked_for) if name])
        return Usage(
            input_tokens=tokens.input,
            cached_tokens=tokens.cached,
            output_tokens=tokens.output,
            model=model or asked_for,
            usd=usd,
        )

    async def _usd(self, tokens: Tokens, names: list[str]) -> float | None:
        if tokens.input is None or tokens.output is None:
            return None
        if self._price:
            return _at_price(tokens, self._price)
        if not names:
            return None
        await asyncio.shield(self._load())
        for name in names:
            if seller := _seller(name, self._url):
                return _at_list_price(tokens, name, seller)
        return None


def _at_price(tokens: Tokens, price: Price) -> float:
    cached, written = tokens.cached or 0, tokens.written or 0
    amounts = (
        ((tokens.input or 0) - cached - written, price.input),
        (cached, price.input if price.cached is None else price.cached),
        (written, price.input if price.cache_write is None else price.cache_write),
        (tokens.output or 0, price.output),
    )
    return sum(count * rate for count, rate in amounts) / 1e6


def _load_list() -> object:
    return importlib.import_module("genai_prices.data_snapshot").get_snapshot()


@lru_cache(maxsize=256)
def _seller(model: str, url: str | None) -> str | None:
    """The host at this address if it is known, and else the model's own vendor."""
    from genai_prices.data_snapshot import get_snapshot

    for address in dict.fromkeys((url, None)):
        try:
            return get_snapshot().find_provider_model(model.lower(), None, None, address)[0].id
        except LookupError:
            continue
    return None


def _at_list_price(tokens: Tokens, model: str, seller: str) -> float | None:
    import genai_prices

    counts = given(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cached or None,
        cache_write_tokens=tokens.written or None,
    )
    try:
        with warnings.catch_warnings(action="ignore"):
            usd = genai_prices.calc_price(genai_prices.Usage(**counts), model, provider_id=seller).total_price
    except (LookupError, ValueError):
        return None
    # An entry with no rates comes to zero, which must not pass a cost limit.
    return float(usd) or None
