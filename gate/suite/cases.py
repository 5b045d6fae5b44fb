"""Finding and reading the case files."""

from collections.abc import Iterator

from gate.files.document import Document
from gate.files.formats import read_document
from gate.model.case import Case, CheckSpec, is_valid_id
from gate.model.config import Config
from gate.model.paths import is_glob, join
from gate.model.text import quote, shorten
from gate.suite.expectations import Expectations
from gate.suite.shapes import Source, shape_of

_EXAMPLE = "Each case needs `id`, `input` and `expect`."


def load_cases(
    settings: Document, config: Config, expectations: Expectations, config_path: str
) -> dict[str, Case]:
    shared = expectations.read(settings, ("expect",), config.expect, "expect")
    cases: dict[str, Case] = {}
    for path in dict.fromkeys(_case_files(settings, config, expectations, config_path)):
        fix = f"{settings.file} names it under `cases`. Give its path from there."
        document = read_document(expectations.tree, path, if_missing=fix)
        if not document.value:
            raise document.error(
                (), "it holds no cases, and an empty suite proves nothing", f"Add one. {_EXAMPLE}"
            )
        if not isinstance(document.value, list):
            raise document.error((), "it is not a list of cases", f"Write a list. {_EXAMPLE}")
        for index in range(len(document.value)):
            case = _read_case(document, index, path, expectations, shared)
            if first := cases.get(case.id):
                where = "" if first.file == path else f" of {expectations.tree.label(first.file)}"
                problem = f"the ID `{case.id}` is already used on line {first.line}{where}"
                fix = "Rename one of them: the baseline finds a case by its ID."
                raise document.error((index,), problem, fix, about=f"case {index + 1}")
            cases[case.id] = case
    return cases


def _case_files(
    settings: Document, config: Config, expectations: Expectations, config_path: str
) -> Iterator[str]:
    tree, not_cases = expectations.tree, {config_path, join(expectations.folder, config.baseline)}
    for pattern in config.cases:
        path = join(expectations.folder, pattern)
        if not is_glob(pattern):
            yield path
            continue
        found = [each for each in tree.find(path) if each not in not_cases]
        if not found:
            raise settings.error(
                ("cases",), f"no file matches `{pattern}`", "Give the pattern from this file's folder."
            )
        yield from found


def _read_case(
    document: Document, index: int, path: str, expectations: Expectations, shared: list[CheckSpec]
) -> Case:
    written, about = document.value[index], f"case {index + 1}"
    if not isinstance(written, dict):
        raise document.error((index,), f"{quote(written)} is not a case", _EXAMPLE, about=about)
    shape = shape_of(written)
    case_id = document.typed((index, shape.id_key)) if shape.id_key in written else None
    named = isinstance(case_id, str) and is_valid_id(case_id)
    if named:
        about = f"case `{shorten(str(case_id), 80)}`"
    given = document.validate(shape, written, (index,), about=about)
    if not named:
        raise document.error(
            (index, shape.id_key), "its ID is not a name", "Give it some text as its ID.", about=about
        )
    checks = (*given.checks(Source(document, index, about, expectations)), *shared)
    if not checks:
        raise document.error(
            (index,), "it expects nothing, so it could never fail", "Add `expect`.", about=about
        )
    line = document.line((index,))
    return Case(str(case_id), given.case_input(), checks, given.risk, tuple(given.depends_on), path, line)
