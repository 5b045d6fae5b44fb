"""Two variants, both run live: the other one's first trials stand where the baseline would."""

from dataclasses import replace

from gate.decide.entries import make_entry
from gate.decide.ledger import Ledger
from gate.decide.recording import recorded
from gate.decide.step import next_step
from gate.model.exam import Exam
from gate.model.record import Record
from gate.model.text import counted
from gate.model.trial import Request


def next_step_against(exam: Exam, ledger: Ledger, stopped: str | None = None) -> list[Request] | Record:
    recordings = recorded(ledger, {case.id: case.hash for case in exam.cases}, "control")
    if fault := ledger.control_fault:
        stopped = stopped or f"the other variant cannot answer: {fault.message}"
    needs = [request for case in exam.cases for request in recordings[case.id].up_to(exam.screens_of(case))]
    if needs and not stopped:
        return needs
    cases = tuple(
        replace(case, history=tuple(series.answers), entry=make_entry(series)) if series.answers else case
        for case, series in zip(exam.cases, recordings.values(), strict=True)
    )
    unanswered = sum(not case.history for case in cases)
    gaps = (f"the other variant has no answer for {counted(unanswered, 'case')}",) if unanswered else ()
    return next_step(replace(exam, cases=cases, gaps=(*exam.gaps, *gaps)), ledger, stopped)
