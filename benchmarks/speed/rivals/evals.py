"""The same in pydantic-evals, at its quickest: YAML's C loader, no progress bar and no table."""

import asyncio
from pathlib import Path

import yaml
from agent import ask, session
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected


async def main() -> None:
    cases = [
        Case(name=case["id"], inputs=case["input"], expected_output=case["expect"])
        for case in yaml.load(Path("cases.yml").read_text(), yaml.CSafeLoader)
    ]
    dataset = Dataset(name="speed", cases=cases, evaluators=[EqualsExpected()])
    async with session():
        report = await dataset.evaluate(ask, max_concurrency=32, progress=False)
    passed = sum(case.assertions["EqualsExpected"].value for case in report.cases)
    print(f"{passed:,}/{len(cases):,} cases pass")


asyncio.run(main())
