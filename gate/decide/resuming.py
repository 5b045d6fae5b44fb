"""Which of an unfinished run's trials stand when it goes on."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from gate.decide.ledger import ERRORS_TO_GIVE_UP
from gate.model.trial import SeriesKey, Trial


def still_standing(saved: Callable[[], Iterable[Trial]]) -> Iterator[Trial]:
    """The world's faults are left behind. An error that the change may have caused is evidence."""
    errors: defaultdict[SeriesKey, list[Trial]] = defaultdict(list)
    control: defaultdict[str, set[str]] = defaultdict(set)
    for trial in saved():
        if trial.side == "control":
            control[trial.case].add(trial.outcome)
        elif trial.error and trial.error.blameable and not trial.error.lasting:
            errors[trial.series].append(trial)
    kept = {
        (series, trial.index)
        for series, each in errors.items()
        for trial in _evidence(each, control[series[0]])
    }
    for trial in saved():
        fault = trial.error
        if not fault or fault.kind in ("unusable", "unrecorded") or (trial.series, trial.index) in kept:
            yield trial


def _evidence(errors: list[Trial], control_outcomes: set[str]) -> list[Trial]:
    """Never so many that the case is not tried again: an outage may have ended since."""
    being_confirmed = "pass" in control_outcomes and "error" not in control_outcomes
    most = max(ERRORS_TO_GIVE_UP - 1, len(errors) - 1 if being_confirmed else 0)
    return sorted(errors, key=lambda trial: not (trial.error and trial.error.is_crash))[:most]
