"""Plain result files, which serve both as baselines and as input to `compare`."""

from gate.files.document import Document
from gate.model.case import is_valid_id
from gate.model.results import Result, Run, RunOutcome
from gate.model.text import quote

_SPELLINGS: dict[RunOutcome, tuple[str, ...]] = {
    "pass": ("pass", "passed", "true"),
    "fail": ("fail", "failed", "false"),
    "error": ("error", "errored"),
    "skip": ("skip", "skipped"),
}
_RESULTS = {word: Result(outcome) for outcome, words in _SPELLINGS.items() for word in words}
_SHAPE = 'Write {"case id": "pass" or "fail"}, or a list of these for repeated trials.'


def plain_runs(document: Document) -> list[Run]:
    """`{"id": "pass"}` is one run. In `{"id": [true, false]}` the nth values make up run n."""
    if not isinstance(document.value, dict):
        raise document.error((), "it is not a mapping from case IDs to outcomes", _SHAPE)
    runs: list[Run] = []
    for case, given in document.value.items():
        if not is_valid_id(case):
            raise document.error(
                (case,), f"{quote(case)} cannot be a case's ID", "Give the case a name.", about="an ID"
            )
        for number, outcome in enumerate(given if isinstance(given, list) and given else [given]):
            result = _RESULTS.get(str(outcome).strip().lower())
            if result is None:
                raise document.error(
                    (case,), f"{quote(outcome)} is not an outcome", _SHAPE, about=f"case `{case}`"
                )
            if number == len(runs):
                runs.append({})
            runs[number][case] = result
    return runs
