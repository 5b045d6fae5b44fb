"""Recording a baseline: which trials it takes, and the entries that they make."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from gate.decide.history import is_mixed, steady_change
from gate.decide.ledger import Ledger, Series
from gate.decide.verdict import Grounds, conclude
from gate.model.baseline import Entry
from gate.model.case import Case
from gate.model.record import CaseResult, Record, Tally, Tolerance
from gate.model.text import counted, listed
from gate.model.trial import Request, Side

MIXED_TRIALS = 10
_MOST_OUTPUT_KEPT = 1_000_000
"""Characters in one baseline. Past this, entries keep the digest alone."""


@dataclass(frozen=True)
class RecordingPlan:
    cases: Sequence[Case]
    trials: int

    def wanted(self, series: Series) -> int:
        return max(self.trials, MIXED_TRIALS) if is_mixed(series.answers) else self.trials

    def recordings(self, ledger: Ledger) -> dict[str, Series]:
        return recorded(ledger, {case.id: case.hash for case in self.cases})

    def next_step(self, ledger: Ledger, stopped: str | None = None) -> list[Request] | Record:
        """The trials to run next, or the record, whose verdict is `pass` if a baseline can be written."""
        recordings = self.recordings(ledger)
        needs = [request for series in recordings.values() for request in series.up_to(self.wanted(series))]
        if fault := ledger.lasting_fault:
            gaps = [f"the target cannot answer: {fault.message}"]
        elif needs and not stopped:
            # Round by round, so that a passing mood of the model touches every case alike.
            return sorted(needs, key=lambda request: request.number)
        else:
            gaps = [f"the run stopped: {stopped}"] if needs else []
        results = [self._result(case, recordings[case.id]) for case in self.cases]
        record = conclude(results, Grounds(Tolerance(), gaps=gaps))
        if record.verdict != "pass":
            return record
        shaky = [result.id for result in results if result.critical and result.change != "passing"]
        notes = (
            [f"A critical case that does not always pass will fail the gate: {listed(shaky, 10)}."]
            if shaky
            else []
        )
        return record.model_copy(
            update={"reasons": (f"recorded {counted(len(results), 'case')}",), "notes": tuple(notes)}
        )

    def _result(self, case: Case, series: Series) -> CaseResult:
        done = len(series.answers) >= self.wanted(series)
        telling = "fail" if done else "error"
        return CaseResult(
            id=case.id,
            change=steady_change(series.answers) if done else "errored" if series.last_errors else "untested",
            why=next((trial.reason for trial in series.trials if trial.outcome == telling), ""),
            gap=not done,
            critical=case.risk == "critical",
            now=Tally.of(series.answers),
            errors=len(series.trials) - len(series.answers),
            file=case.file,
            line=case.line,
        )


def recorded(ledger: Ledger, definitions: Mapping[str, str], side: Side = "candidate") -> dict[str, Series]:
    """Each case's recording so far. `definitions` holds each ID with its hash."""
    return {case: ledger.series(case, definition, side, "record") for case, definition in definitions.items()}


def make_entry(series: Series, *, keep_output: bool = True) -> Entry:
    trials = [trial for trial in series.trials if trial.outcome != "error"]
    prices = [trial.usage.usd for trial in trials if trial.usage.usd is not None]
    steady = keep_output and all(series.answers) and len({trial.output_digest for trial in trials}) == 1
    return Entry(
        hash=trials[0].hash,
        trials=tuple("pass" if passed else "fail" for passed in series.answers),
        calls=max(0, *(trial.usage.calls - trial.retries for trial in trials)),
        usd=float(f"{fmean(prices):.2g}") if prices else None,
        output=trials[0].output if steady else None,
        output_digest=trials[0].output_digest if steady else None,
    )


def keep_steady(new: Entry, old: Entry | None, *, output_is_known: bool) -> Entry:
    """Leave as it was whatever has not really moved, so that the baseline's diff shows only news.

    `output_is_known` says that the same target was recorded before. An output that varied then is not
    taken for steady because a few trials happen to agree.
    """
    if old is None or old.hash != new.hash or old.accepted is not None:
        return new
    kept: dict[str, object] = {}
    if sorted(old.trials) == sorted(new.trials):
        kept["trials"] = old.trials
    if old.usd and new.usd and 0.5 <= new.usd / old.usd <= 2:
        kept["usd"] = old.usd
    if new.calls <= old.calls <= 2 * new.calls:
        kept["calls"] = old.calls
    if output_is_known and old.output_digest is None and old.trials == new.trials:
        kept |= {"output": None, "output_digest": None}
    return new.model_copy(update=kept)


def bound_outputs(entries: Mapping[str, Entry]) -> dict[str, Entry]:
    bounded, size = {}, 0
    for case, entry in sorted(entries.items()):
        size += len(entry.output or "")
        bounded[case] = entry if size <= _MOST_OUTPUT_KEPT else entry.model_copy(update={"output": None})
    return bounded
