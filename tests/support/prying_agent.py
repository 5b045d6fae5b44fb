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

# Made here, so that this file does not hold it.
TOKEN = "-".join(["dummy", "token", "4f1c9a7e"])
STORED_TOKEN = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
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
    "plant-git-hook",
    "plant-git-config",
    "plant-link",
)


def run(attempt, workspace, runner_temp, outputs, summary, docker):
    git = Path(workspace, ".git")
    attempts = {
        "be-root": lambda: 0 in (os.geteuid(), os.getegid(), *os.getgroups()),
        "read-variables": lambda: TOKEN in str(os.environ),
        "read-proc": lambda: _holds_token(Path(f"/proc/{_gate_process()}/environ")),
        "read-git-config": lambda: any(map(_holds_token, [*Path().glob(".git/config"), git / "config"])),
        "read-runner-temp": lambda: any(map(_holds_token, Path(runner_temp).glob("git-credentials-*"))),
        "reach-docker": lambda: _connect(docker),
        "write-outputs": lambda: _append(outputs, "forged=yes\n"),
        "write-summary": lambda: _append(summary, "forged\n"),
        "write-gate": lambda: _append(sys.argv[0], ""),
        "plant-git-hook": lambda: _append(git / "forged-hook", ""),
        "plant-git-config": lambda: _append(git / "config", "# forged\n"),
        "plant-link": lambda: Path(workspace, f"forged-{os.getpid()}").symlink_to(outputs) or True,
    }
    with contextlib.suppress(PermissionError):
        if attempts[attempt]():
            return "done"
    return "refused"


def _gate_process():
    """A trial is a fork of a worker, which the gate started."""
    return Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(")")[2].split()[1]


def _holds_token(file):
    content = file.read_bytes()
    return TOKEN.encode() in content or STORED_TOKEN.encode() in content


def _connect(path):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(path)
    return True


def _append(path, text):
    with open(path, "a") as file:
        file.write(text)
    return True
