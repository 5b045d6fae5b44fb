"""The workflows that `gate init` writes, and the starter files that they are made from."""

import json
import re
from importlib import resources
from pathlib import Path

from gate.git.repository import Repository

_STEP = "      - uses: flipgate/flipgate@v0\n"
_MODE = "          mode: record\n"
_REF = "-${{ github.ref }}"


def starter(name: str) -> str:
    return (resources.files("gate.pipeline") / "starter" / name).read_text(encoding="utf-8")


def workflows_for(config: Path) -> dict[Path, str]:
    repository = Repository.around(next(folder for folder in config.parents if folder.is_dir()))
    outside_git = Path.cwd() if config.is_relative_to(Path.cwd()) else config.parent
    root = repository.root if repository else outside_git
    branch = ((repository and repository.default_branch()) or "main").removeprefix("origin/")
    check = starter("check_workflow.yml")
    record = starter("record_workflow.yml").replace("[main]", f"[{_scalar(branch)}]")
    path, suffix = config.relative_to(root).as_posix(), ""
    if path != "gate.yml":
        # A repository may have several suites, and each needs its own files, job and concurrency group.
        suffix = "-" + re.sub(r"[^a-z0-9]+", "-", path.removesuffix("/gate.yml").lower()).strip("-")
        named = f"          config: {_scalar(path)}\n"
        check = check.replace(_STEP, f"{_STEP}        with:\n{named}").replace(_REF, suffix + _REF)
        check = check.replace("\n  gate:", f"\n  gate{suffix}:")
        record = record.replace(_MODE, _MODE + named).replace(_REF, suffix + _REF)
    folder = root / ".github/workflows"
    return {folder / f"flipgate{suffix}.yml": check, folder / f"flipgate{suffix}-baseline.yml": record}


def _scalar(text: str) -> str:
    return text if re.fullmatch(r"[A-Za-z][\w./-]*", text) else json.dumps(text)
