"""Reading the gate's own formats. Each carries a version, and a newer one is refused."""

from gate.files.document import Document
from gate.files.results import plain_results
from gate.model.baseline import BASELINE_VERSION, Baseline, Entry
from gate.model.record import RECORD_VERSION, Record


def has_version(document: Document) -> bool:
    """Whether it is a file of the gate's own. In a plain one, a case may be named `version`."""
    return isinstance(document.value, dict) and type(document.value.get("version")) is int


def require_known_version(document: Document, newest: int, kind: str) -> None:
    version = document.value["version"]
    if not 1 <= version <= newest:
        problem = f"this {kind} has format version {version}, and this Flipgate reads up to version {newest}"
        raise document.error(("version",), problem, "Upgrade Flipgate.")


def baseline_from(document: Document) -> Baseline:
    if not has_version(document):
        return _from_plain(document)
    require_known_version(document, BASELINE_VERSION, "baseline")
    cases = document.value.get("cases")
    if isinstance(cases, dict):
        cases = {case: entry for case, entry in cases.items() if case}
    baseline = document.validate(Baseline, {**document.value, "cases": cases})
    for case, entry in baseline.cases.items():
        if bool(entry.trials) == bool(entry.accepted):
            problem = "an entry must have either `trials` or a reason in `accepted`"
            raise document.error(("cases", case), problem, "Restore it from git, or run `gate record`.")
    return baseline


def _from_plain(document: Document) -> Baseline:
    trials: dict[str, list[str]] = {}
    for case, result in plain_results(document):
        if result.outcome not in ("pass", "fail"):
            problem = f"a baseline cannot hold the outcome `{result.outcome}`"
            raise document.error((case,), problem, "Run the case again, or remove it from the file.")
        trials.setdefault(case, []).append(result.outcome)
    return Baseline(cases={case: Entry.model_validate({"trials": each}) for case, each in trials.items()})


def record_from(document: Document) -> Record:
    require_known_version(document, RECORD_VERSION, "record")
    return document.validate(Record, document.value)
