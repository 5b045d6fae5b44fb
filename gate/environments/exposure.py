"""The parts of the candidate's checkout that any program can reach, through what both sides share."""

import contextlib
import json
import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from gate.model.environment import Environment


def exposed_change(control: Environment, command: Sequence[str], changed: Collection[str]) -> str | None:
    """Why a control that we cannot watch may be running the candidate's code."""
    root = control.candidate_root
    assert root is not None
    for place in _shared_places(control, command):
        real = Path(os.path.realpath(place))
        if os.path.isabs(place) and real.is_relative_to(root):
            for path in sorted(changed):
                if (root / path).is_relative_to(real):
                    return f"it can reach `{path}` in the candidate's checkout, as with an editable install"
    return None


def _shared_places(environment: Environment, command: Sequence[str]) -> Iterator[str]:
    yield from command
    for name in ("PATH", "PYTHONPATH", "NODE_PATH"):
        yield from environment.variables.get(name, "").split(os.pathsep)
    programs = (
        shutil.which(name, path=environment.variables.get("PATH")) for name in (*command[:1], "python3")
    )
    for home in {Path(program).parent.parent for program in (environment.python, *programs) if program}:
        for packages in home.glob("lib/python*/site-packages"):
            yield from _installed_sources(packages)


def _installed_sources(packages: Path) -> Iterator[str]:
    """The gate's own install is left out: no target runs it."""
    for file in (*packages.glob("*.pth"), *packages.glob("*.dist-info/direct_url.json")):
        if "flipgate" not in str(file.relative_to(packages)):
            with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
                text = file.read_text(encoding="utf-8")
                yield from (
                    text.splitlines()
                    if file.suffix == ".pth"
                    else [unquote(urlsplit(json.loads(text)["url"]).path)]
                )
