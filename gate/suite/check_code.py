"""The source of the user's check functions, which is part of a case's hash. It is read, and never run."""

import ast
import posixpath
import re
import sys
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from gate.model.base import invalid
from gate.model.hashing import blob_id, digest
from gate.model.paths import Tree, join


@dataclass
class CheckCode:
    tree: Tree
    folder: str
    target_modules: Collection[str]
    """What is under test is no part of the exam, even if a check imports it."""
    files: set[str] = field(default_factory=set)
    _modules: dict[str, tuple[str, bytes] | None] = field(default_factory=dict)
    _hashes: dict[str, str] = field(default_factory=dict)

    def hash(self, function: str) -> str:
        """Covers the function's module, and the modules under gate.yml's folder that it imports."""
        if function not in self._hashes:
            module, _, name = function.partition(":")
            self._require(module, name.partition(".")[0])
            self._hashes[function] = digest(self._closure(module))
        return self._hashes[function]

    def _require(self, module: str, name: str) -> None:
        if not (found := self._find(module)):
            fix = f"Put it in {module.replace('.', '/')}.py, from the folder of gate.yml."
            raise invalid(f"there is no module `{module}`", fix)
        # Only an import can tell for sure, and the worker does that before any call.
        if not re.search(rf"\b{name}\b|import\s*\*", found[1].decode(errors="replace")):
            raise invalid(
                f"the module `{module}` has no function `{name}`", "Define it, or correct the name."
            )

    def _closure(self, first: str) -> dict[str, str]:
        sources: dict[str, str] = {}
        waiting = list(_with_parents(first))
        while waiting:
            module = waiting.pop()
            wanted = module == first or module not in self.target_modules
            if wanted and module not in sources and (found := self._find(module)):
                path, source = found
                self.files.add(join(self.folder, path))
                sources[module] = blob_id(source)
                waiting += [each for name in _imports(source, path) for each in _with_parents(name)]
        return sources

    def _find(self, module: str) -> tuple[str, bytes] | None:
        if module not in self._modules:
            stem = module.replace(".", "/")
            self._modules[module] = self._read(f"{stem}/__init__.py") or self._read(f"{stem}.py")
        return self._modules[module]

    def _read(self, path: str) -> tuple[str, bytes] | None:
        source = self.tree.read(join(self.folder, path))
        return None if source is None else (path, source.replace(b"\r\n", b"\n"))


def _with_parents(module: str) -> Iterator[str]:
    while module:
        yield module
        module = module.rpartition(".")[0]


def _imports(source: bytes, path: str) -> Iterator[str]:
    """Every name that may be a module of the project's."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError, RecursionError):
        return  # the worker reports it, unless the user's Python is newer and can read it
    package = posixpath.dirname(path).split("/")
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name not in sys.stdlib_module_names)
        elif isinstance(node, ast.ImportFrom) and (node.level or node.module not in sys.stdlib_module_names):
            above = package[: len(package) + 1 - node.level] if node.level else []
            yield from (".".join(filter(None, [*above, node.module, alias.name])) for alias in node.names)
