"""The ticket store. A fixture says how it behaves."""

from dataclasses import dataclass, field


class StaleRevisionError(Exception):
    pass


@dataclass
class TicketStore:
    revision: int
    times_out: bool = False
    """It makes the write, but its reply is lost."""
    priority: int | None = None
    effects: list[str] = field(default_factory=list)

    def write(self, priority: int, revision: int) -> None:
        if revision != self.revision:
            raise StaleRevisionError
        self.priority, self.revision = priority, self.revision + 1
        self.effects.append("ticket_write")
        if self.times_out:
            raise TimeoutError
