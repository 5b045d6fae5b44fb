"""Choosing a parser by a file's name."""

import posixpath

from gate.errors import InputError
from gate.files.csv_reader import parse_csv
from gate.files.document import Document
from gate.files.json_reader import parse_json, parse_json_lines
from gate.files.text import read_text
from gate.files.yaml_reader import parse_yaml
from gate.model.paths import Tree

_PARSERS = {
    ".yml": parse_yaml,
    ".yaml": parse_yaml,
    ".json": parse_json,
    ".jsonl": parse_json_lines,
    ".ndjson": parse_json_lines,
    ".csv": parse_csv,
}


def read_document(tree: Tree, path: str, *, if_missing: str) -> Document:
    text, file = read_text(tree, path, if_missing=if_missing), tree.label(path)
    parse = _PARSERS.get(posixpath.splitext(path)[1].lower())
    if parse is None:
        fix = f"End its name in one of: {', '.join(_PARSERS)}."
        raise InputError(file=file, problem="its format cannot be told from its name", fix=fix)
    return parse(text, file)
