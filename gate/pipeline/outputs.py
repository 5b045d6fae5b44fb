"""The report files that a command was asked for."""

from dataclasses import astuple, dataclass
from pathlib import Path

from gate.files.disk import require_writable, write_atomically
from gate.model.record import Record
from gate.store.journal import Journal
from gate.store.record import save_record


@dataclass(frozen=True)
class ReportFiles:
    json: Path | None = None
    markdown: Path | None = None

    def require_writable(self) -> None:
        for path in filter(None, astuple(self)):
            require_writable(path)

    def write(self, record: Record, journal: Journal | None = None) -> None:
        if self.json:
            save_record(self.json, record, journal)
        if self.markdown:
            from gate.reports.markdown import render_markdown

            write_atomically(self.markdown, [render_markdown(record)])
