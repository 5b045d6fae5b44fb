"""Which cases a run takes. The others are listed as untested."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

from gate.decide.control import CANARIES, can_be_canary
from gate.model.exam import Exam, ExamCase
from gate.model.hashing import digest
from gate.model.record import Shard
from gate.model.text import counted


@dataclass(frozen=True)
class Filters:
    """A case must meet every kind of filter that is given, and any one value of each."""

    ids: Collection[str] = ()
    tags: Collection[str] = ()
    layers: Collection[str] = ()
    splits: Collection[str] = ()

    def admits(self, case: ExamCase) -> bool:
        traits = case.traits
        pairs = (
            (self.ids, [case.id]),
            (self.tags, traits.tags),
            (self.layers, [traits.layer]),
            (self.splits, [traits.split]),
        )
        return all(not wanted or any(value in wanted for value in values) for wanted, values in pairs)


def narrow(exam: Exam, chosen: Collection[str]) -> Exam:
    """A removed case costs nothing to judge, so it is never left out."""
    cases = tuple(case for case in exam.cases if case.id in chosen or case.standing == "removed")
    left_out = tuple(case for case in exam.cases if case.id not in chosen and case.standing != "removed")
    return replace(
        exam, cases=cases, left_out=(*exam.left_out, *left_out), spares=_spares(exam.spares, left_out)
    )


def _spares(spares: Sequence[ExamCase], others: Iterable[ExamCase]) -> tuple[ExamCase, ...]:
    return tuple(islice(filter(can_be_canary, chain(spares, others)), CANARIES))


def runnable(exam: Exam) -> list[ExamCase]:
    return [case for case in exam.cases if case.standing != "removed"]


def count_known(cases: Iterable[ExamCase]) -> int:
    """What a tolerance can be a share of. If new cases counted, adding some would raise it."""
    return sum(case.standing != "new" for case in cases)


def cases_for_coverage(exam: Exam) -> int:
    return math.ceil(round(exam.policy.coverage * (len(runnable(exam)) + len(exam.left_out)), 9))


def top_up(exam: Exam, chosen: set[str], salt: object) -> set[str]:
    """Add cases until the policy's coverage is met. The salt makes different changes add different ones."""
    lacking = cases_for_coverage(exam) - len(chosen)
    others = [case.id for case in runnable(exam) if case.id not in chosen] if lacking > 0 else []
    return chosen | set(sorted(others, key=lambda case: digest([salt, case]))[:lacking])


def require_coverage(exam: Exam) -> Exam:
    taken, needed = len(runnable(exam)), cases_for_coverage(exam)
    gap = f"{counted(taken, 'case')} selected, and `policy.coverage` requires {needed:,}"
    return replace(exam, gaps=(*exam.gaps, gap)) if taken < needed else exam


def shard_of(case_id: str, count: int) -> int:
    """From 1. It follows from the ID alone, so adding a case moves no other."""
    return int(digest(case_id), 16) % count + 1


def take_shard(exam: Exam, index: int, count: int, run: str) -> Exam:
    def own(cases: Sequence[ExamCase]) -> tuple[ExamCase, ...]:
        return tuple(case for case in cases if shard_of(case.id, count) == index)

    whole = (*exam.cases, *exam.left_out)
    shard = Shard(
        index=index,
        count=count,
        run=run,
        ids=tuple(case.id for case in whole),
        known=count_known(whole),
        cases={},
    )
    spares = _spares(exam.spares, (case for case in exam.cases if shard_of(case.id, count) != index))
    return replace(exam, cases=own(exam.cases), left_out=own(exam.left_out), spares=spares, shard=shard)
