"""The files of one commit."""

import os
from dataclasses import dataclass
from functools import cached_property

from gate.errors import GitError
from gate.git.repository import Repository
from gate.model.paths import Tree, matches


@dataclass(frozen=True)
class RevisionTree:
    repository: Repository
    commit: str
    outside: Tree
    """Serves the paths that lie outside the repository, which have no history."""

    @cached_property
    def snapshot(self) -> dict[str, str]:
        return self.repository.snapshot(self.commit)

    def read(self, path: str) -> bytes | None:
        if _is_outside(path):
            return self.outside.read(path)
        query = os.fsencode(f"{self.commit}:{path}\n")
        header, _, rest = self.repository.run(
            "cat-file", "--batch", "--follow-symlinks", stdin=query
        ).partition(b"\n")
        fields = header.split()
        if len(fields) == 3 and fields[1] == b"blob":
            return rest[: int(fields[2])]
        if fields[0] == b"symlink":
            return self.outside.read(os.fsdecode(rest.removesuffix(b"\n")))
        if fields[-1] == b"missing" and path in self.snapshot:
            raise GitError(f"the content of {self.label(path)} has not been fetched")
        return None

    def find(self, pattern: str) -> list[str]:
        if _is_outside(pattern):
            return self.outside.find(pattern)
        return sorted(path for path in self.snapshot if matches(path, [pattern]))

    def search(self, pattern: str, *pathspecs: str) -> list[str]:
        """The files with a line that matches an extended regular expression."""
        listing = self.repository.run("grep", "-lzE", "-e", pattern, self.commit, "--", *pathspecs, allow=1)
        return [name.partition(":")[2] for name in os.fsdecode(listing).split("\0")[:-1]]

    def label(self, path: str) -> str:
        return f"{path} at {self.commit[:7]}"


def _is_outside(path: str) -> bool:
    return path.startswith(("/", "../"))
