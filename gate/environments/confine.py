"""What root does to hold another user's code: lend it copies, close folders to it, and end it."""

import asyncio
import contextlib
import itertools
import os
import shutil
import signal
import stat
import time
from collections.abc import Iterator
from pathlib import Path

User = tuple[int, int]
"""The IDs of a user and its group."""

_SECONDS_TO_END = 2


@contextlib.contextmanager
def closed(path: Path) -> Iterator[None]:
    """For now, only its owner and root can reach the file, or what is in the folder."""
    mode = stat.S_IMODE(path.stat().st_mode)
    try:
        path.chmod(mode & ~0o077)
        yield
    finally:
        path.chmod(mode)


async def copy_checkout(source: Path, copy: Path) -> None:
    """Folder by folder, so that a cancelled run need not wait for it."""
    copy.mkdir(parents=True)
    waiting = [(source, copy)]
    while waiting:
        waiting += await asyncio.to_thread(_copy_folder, *waiting.pop())


def _copy_folder(source: Path, copy: Path) -> list[tuple[Path, Path]]:
    """Copy its files and links, and return the folders that are still to be filled."""
    folders = []
    for entry in source.iterdir():
        if entry.name == ".git":
            continue
        if entry.is_symlink() or entry.is_file():
            shutil.copy2(entry, copy / entry.name, follow_symlinks=False)
        elif entry.is_dir() and not (entry / "pyvenv.cfg").exists():  # its Python is on the runner
            (copy / entry.name).mkdir()
            folders.append((entry, copy / entry.name))
    return folders


def hand_over(top: Path, user: User) -> None:
    """Give what root owns in a folder to the user. The folder itself goes last, and no link is followed."""
    for path, _ in _owned_by(0, top):
        os.lchown(path, *user)


def take_back(top: Path, user: User) -> None:
    """From now on the user can only read what was its own in the folder."""
    end_processes(user)
    for path, mode in _owned_by(user[0], top):
        os.lchown(path, 0, user[1])
        if not stat.S_ISLNK(mode):
            os.chmod(path, 0o750 if mode & stat.S_IXUSR else 0o640)


def _owned_by(uid: int, top: Path) -> Iterator[tuple[str, int]]:
    """Each path with its mode, the deepest first."""
    walk = os.walk(top, topdown=False)
    below = (os.path.join(folder, name) for folder, folders, files in walk for name in (*folders, *files))
    for path in itertools.chain(below, [str(top)]):
        with contextlib.suppress(FileNotFoundError):
            if (status := os.lstat(path)).st_uid == uid:
                yield path, status.st_mode


def end_processes(user: User) -> None:
    """Those too that left their process group. Nothing but the gate starts a process as this user."""
    deadline = time.monotonic() + _SECONDS_TO_END
    while (running := list(_processes_of(user[0]))) and time.monotonic() < deadline:
        for pid in running:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)


def _processes_of(uid: int) -> Iterator[int]:
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            lines = Path("/proc", name, "status").read_bytes().split(b"\n")[:-1]
        except OSError:
            continue
        status = {key: rest.split() for key, _, rest in (line.partition(b":") for line in lines)}
        ended = status[b"State"][0] == b"Z" and int(status[b"Threads"][0]) <= 1
        if int(status[b"Uid"][0]) == uid and not ended:
            yield int(name)
