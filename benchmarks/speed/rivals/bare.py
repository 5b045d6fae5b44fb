"""The least that runs the cases: validate them, ask the model, and count the right answers."""

import asyncio
from pathlib import Path

import yaml
from agent import ask, session
from pydantic import BaseModel


class Case(BaseModel):
    id: str
    input: str
    expect: str


async def main() -> None:
    cases = [Case(**case) for case in yaml.load(Path("cases.yml").read_text(), yaml.CSafeLoader)]
    lanes = asyncio.Semaphore(32)

    async def passes(case: Case) -> bool:
        async with lanes:
            return await ask(case.input) == case.expect

    async with session():
        passed = sum(await asyncio.gather(*map(passes, cases)))
    print(f"{passed:,}/{len(cases):,} cases pass")


asyncio.run(main())
