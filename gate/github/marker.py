"""The hidden first line of a comment, which says whose it is and which commit it speaks of."""

import re
from dataclasses import dataclass

_LINE = re.compile(r"<!-- flipgate source=(\w+) name=(\w*) commit=(\w+) run=(\d{1,20}) green=([01]) -->")


@dataclass(frozen=True)
class Marker:
    source: str
    """A digest of what the step was given. It is known even when the suite cannot be read."""
    name: str
    """A digest of the suite's name, which outlasts a move. Empty if there is none."""
    commit: str
    run: int
    green: bool

    @classmethod
    def of(cls, body: str) -> "Marker | None":
        found = _LINE.match(body)
        return cls(found[1], found[2], found[3], int(found[4]), found[5] == "1") if found else None

    def above(self, text: str) -> str:
        fields = f"source={self.source} name={self.name} commit={self.commit} run={self.run}"
        return f"<!-- flipgate {fields} green={self.green:d} -->\n{text}"

    def succeeds(self, other: "Marker") -> bool:
        """Whether this is the other's suite, moved. Two suites of one commit are never the same one."""
        return bool(self.name) and self.name == other.name and self.commit != other.commit

    def is_late(self, posted: "Marker | None", head: str | None) -> bool:
        """Whether a newer commit owns the comment. `head` is the pull request's, if GitHub told it."""
        if posted and posted.commit == self.commit:
            return False
        return head != self.commit if head else bool(posted and posted.run > self.run)
