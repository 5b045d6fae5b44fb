"""The action's image, where each side has a user, a copy of its checkout and dependencies of its own.

The user's code cannot reach the workspace at all. So it can plant nothing there for the gate or a later
step to run, and the runner's files keep their owners and modes even if the container is killed.
"""

import asyncio
import os
import pwd
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from gate.environments.confine import User, closed, copy_checkout, end_processes, hand_over
from gate.environments.dependencies import install_steps
from gate.environments.host import Host, named_interpreter, user_variables
from gate.environments.install import cannot_prepare, install
from gate.environments.once import Once
from gate.model.config import Setup
from gate.model.environment import Environment
from gate.model.reading import COPY_OF

_ACCOUNTS = ("flipgate-candidate", "flipgate-control")


def image_users() -> tuple[User, User] | None:
    """The candidate's and the control's, which the Dockerfile adds. None outside the image."""
    try:
        candidate, control = map(pwd.getpwnam, _ACCOUNTS)
    except KeyError:
        return None
    return (candidate.pw_uid, candidate.pw_gid), (control.pw_uid, control.pw_gid)


class ImageHost(Host):
    installs_dependencies = True

    def __init__(
        self, users: tuple[User, User], private: Sequence[Path], command: str | None, cleanup: ExitStack
    ) -> None:
        """`private` names what to close, and `command` is the `setup` input."""
        self._users = users
        self._private = private
        self._command = command
        self._cleanup = cleanup
        self._sides: Once[Environment] = Once()

    async def prepare(
        self, setup: Setup, root: Path, folder: Path, candidate_root: Path | None = None
    ) -> Environment:
        side = await self._sides.get(folder, lambda: self._install(setup, root, folder, candidate_root))
        named = named_interpreter(setup, side.folder, side.variables["PATH"])
        return replace(side, python=named or side.python)

    async def _install(
        self, setup: Setup, root: Path, folder: Path, candidate_root: Path | None
    ) -> Environment:
        user = self._users[candidate_root is not None]
        try:
            place = self._make_place(user)
            copy = Path(f"{place}{COPY_OF}{root}")
            await copy_checkout(root, copy)
            await asyncio.to_thread(hand_over, place, user)
        except OSError as error:
            raise cannot_prepare(f"the sandbox cannot be set up: {error}") from None
        variables = _variables(place, {str(candidate_root or root): str(copy)})
        python = f"{place}/venv/bin/python"
        side = Environment(copy, copy / folder.relative_to(root), python, variables, user, candidate_root)
        await install(install_steps(root, folder, self._command), side, setup)
        return side

    def _make_place(self, user: User) -> Path:
        """A folder for one side, which the other cannot enter. The cleanup runs from last to first."""
        for path in self._private:
            self._cleanup.enter_context(closed(path))
        place = Path(tempfile.mkdtemp(prefix="flipgate-")).resolve()
        self._cleanup.callback(shutil.rmtree, place, ignore_errors=True)
        self._cleanup.callback(end_processes, user)
        for name in ("home", "tmp"):
            (place / name).mkdir()
        return place


def _variables(place: Path, moved: Mapping[str, str]) -> dict[str, str]:
    given = user_variables(os.environ)
    own = {"HOME": f"{place}/home", "RUNNER_TEMP": f"{place}/tmp", "TMPDIR": f"{place}/tmp"}
    moved = {
        given[name]: own[name] for name in ("HOME", "RUNNER_TEMP") if given.get(name, "").strip("/")
    } | dict(moved)
    venv = f"{place}/venv"
    return {
        **{name: _with_moved_paths(value, moved) for name, value in given.items()},
        **own,
        "PATH": os.pathsep.join([f"{venv}/bin", given.get("PATH", os.defpath)]),
        "VIRTUAL_ENV": venv,
        "UV_PROJECT_ENVIRONMENT": venv,
        # Workers write no bytecode, so without this each would compile the packages again.
        "UV_COMPILE_BYTECODE": "1",
        # A workflow sets this to install into the runner's Python, which is not here.
        "UV_SYSTEM_PYTHON": "0",
    }


def _with_moved_paths(value: str, moved: Mapping[str, str]) -> str:
    """Point the paths in a variable, such as PYTHONPATH, at the side's own folders."""
    folders = "|".join(map(re.escape, sorted(moved, key=len, reverse=True)))
    return re.sub(rf"(?<![\w.-])({folders})(?![\w.-])", lambda found: moved[found[1]], value)
