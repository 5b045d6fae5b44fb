"""The gate's own baselines and records, as result files."""

from gate.files.document import Document
from gate.files.own import baseline_from, record_from
from gate.model.results import Result, Run


def own_runs(document: Document) -> list[Run]:
    results: dict[str, list[Result]] = {}
    if "verdict" in document.value:
        # Trials that confirmed a suspect ran because it failed, so they are no fair sample.
        for trial in sorted(record_from(document).trials, key=lambda each: each.index):
            if trial.side == "candidate" and trial.phase in ("record", "screen"):
                results.setdefault(trial.case, []).append(Result(trial.outcome, trial.reason))
    else:
        for case, entry in baseline_from(document).cases.items():
            results[case] = [Result(outcome) for outcome in entry.trials]
    count = max(map(len, results.values()), default=0)
    return [
        {case: each[run] for case, each in sorted(results.items()) if run < len(each)} for run in range(count)
    ]
