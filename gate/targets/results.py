"""From what a target returned to an answer."""

from pydantic import JsonValue, ValidationError

from gate.errors import nearest
from gate.model.answer import Answer
from gate.model.trial import Fault, TrialError

_KEYS = ("output", "tool_calls", "messages", "usage", "state", "effects", "sources", "rules")


def read_answer(result: JsonValue, latency_ms: float) -> Answer:
    if result is None:
        # A forgotten `return` must not satisfy a check on what the output lacks.
        raise _unreadable("it returned nothing")
    if not isinstance(result, dict) or "output" not in result:
        result = {"output": result}
    for key in result.keys() - _KEYS:
        if meant := nearest(key, set(_KEYS) - result.keys(), cutoff=0.85):
            raise _unreadable(f"it returned the key `{key}`; did you mean `{meant}`?")
    given = {key: result[key] for key in _KEYS if result.get(key) is not None}
    try:
        return Answer.model_validate({"output": None, **given, "latency_ms": latency_ms})
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"][:3]))
        raise _unreadable(f"its `{place}` cannot be read: {first['msg'].lower()}") from None


def _unreadable(message: str) -> TrialError:
    return TrialError(Fault(kind="crash", message=message))
