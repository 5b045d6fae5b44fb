"""Finding and reading the case files."""

from collections.abc import Iterator

from gate.errors import InputError
from gate.files.document import Document
from gate.files.formats import read_document
from gate.files.table import Table
from gate.model.case import Case, CheckSpec, Traits
from gate.model.config import Config
from gate.model.naming import id_from_input
from gate.model.paths import is_glob, join
from gate.model.text import quote, shorten
from gate.suite.columns import Columns, WrittenCase
from gate.suite.expectations import Expectations
from gate.suite.promptfoo import as_cases, is_promptfoo
from gate.suite.shapes import Source

_EXAMPLE = "Each case has an `id`, an `input` and an `expect`."


def load_cases(
    settings: Document, config: Config, expectations: Expectations, config_path: str
) -> dict[str, Case]:
    shared = expectations.read(settings, ("expect",), config.expect, "expect")
    columns = Columns.of(settings, config.columns)
    cases: dict[str, Case] = {}
    for path in dict.fromkeys(_case_files(settings, config, expectations, config_path)):
        fix = f"{settings.file} names it under `cases`. Give its path from there."
        document = read_document(
            expectations.tree, path, if_missing=fix, names=columns.header_names, sheet=config.sheet
        )
        document = _list_of_cases(document)
        for index in range(len(document.value)):
            case = _read_case(document, index, path, columns, expectations, shared)
            if first := cases.get(case.id):
                where = f"line {first.line}" + (
                    "" if first.file == path else f" of {expectations.tree.label(first.file)}"
                )
                raise _repeated(document, index, case, where)
            cases[case.id] = case
    return cases


def _list_of_cases(document: Document) -> Document:
    if is_promptfoo(document):
        document = as_cases(document)
    if not document.value:
        raise document.error(
            (), "it holds no cases, and an empty suite proves nothing", f"Add one. {_EXAMPLE}"
        )
    if not isinstance(document.value, list):
        raise document.error((), "it is not a list of cases", f"Write a list. {_EXAMPLE}")
    return document


def _repeated(document: Document, index: int, case: Case, where: str) -> InputError:
    if case.id.endswith(id_from_input(case.input)):
        problem = f"it has the same input as the case on {where}, and no ID to tell them apart"
        fix = "Remove one of them, or give the cases an `id`."
    else:
        problem = f"the ID `{case.id}` is already used on {where}"
        fix = "Rename one of them: the baseline finds a case by its ID."
    return document.error((index,), problem, fix, about=f"case {index + 1}")


def _case_files(
    settings: Document, config: Config, expectations: Expectations, config_path: str
) -> Iterator[str]:
    tree, not_cases = expectations.tree, {config_path, join(expectations.folder, config.baseline)}
    for pattern in config.cases:
        path = join(expectations.folder, pattern)
        if not is_glob(pattern):
            yield path
            continue
        # Excel keeps a lock file, named ~$…, beside a workbook that is open.
        found = [each for each in tree.find(path) if each not in not_cases and "/~$" not in f"/{each}"]
        if not found:
            raise settings.error(
                ("cases",), f"no file matches `{pattern}`", "Give the pattern from this file's folder."
            )
        yield from found


def _read_case(
    document: Document,
    index: int,
    path: str,
    columns: Columns,
    expectations: Expectations,
    shared: list[CheckSpec],
) -> Case:
    about = f"case {index + 1}"
    if not isinstance(document.value[index], dict):
        raise document.error((index,), f"{quote(document.value[index])} is not a case", _EXAMPLE, about=about)
    written = columns.read(document, index)
    case_id = _written_id(document, index, written)
    about = f"case `{shorten(case_id, 80)}`" if case_id else about
    given = document.validate(written.shape, written.fields, (index,), about=about)
    source = Source(document, index, about, expectations, written.keys)
    checks = (*given.checks(source), *(source.made(written.checks) if written.checks else ()), *shared)
    if not checks:
        raise document.error(
            (index,), "it expects nothing, so it could never fail", "Add `expect`.", about=about
        )
    case_input = given.case_input()
    if case_input is None and path.endswith((".yml", ".yaml")) and source.typed("input") is None:
        raise document.error(
            (index, "input"), "`input` is empty", 'Give it a value, or write "" or null.', about=about
        )
    line = document.line((index,))
    return Case(
        case_id or id_from_input(case_input),
        case_input,
        checks,
        given.risk,
        Traits(tuple(given.depends_on)),
        path,
        line,
    )


def _written_id(document: Document, index: int, written: WrittenCase) -> str | None:
    """None if the case has no place for an ID. An empty one is a slip."""
    key = written.keys.get(written.shape.id_key)
    if key is None:
        return None
    case_id = document.typed((index, key)) if key in document.value[index] else None
    if not (isinstance(case_id, str) and case_id.strip()):
        raise document.error(
            (index, key), "its ID is not a name", "Give it some text as its ID.", about=f"case {index + 1}"
        )
    return case_id.strip() if isinstance(document, Table) else case_id
