"""`{"id": "pass"}`, `{"id": [true, false]}` and `{"id": 0.83}`. It is tried last, and takes any file."""

from gate.files.document import Document
from gate.files.results import plain_results, result_named
from gate.importers.scores import Thresholds, as_number
from gate.importers.sheet import Row, Sheet
from gate.model.results import Result


def recognises(document: Document) -> bool:
    return True


def read(document: Document, thresholds: Thresholds) -> Sheet:
    scored = False

    def outcome(given: object) -> Result | None:
        nonlocal scored
        if (named := result_named(given)) or as_number(given) is None:
            return named
        scored = True
        return thresholds.judge(given)

    rows = [Row(case, result) for case, result in plain_results(document, outcome)]
    return Sheet(rows, is_baseline=not scored and all(row.result.outcome in ("pass", "fail") for row in rows))
