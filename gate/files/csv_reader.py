"""CSV as spreadsheets save it: with commas, semicolons, tabs or pipes, and perhaps a `sep=` line."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import islice

from gate.errors import InputError
from gate.files.table import ROWS_ABOVE_A_HEADER, Row, Table, find_header, is_blank, make_table

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)


def parse_csv(text: str, file: str, names: Collection[str] = (), *, tabs: bool = False) -> Table:
    """`names` are those that the header may hold. `tabs` is the guess where nothing else tells."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    text = text.removesuffix("\x1a")
    if declared := _SEPARATOR_LINE.match(text):
        text, separator = text[declared.end() :], declared[1]
    else:
        separator = max("\t" * tabs + _SEPARATORS, key=lambda each: _fit(text, each, names))
    top = _top(text, separator)
    header = top[find_header(top, names)[0]][1] if top else []
    spaced = len(header) > 1 and all(name.startswith(" ") for name in header[1:] if name)
    try:
        return make_table(list(_rows(text, file, separator, spaced=spaced)), file, names)
    except InputError:
        if separator != "\t":
            raise
    # Many tools write tab-separated text with no quoting at all.
    return make_table(list(_rows(text, file, separator, quoted=False)), file, names)


def _top(text: str, separator: str) -> list[Row]:
    return list(islice(_rows(text[: 1 << 18], "", separator, strict=False), ROWS_ABOVE_A_HEADER))


def _fit(text: str, separator: str, names: Collection[str]) -> tuple[int, int, int]:
    """How well a separator explains the first rows."""
    top = _top(text, separator)
    place, hits = find_header(top, names)
    width = len(top[place][1]) if top else 0
    return hits, sum(len(cells) == width > 1 for _, cells in top[place:]), width


def _rows(
    text: str, file: str, separator: str, *, strict: bool = True, spaced: bool = False, quoted: bool = True
) -> Iterator[Row]:
    reader = csv.reader(
        # Translating line ends gives a checkout on Windows the same cases, and so the same hashes.
        io.StringIO(text, newline=None),
        delimiter=separator,
        strict=strict,
        skipinitialspace=spaced and separator != " ",
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    line = 1
    try:
        for cells in reader:
            if not is_blank(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        fix = 'Close the quotes, and write a quote inside a cell twice ("").'
        raise InputError(
            file=file, place=f"line {line}", problem=f"this is not valid CSV: {error}", fix=fix
        ) from None


def split_list(text: str) -> list[str]:
    """A list in one cell, with commas between its items and quotes around those that hold one."""
    cells = next(
        csv.reader(io.StringIO(text.strip().replace("\n", ","), newline=None), skipinitialspace=True), []
    )
    return [cell.strip() for cell in cells if cell.strip()]
