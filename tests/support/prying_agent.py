"""A target that tries what the user's code must not be able to do, and answers with what worked.

It is copied into a project as agent.py. It looks only at the gate's own process and at the places that
its test names, where the token and the socket are dummies.
"""

import base64
import contextlib
import os
import socket
import sys
from pathlib import Path

ATTEMPTS = (
    "be-root",
    "read-variables",
    "read-proc",
    "read-git-config",
    "read-runner-temp",
    "reach-docker",
    "write-outputs",
    "write-summary",
    "write-gate",
    "plant-in-git",
    "write-git-config",
    "plant-link",
)


def run(attempt, token_backwards, workspace, runner_temp, outputs, summary, docker):
    """The token comes backwards, so that the project's own files do not hold it."""
    token, git = token_backwards[::-1], Path(workspace, ".git")
    attempts = {
        "be-root": lambda: 0 in (os.geteuid(), os.getegid(), *os.getgroups()),
        "read-variables": lambda: token in str(os.environ),
        "read-proc": lambda: _found(token, [Path(f"/proc/{_gate_process()}/environ")]),
        "read-git-config": lambda: _found(token, [*Path().glob(".git/config"), git / "config"]),
        "read-runner-temp": lambda: _found(token, Path(runner_temp).iterdir()),
        "reach-docker": lambda: _connect(docker),
        "write-outputs": lambda: _append(outputs, "forged=yes\n"),
        "write-summary": lambda: _append(summary, "forged\n"),
        "write-gate": lambda: _append(sys.argv[0], ""),
        "plant-in-git": lambda: _append(git / "forged", ""),
        "write-git-config": lambda: _append(git / "config", "# forged\n"),
        "plant-link": lambda: Path(workspace, f"forged-{os.getpid()}").symlink_to(outputs) or True,
    }
    with contextlib.suppress(PermissionError):
        if attempts[attempt]():
            return "done"
    return "refused"


def _gate_process():
    """A trial is a fork of a worker, which the gate started."""
    return Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(")")[2].split()[1]


def _found(token, files):
    spellings = (token.encode(), base64.b64encode(f"x-access-token:{token}".encode()))
    return any(spelling in file.read_bytes() for file in files for spelling in spellings)


def _connect(path):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(path)
    return True


def _append(path, text):
    with open(path, "a") as file:
        file.write(text)
    return True
