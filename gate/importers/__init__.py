"""Result files, recognised by their content."""

from gate.errors import InputError
from gate.files.json_reader import parse_json
from gate.files.own import has_version
from gate.files.results import plain_runs
from gate.files.text import read_text
from gate.importers.own import own_runs
from gate.model.paths import Tree
from gate.model.results import Run


def read_runs(tree: Tree, path: str) -> list[Run]:
    text = read_text(tree, path, if_missing="Check the path, and that the step that writes it ran first.")
    document = parse_json(text, tree.label(path))
    runs = own_runs(document) if has_version(document) else plain_runs(document)
    if not any(runs):
        raise InputError(
            file=document.file, problem="it holds no cases", fix="Check the step that writes it."
        )
    return runs
