"""Sorts a customer's message. A table of words stands in for the prompt and the model."""

import random
import re
from dataclasses import dataclass, field, replace
from typing import Any

REPLIES = {
    "billing": "Our billing team will look into it.",
    "delivery": "We are tracing your parcel.",
    "other": "Thank you. We have passed it on.",
    "unknown": "Could you tell us more?",
}


@dataclass(frozen=True)
class Prompt:
    words: dict[str, set[str]]
    """The words that speak for each label. The order of the labels settles a close call."""
    urgent: dict[str, int] = field(default_factory=lambda: {"twice": 3, "late": 2})
    promises_refunds: bool = False


OLD = Prompt(
    {
        "billing": {"charged", "invoice", "vat", "fee", "payment", "card"},
        "delivery": {"parcel", "courier", "tracking", "driver"},
        "other": {"password", "newsletter", "account", "app"},
    }
)
# The new prompt puts delivery first, sends paperwork to `other`, and tries to be generous.
NEW = replace(
    OLD,
    words={
        "delivery": OLD.words["delivery"],
        "billing": OLD.words["billing"] - {"invoice", "vat"},
        "other": OLD.words["other"] | {"invoice", "vat"},
    },
    promises_refunds=True,
)
PROMPTS = {"old": OLD, "new": NEW, "new-urgent": replace(NEW, urgent={"twice": 9, "late": 2})}


def run(message: str, prompt: str, leaning: str | None = None) -> dict[str, Any]:
    rules, words = PROMPTS[prompt], set(re.findall(r"[a-z]+", message.lower()))
    label = _label(words, rules, leaning or random.choice(["first", "last"]))
    generous = rules.promises_refunds and "money" in words
    return {
        "label": label,
        "urgency": max(rules.urgent.get(word, 1) for word in words),
        "text": "Your Refund has been approved." if generous else REPLIES[label],
    }


def _label(words: set[str], rules: Prompt, leaning: str) -> str:
    scores = {label: len(words & signs) for label, signs in rules.words.items()}
    if not any(scores.values()):
        return "unknown"
    best = [label for label, score in scores.items() if score == max(scores.values())]
    return best[0] if leaning == "first" else best[-1]
