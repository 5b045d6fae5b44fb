"""CSV with a header row. Every cell is text, and only an empty one is missing."""

import csv
import io

from gate.errors import InputError
from gate.files.document import Document
from gate.files.json_reader import RowsDocument


def parse_csv(text: str, file: str) -> Document:
    rows = _rows(text, file)
    if not rows:
        return RowsDocument(file, [])
    header_line, names = rows[0]
    header = [name.strip().lower() for name in names]
    if repeated := [name for name in header if name and header.count(name) > 1]:
        problem = f"the column `{repeated[0]}` appears twice"
        raise InputError(file=file, place=f"line {header_line}", problem=problem, fix="Keep one of them.")
    records = []
    for line, cells in rows[1:]:
        if any(cell and not (column < len(header) and header[column]) for column, cell in enumerate(cells)):
            fix = "Name the column, or put a cell that holds a comma in double quotes."
            raise InputError(file=file, place=f"line {line}", problem="a cell has no column name", fix=fix)
        records.append({name: cell for name, cell in zip(header, cells, strict=False) if cell})
    return RowsDocument(file, records, tuple(line for line, _ in rows[1:]))


def _rows(text: str, file: str) -> list[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    # Translating line ends gives a checkout on Windows the same cases, and so the same hashes.
    reader = csv.reader(io.StringIO(text, newline=None), strict=True)
    rows, line = [], 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        fix = 'Close the quotes, and write a quote inside a cell twice ("").'
        raise InputError(
            file=file, place=f"line {line}", problem=f"this is not valid CSV: {error}", fix=fix
        ) from None
    return rows
