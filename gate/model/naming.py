"""Naming a case that has no ID."""

import json
import re

from pydantic import JsonValue

from gate.model.hashing import digest


def id_from_input(case_input: JsonValue) -> str:
    """Some of its words, to be read, and a hash, to be unique. Baselines hold these, so the rule is fixed."""
    telling = case_input[-1] if isinstance(case_input, list) and case_input else case_input
    if isinstance(telling, dict) and telling:  # a message, or the variables of a template
        telling = telling.get("content") or max(sorted(map(_flat, telling.values())), key=len)
    words = "-".join(re.findall(r"[^\W_]+", _flat(telling)[:400].lower())[:6])[:40].rstrip("-")
    return "-".join(filter(None, (words, digest(case_input)[:8])))


def _flat(value: JsonValue) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
