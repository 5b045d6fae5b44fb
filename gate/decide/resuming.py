"""Which of an unfinished run's trials stand when it goes on."""

from collections.abc import Callable, Iterable, Iterator

from gate.model.trial import Trial


def still_standing(saved: Callable[[], Iterable[Trial]]) -> Iterator[Trial]:
    """The world's faults are left behind. One that the change may have caused is evidence, and stays.

    A case's last such error goes too, so that it is tried again: an outage may have ended since. Where the
    control erred as well, all but its first go.
    """
    outages: set[str] = set()
    first: dict[tuple[str, ...], int] = {}
    last: dict[tuple[str, ...], int] = {}
    for trial in saved():
        if trial.side == "control" and trial.error:
            outages.add(trial.case)
        if _may_be_the_changes(trial):
            first.setdefault(_series(trial), trial.index)
        if _may_be_the_changes(trial) or not trial.error:
            last[_series(trial)] = max(trial.index, last.get(_series(trial), 0))
    for trial in saved():
        series = _series(trial)
        if _may_be_the_changes(trial):
            if trial.index == first[series] or (trial.case not in outages and trial.index != last[series]):
                yield trial
        elif not trial.error or trial.error.kind in ("unusable", "unrecorded"):
            yield trial


def _may_be_the_changes(trial: Trial) -> bool:
    fault = trial.error
    return trial.side == "candidate" and fault is not None and fault.blameable and not fault.lasting


def _series(trial: Trial) -> tuple[str, ...]:
    return trial.case, trial.hash, trial.side, trial.phase
