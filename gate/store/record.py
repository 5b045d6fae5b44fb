"""The record's file: one case, and one trial, a line."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from gate.files.disk import write_atomically
from gate.files.json_reader import parse_json
from gate.files.own import has_version, record_from
from gate.files.text import read_text
from gate.model.paths import Tree
from gate.model.record import Record
from gate.store.journal import Journal


def save_record(path: Path, record: Record, journal: Journal | None = None) -> None:
    """With a journal, the trials are streamed from it."""
    trials = (
        journal.lines() if journal and journal.count else (trial.model_dump_json() for trial in record.trials)
    )
    write_atomically(path, _pieces(record, trials))


def load_record(tree: Tree, path: str) -> Record:
    text = read_text(tree, path, if_missing="Check the path.")
    document = parse_json(text, tree.label(path), foreign=True)
    if not has_version(document) or "verdict" not in document.value:
        raise document.error((), "it is not a record", "Write one with `gate check --json FILE`.")
    return record_from(document)


def _pieces(record: Record, trials: Iterable[str]) -> Iterator[str]:
    yield "{\n"
    for key, value in record.model_dump(mode="json", exclude={"cases", "trials"}).items():
        yield f'"{key}": {json.dumps(value, ensure_ascii=False)},\n'
    yield from _array("cases", (case.model_dump_json() for case in record.cases))
    yield ",\n"
    yield from _array("trials", trials)
    yield "\n}\n"


def _array(key: str, items: Iterable[str]) -> Iterator[str]:
    yield f'"{key}": ['
    for number, item in enumerate(items):
        yield f"{',' if number else ''}\n{item}"
    yield "\n]"
