"""Timing whole processes in turn, and refusing a run that did not do the work."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple
from urllib.request import ProxyHandler, build_opener

from benchmarks.speed.contenders import Contender

_HERE = Path(__file__).parent


class Figures(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


Runs = dict[tuple[str, int], list[Figures]]
"""By the contender's name and its number of cases."""


@contextmanager
def model_server() -> Iterator[str]:
    with subprocess.Popen([sys.executable, _HERE / "model.py"], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout is not None
            yield f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
        finally:
            server.terminate()


def race(contenders: Sequence[Contender], repeats: int) -> Runs:
    """They take turns, so that a busy spell of the machine falls on all alike."""
    runs: Runs = {}
    for _ in range(repeats):
        for contender in contenders:
            runs.setdefault((contender.name, contender.cases), []).append(_measure(contender))
    return runs


def medians(runs: Sequence[Figures]) -> Figures:
    return Figures(*map(median, zip(*runs, strict=True)))


def _measure(contender: Contender) -> Figures:
    with tempfile.NamedTemporaryFile("r") as figures:
        command = [sys.executable, "-S", str(_HERE / "stopwatch.py"), figures.name, *contender.command]
        before = _calls()
        done = subprocess.run(command, cwd=contender.folder, capture_output=True, text=True)
        calls, output = _calls() - before, done.stdout + done.stderr
        passing = f"{contender.cases:,}/{contender.cases:,} cases pass" in output
        if done.returncode or not passing or calls != contender.calls:
            sys.exit(f"{contender.name} went wrong on {contender.cases} cases, in {calls} calls:\n{output}")
        return Figures(*map(float, figures.read().split()))


def _calls() -> int:
    with build_opener(ProxyHandler({})).open(f"{os.environ['MODEL_URL']}/calls", timeout=30) as reply:
        return int(reply.read())
