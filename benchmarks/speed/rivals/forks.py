"""The least that gives each case a fork: no validation, no time-out, and an exit code for an answer."""

import asyncio
import gc
import os
from pathlib import Path

import yaml
from agent import ask

cases = yaml.load(Path("cases.yml").read_text(), yaml.CSafeLoader)
gc.freeze()
codes = []
for started, case in enumerate(cases):
    if started >= 32:
        codes.append(os.wait()[1])
    if os.fork() == 0:
        os._exit(asyncio.new_event_loop().run_until_complete(ask(case["input"])) != case["expect"])
codes += [os.wait()[1] for _ in cases[len(codes) :]]
print(f"{codes.count(0):,}/{len(cases):,} cases pass")
