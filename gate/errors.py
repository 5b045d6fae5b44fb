"""The faults that a user can mend. Any other exception is a bug of ours."""

from collections.abc import Iterable


class InputError(Exception):
    """Bad input. It exits 2, before any call is paid for, and no file is changed."""

    def __init__(self, *, file: str, problem: str, fix: str, place: str = "") -> None:
        self.file = file
        self.place = place
        self.problem = problem
        self.fix = fix
        super().__init__(f"{self.where}: {problem}. {fix}")

    @property
    def where(self) -> str:
        return f"{self.file}, {self.place}" if self.place else self.file


class GitError(Exception):
    """A git command failed. The message is git's own."""


def nearest(word: str, known: Iterable[str], *, cutoff: float = 0.6) -> str | None:
    """The known name that `word` most likely meant."""
    from difflib import get_close_matches

    matches = get_close_matches(word.lower(), list(known), n=1, cutoff=cutoff)
    return matches[0] if matches else None


def suggest(word: str, known: Iterable[str]) -> str:
    """The fix for a name that does not exist."""
    names = list(known)
    if match := nearest(word, names):
        return f"Did you mean `{match}`?"
    more = ", …" if len(names) > 30 else ""
    return f"Use one of: {', '.join(names[:30])}{more}." if names else "Remove it."
