"""From a spreadsheet's rows to records. Every cell is text, and only an empty one is missing."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from gate.errors import InputError
from gate.files.document import RowsDocument

Row = tuple[int, Sequence[str]]
"""A line's number, and its cells."""

ROWS_ABOVE_A_HEADER = 30


@dataclass(frozen=True)
class Table(RowsDocument):
    """The records' keys are in lower case."""

    headers: Mapping[str, str] = field(default_factory=dict)
    """Each key, as the header spells it."""


@lru_cache(maxsize=256)
def plain_name(name: str) -> str:
    """`Case ID`, `case-id` and ` case_id` are the same name."""
    return re.sub(r"[\s-]+", "_", name.strip().strip("\u200b\ufeff").strip().lower())


def is_blank(cells: Sequence[str]) -> bool:
    return not any(cell.strip() for cell in cells)


def find_header(rows: Sequence[Row], names: Collection[str]) -> tuple[int, int]:
    """The header's place among the rows, and how many of the expected names it holds.

    A title may stand above it. With no name to go by, it is the first row that is as wide as most.
    """
    top = [cells for _, cells in rows[:ROWS_ABOVE_A_HEADER]]
    hits = [len({plain_name(cell) for cell in cells if len(cell) < 200}.intersection(names)) for cells in top]
    if any(hits):
        return hits.index(max(hits)), max(hits)
    widths = [sum(bool(cell.strip()) for cell in cells) for cells in top]
    usual = Counter(widths).most_common(1)[0][0] if widths else 0
    return next((place for place, width in enumerate(widths) if width >= usual), 0), 0


def make_table(rows: Sequence[Row], file: str, names: Collection[str]) -> Table:
    """`rows` holds no blank ones."""
    if not rows:
        return Table(file, [])
    place, _ = find_header(rows, names)
    (header_line, header), body = rows[place], rows[place + 1 :]
    keys = [name.strip().lower() for name in header]
    if repeated := [name for name, count in Counter(map(plain_name, keys)).items() if name and count > 1]:
        problem = f"the column `{repeated[0]}` appears twice"
        raise InputError(file=file, place=f"line {header_line}", problem=problem, fix="Keep one of them.")
    # Joining two exports repeats the header.
    body = [(line, cells) for line, cells in body if len(keys) < 2 or list(cells) != list(header)]
    last_named = max(column for column, key in enumerate(keys) if key)
    for line, cells in body:
        if not is_blank(cells[last_named + 1 :]):
            fix = "Name the column, or put a cell that holds the separator in double quotes."
            raise InputError(file=file, place=f"line {line}", problem="a cell has no column name", fix=fix)
    records = [
        {key: cell for key, cell in zip(keys, cells, strict=False) if key and cell.strip()}
        for _, cells in body
    ]
    return Table(
        file,
        records,
        [line for line, _ in body],
        {key: name.strip() for key, name in zip(keys, header, strict=True) if key},
    )
