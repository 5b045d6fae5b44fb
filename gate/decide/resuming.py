"""Which of an unfinished run's trials stand when it goes on."""

from collections.abc import Iterable, Iterator

from gate.model.trial import Trial


def still_standing(trials: Iterable[Trial], *, ended: bool) -> Iterator[Trial]:
    """The world's faults are left behind. One that the change may have caused is evidence.

    A run that `ended` gave up on some cases. Only their first errors stay, so that they are tried again.
    """
    seen = set()
    for trial in trials:
        fault, series = trial.error, (trial.case, trial.hash, trial.side, trial.phase)
        if not fault or fault.kind in ("unusable", "unrecorded"):
            yield trial
        elif fault.blameable and not fault.lasting and not (ended and series in seen):
            seen.add(series)
            yield trial
