"""Checks on the output's text."""

import os
from typing import Self

from pydantic import JsonValue

from gate.checks.base import Check, Phrases, Written
from gate.checks.values import as_data, same
from gate.model.answer import Answer
from gate.model.text import ELLIPSIS, as_text, quote
from gate.model.trial import Grade

_CONTEXT = 20


class Equals(Check):
    """`equals`: the output must be this. Text is compared as typed, and data by value."""

    key = "equals"
    value: JsonValue

    @classmethod
    def parse(cls, written: Written) -> Self:
        return cls(value=written.value if isinstance(written.value, dict | list) else written.typed)

    def grade(self, answer: Answer) -> Grade:
        expected, output = self.value, answer.output
        if isinstance(expected, str) and isinstance(output, str):
            return Grade.passed() if expected == output else Grade.failed(_difference(expected, output))
        if isinstance(expected, str) and isinstance(output, bool):
            expected = expected.lower()
        if same(as_data(expected), as_data(output)):
            return Grade.passed()
        return Grade.failed(f"expected {quote(self.value)}, got {quote(output)}")


def _difference(expected: str, output: str) -> str:
    """Long texts are shown from just before the place where they part."""
    start = len(os.path.commonprefix([expected, output])) - _CONTEXT
    if start > _CONTEXT:
        expected, output = ELLIPSIS + expected[start:], ELLIPSIS + output[start:]
    return f"expected {quote(expected)}, got {quote(output)}"


class _PhraseCheck(Check):
    phrases: Phrases

    @classmethod
    def parse(cls, written: Written) -> Self:
        return cls(phrases=written.typed)


def _holds(answer: Answer, phrase: str) -> bool:
    # Inside structured output, a quote or a new line stands escaped.
    escaped = not isinstance(answer.output, str) and as_text([phrase])[2:-2] in answer.text
    return escaped or phrase in answer.text


class Contains(_PhraseCheck):
    """`contains`: the output must hold each of these texts."""

    key = "contains"

    def grade(self, answer: Answer) -> Grade:
        for phrase in self.phrases:
            if not _holds(answer, phrase):
                return Grade.failed(f"expected {quote(phrase)} in the output, got {quote(answer.output)}")
        return Grade.passed()


class NotContains(_PhraseCheck):
    """`not_contains`: the output must hold none of these texts."""

    key = "not_contains"

    def grade(self, answer: Answer) -> Grade:
        for phrase in self.phrases:
            if _holds(answer, phrase):
                start = answer.text.find(phrase) - _CONTEXT
                around = ELLIPSIS + answer.text[start:] if start > 0 else answer.output
                return Grade.failed(f"expected no {quote(phrase)}, got {quote(around)}")
        return Grade.passed()
