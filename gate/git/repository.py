"""A git repository, through the git command."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gate.errors import GitError

_DEFAULT_BRANCHES = (
    "refs/remotes/origin/HEAD",
    "refs/remotes/origin/main",
    "refs/remotes/origin/master",
    "refs/heads/main",
    "refs/heads/master",
    "refs/heads/trunk",
    "refs/heads/develop",
)


@dataclass(frozen=True)
class Repository:
    root: Path

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        """The repository that holds the folder, or None if there is none, or no git."""
        try:
            top = cls(folder).run("rev-parse", "--show-toplevel")
        except GitError as error:
            # Any other refusal, such as "dubious ownership", must not pass for "no git".
            if "not a git repository" in str(error) or isinstance(error.__cause__, FileNotFoundError):
                return None
            raise
        return cls(Path(os.fsdecode(top.removesuffix(b"\n"))))

    @classmethod
    def create(cls, folder: Path, *, like: str) -> "Repository":
        """An empty repository that can hold the commit `like`, whose hash may be SHA-1 or SHA-256."""
        cls(folder).run("init", "--quiet", f"--object-format={'sha256' if len(like) == 64 else 'sha1'}")
        return cls(folder.resolve())

    def run(
        self,
        *arguments: str,
        stdin: bytes = b"",
        variables: Mapping[str, str] | None = None,
        timeout: float | None = None,
        allow: int = 0,
    ) -> bytes:
        """The command's output. `allow` is an exit code that is an answer, and no fault."""
        quiet = {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
        try:
            done = subprocess.run(
                ["git", *arguments],
                cwd=self.root,
                input=stdin,
                capture_output=True,
                env={**os.environ, **quiet, **(variables or {})},
                timeout=timeout,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise GitError(f"git {arguments[0]} could not run: {error}") from error
        if done.returncode not in (0, allow):
            raise GitError(f"git {arguments[0]} failed: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout

    def _ask(self, *arguments: str) -> str | None:
        try:
            return os.fsdecode(self.run(*arguments)).strip()
        except GitError:
            return None

    def commit(self, revision: str) -> str | None:
        """The commit's hash, or None if the repository lacks it."""
        return self._ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")

    def merge_base(self, revision: str, other: str = "HEAD") -> str | None:
        return self._ask("merge-base", other, revision)

    def parents(self, commit: str) -> list[str]:
        """Read from the commit itself: in a shallow clone, `git log` shows none."""
        header = self.run("cat-file", "commit", commit).partition(b"\n\n")[0]
        return [line.split()[1].decode() for line in header.split(b"\n") if line.startswith(b"parent ")]

    def tree(self, commit: str) -> str | None:
        return self._ask("rev-parse", "--verify", "--quiet", f"{commit}^{{tree}}")

    def is_shallow(self) -> bool:
        return self._ask("rev-parse", "--is-shallow-repository") == "true"

    def has_remote(self, name: str) -> bool:
        return self._ask("remote", "get-url", name) is not None

    def default_branch(self) -> str | None:
        listing = self._ask("for-each-ref", "--format=%(refname) %(symref)", *_DEFAULT_BRANCHES) or ""
        targets = {line.split()[0]: line.split()[-1] for line in listing.splitlines()}
        found = next((targets[name] for name in _DEFAULT_BRANCHES if name in targets), None)
        return found and found.split("/", 2)[2]

    def snapshot(self, commit: str) -> dict[str, str]:
        return {path: fields[2] for fields, path in _entries(self.run("ls-tree", "-r", "-z", commit))}

    def working_snapshot(self, is_output: Callable[[Path], bool]) -> dict[str, str]:
        """The files as `git add --all` would commit them, less the outputs that git does not track yet."""
        files = {path: fields[1] for fields, path in _entries(self.run("ls-files", "--stage", "-z"))}
        dirty = _paths(self.run("ls-files", "-z", "--modified", "--others", "--exclude-standard"))
        dirty = [
            path
            for path in dict.fromkeys(dirty)
            if "__pycache__/" not in path
            and (path in files or not (self._is_plain_file(path) and is_output(self.root / path)))
        ]
        plain = [path for path in dirty if self._is_plain_file(path)]
        names = b"".join(os.fsencode(path) + b"\n" for path in plain)
        hashes = self.run("hash-object", "--stdin-paths", stdin=names).decode().split() if plain else []
        for path in dirty:
            files.pop(path, None)
            if os.path.lexists(self.root / path):
                files[path] = "not committed"
        return files | dict(zip(plain, hashes, strict=True))

    def _is_plain_file(self, path: str) -> bool:
        file = self.root / path
        return "\n" not in path and file.is_file() and not file.is_symlink() and os.access(file, os.R_OK)

    def renamed_from(self, commit: str, path: str, now: str | None = None) -> str | None:
        """The path that a file of `now`, or of the working tree, had at the commit, if git sees a rename."""
        sides = [commit, now] if now else [commit]
        fields = _paths(
            self.run("diff", "--name-status", "-z", "--find-renames", "--diff-filter=R", *sides, "--")
        )
        return dict(zip(fields[2::3], fields[1::3], strict=True)).get(path)

    def commit_files(self, paths: list[str], message: str, *, name: str, email: str) -> str:
        """A commit on top of HEAD, on no branch, that changes these files to what is on disk."""
        identity = {
            f"GIT_{role}_{field}": value
            for role in ("AUTHOR", "COMMITTER")
            for field, value in (("NAME", name), ("EMAIL", email))
        }
        with _scratch_index() as index:
            self.run("read-tree", "--no-sparse-checkout", "HEAD", variables=index)
            self.run("update-index", "--add", "--", *paths, variables=index)
            tree = self.run("write-tree", variables=index).decode().strip()
        return self.run("commit-tree", "-p", "HEAD", "-m", message, tree, variables=identity).decode().strip()

    def export(self, commit: str, folder: Path) -> None:
        """Write the commit's files into a folder.

        `git archive` would leave out files marked export-ignore, and `git worktree` leaves traces in .git.
        """
        with _scratch_index() as index:
            self.run("read-tree", "--no-sparse-checkout", commit, variables=index)
            self.run("checkout-index", "--all", f"--prefix={folder}/", variables=index)


@contextmanager
def _scratch_index() -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory(prefix="flipgate-") as scratch:
        yield {"GIT_INDEX_FILE": f"{scratch}/index"}


def _paths(listing: bytes) -> list[str]:
    return os.fsdecode(listing).split("\0")[:-1]


def _entries(listing: bytes) -> list[tuple[list[str], str]]:
    return [(head.split(), path) for head, _, path in (line.partition("\t") for line in _paths(listing))]
