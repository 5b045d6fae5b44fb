"""A record's rates and cost, as sentences."""

import math
from collections.abc import Iterator

from gate.model.record import Rate, Rates, Record, WorkflowTotals
from gate.model.text import counted, dollars


def figures(record: Record) -> Iterator[str]:
    if rates := record.rates:
        yield from _rates(rates)
    if rates := record.enriched_rates:
        scores = f"{_rate(rates.before)} before, {_rate(rates.now)} now"
        yield f"Enriched set of {counted(rates.cases, 'case')}, scored apart: {scores}."
    if totals := record.workflow:
        yield from _workflow(totals)
    if attempts := record.attempts:
        yield (
            f"First attempt: {attempts.passed_at_first:,} of {attempts.cases:,} passed. "
            f"After retries: {attempts.passed_at_first + attempts.passed_after_retries:,}."
        )
    if record.cost:
        yield f"Cost: {cost(record)}."
    if record.base:
        yield f"Compared with {record.base}." + (f" Target `{record.target[:8]}`." if record.target else "")


def _rates(rates: Rates) -> Iterator[str]:
    yield f"Pass rate: {_rate(rates.before)} before, {_rate(rates.now)} now, with 95% intervals."
    if rates.noise is not None:
        points = counted(math.floor(100 * rates.noise + 1e-9), "point")
        runs = ", ".join(map(percent, rates.before.runs[:10]))
        yield f"By rate: {rates.by_rate}. The noise between baseline runs ({runs}) is {points}."
    for side, rate in (("Before", rates.before), ("Now", rates.now)):
        if rate.pass_k[-1] < rate.pass_k[0]:
            chances = ", ".join(f"pass^{k} {chance:.3f}" for k, chance in enumerate(rate.pass_k, start=1))
            yield f"{side}, {chances}."


def _workflow(totals: WorkflowTotals) -> Iterator[str]:
    yield (
        f"Failures: {totals.escaped:,} escaped, {totals.caught:,} caught by a validator. "
        f"Bad proposals injected and rightly rejected: {totals.rightly_rejected:,}."
    )
    each = "" if totals.usd_per_accepted is None else f", at {dollars(totals.usd_per_accepted)} each"
    people = counted(totals.need_a_person, "needs", "need")
    yield f"Tasks: {totals.accepted:,} accepted{each}; {people} a person."


def _rate(rate: Rate) -> str:
    return f"{percent(rate.rate)} ({percent(rate.low)} to {math.ceil(100 * rate.high - 1e-9)}%)"


def cost(record: Record) -> str:
    spent = record.cost
    assert spent is not None
    parts = [counted(record.calls, "call")]
    if spent.input_tokens or spent.output_tokens:
        parts.append(f"{spent.input_tokens or 0:,} tokens in and {spent.output_tokens or 0:,} out")
    if spent.usd is not None:
        parts.append(f"{'at least ' if spent.unpriced_trials else ''}{dollars(spent.usd)}")
    elif spent.unpriced_trials:
        parts.append("price unknown")
    return ", ".join([*parts, f"{spent.seconds:,.1f} s"])


def percent(rate: float) -> str:
    """Rounded down, so that 100% means all."""
    return f"{math.floor(100 * rate + 1e-9)}%"
