"""The record that a step leaves in the workspace, for later steps and for mode `comment`."""

import os
import re
from pathlib import Path

from gate.files.disk import write_atomically
from gate.model.hashing import digest
from gate.model.record import Record
from gate.store.journal import Journal
from gate.store.record import save_record

FOLDER = "flipgate-records"
"""Not a hidden one, which actions/upload-artifact would skip."""


class SavedRecord(Record):
    head_commit: str
    """The commit that was judged, as its author pushed it."""
    source: str
    """What tells the step from the others of the same commit."""


def slug(text: str) -> str:
    """Safe in a file's name and in a branch's, and different for different texts."""
    words = re.sub(r"[^A-Za-z0-9]+", "-", text)[-60:].strip("-")
    return f"{words}-{digest(text)[:6]}".lstrip("-")


def save(workspace: Path, record: SavedRecord, journal: Journal) -> str:
    """Returns the path from the workspace, which is the same inside and outside the container."""
    folder = workspace / FOLDER
    ignore, file = folder / ".gitignore", folder / f"{slug(record.source)}.json"
    for path in (folder, ignore, file):
        if path.is_symlink():  # a pull request's link must not steer what root writes
            path.unlink()
    # Ignored, or the next suite's step would take this record for a part of the change.
    write_atomically(ignore, ["*\n"])
    save_record(file, record, journal)
    if os.geteuid() == 0:
        owner = workspace.stat()
        for path in (folder, ignore, file):
            os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)
    return file.relative_to(workspace).as_posix()
