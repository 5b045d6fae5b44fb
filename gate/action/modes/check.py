"""Mode `check`: run the cases, and judge them against the base."""

from pathlib import Path

from gate.action.approval import judge
from gate.action.checkout import find_sides, open_checkout
from gate.action.job import Job, Outcome
from gate.action.plan import Plan
from gate.model.record import Record
from gate.model.sharding import read_shard
from gate.pipeline.check import check
from gate.pipeline.check_options import CheckOptions


def run(job: Job) -> Outcome:
    return judge(job, _check)


def _check(job: Job, plan: Plan) -> Record:
    inputs = job.inputs
    sides = find_sides(open_checkout(job, plan), plan)
    options = CheckOptions(
        config=Path(inputs.config),
        base=sides.base,
        base_name=plan.base_branch,
        variant=inputs.variant or None,
        tolerance=inputs.allowed,
        changed=inputs.changed.lower() == "true",
        shard=read_shard(inputs.shard),
    )
    record = check(options, job.surroundings)
    return record.model_copy(update={"notes": (*sides.notes, *record.notes)})
