"""From what a case expects to its checks."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from gate.checks import CHECKS
from gate.checks.base import Written
from gate.errors import suggest
from gate.files.document import Document, Location, describe
from gate.files.formats import read_document
from gate.model.case import CheckSpec
from gate.model.paths import Tree, join


@dataclass
class Expectations:
    tree: Tree
    folder: str
    files: dict[str, Any] = field(default_factory=dict)
    """The files that checks name, parsed."""

    def read(self, document: Document, location: Location, expect: Any, about: str) -> list[CheckSpec]:
        """A mapping names checks. Anything else means `equals`."""
        if expect is None:
            return []
        if not isinstance(expect, dict):
            return [self.check("equals", expect, document, location, about)]
        for key in expect.keys() - CHECKS.keys():
            fix = f"{suggest(key, CHECKS)} To expect this mapping as the output, put it under `equals`."
            raise document.error((*location, key), f"there is no check `{key}`", fix, about=about)
        return [self.check(key, value, document, (*location, key), about) for key, value in expect.items()]

    def check(self, name: str, value: Any, document: Document, location: Location, about: str) -> CheckSpec:
        if value is None and document.typed(location) is None:
            raise document.error(location, f"`{location[-1]}` is empty", "Give it a value.", about=about)
        try:
            return CHECKS[name].parse(Written(value, document.typed(location), self._file)).spec()
        except ValidationError as error:
            details = error.errors(include_url=False)[0]
            # The first step is the check's own field, which the user never wrote.
            inside = (
                details["loc"][1:]
                if details["loc"] and details["loc"][0] not in _keys(value)
                else details["loc"]
            )
            _, problem, fix = describe({**details, "loc": (location[-1], *inside)})
            raise document.error((*location, *inside), problem, fix, about=about) from None

    def _file(self, name: str) -> Any:
        path = join(self.folder, name)
        if path not in self.files:
            fix = "A check names it. Give its path from gate.yml."
            self.files[path] = read_document(self.tree, path, if_missing=fix).value
        return self.files[path]


def _keys(value: Any) -> Any:
    return value.keys() if isinstance(value, dict) else ()
