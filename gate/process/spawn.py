"""Starting and ending a process of the user's."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Sequence
from typing import Any

from gate.model.environment import Environment


async def spawn(
    command: Sequence[str], environment: Environment, **streams: Any
) -> asyncio.subprocess.Process:
    """In a session of its own, so that it can be ended with all that it starts, and Ctrl-C stays ours."""
    silent = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.DEVNULL)
    options: dict[str, Any] = silent | streams
    if environment.user:
        options |= {"user": environment.user[0], "group": environment.user[1], "extra_groups": []}
    return await asyncio.create_subprocess_exec(
        *command, cwd=environment.folder, env=environment.variables, start_new_session=True, **options
    )


def kill_group(process: asyncio.subprocess.Process) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-code, f'signal {-code}')}"
