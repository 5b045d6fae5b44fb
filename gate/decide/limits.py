"""Limits on the cost and latency of the suite as a whole."""

import math

from gate.decide.ledger import Ledger
from gate.model.exam import Exam
from gate.model.text import counted, dollars


def check_limits(exam: Exam, ledger: Ledger) -> tuple[list[str], list[str]]:
    """The limits that are broken, and those that cannot be judged. Each case counts once."""
    limits = exam.policy.limits
    if limits.cost_usd is None and limits.latency_p95_ms is None:
        return [], []
    answered = (trial for trial in ledger.trials if trial.phase == "screen" and trial.outcome != "error")
    trials = list({trial.case: trial for trial in answered}.values())
    broken, unknown = [], []
    if limits.cost_usd is not None:
        usd = round(math.fsum(trial.usage.usd or 0.0 for trial in trials), 9)
        unpriced = sum(trial.usage.usd is None for trial in trials)
        if usd > limits.cost_usd:
            broken.append(f"the suite cost {dollars(usd)}, over its limit of {dollars(limits.cost_usd)}")
        elif unpriced:
            unknown.append(
                f"the suite has a cost limit, but the cost of {counted(unpriced, 'case')} is unknown"
            )
    latencies = sorted(trial.latency_ms for trial in trials if trial.latency_ms is not None)
    if limits.latency_p95_ms is not None and latencies:
        p95 = latencies[math.ceil(0.95 * len(latencies)) - 1]
        if p95 > limits.latency_p95_ms:
            broken.append(f"p95 latency is {p95:,.0f} ms, over its limit of {limits.latency_p95_ms:,g} ms")
    return broken, unknown
