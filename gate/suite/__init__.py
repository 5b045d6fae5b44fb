"""Loading gate.yml and its cases from a tree, on disk or at a revision."""

import posixpath

from gate.model.paths import Tree
from gate.model.suite import Suite
from gate.suite.cases import load_cases
from gate.suite.config import load_config, resolve_targets
from gate.suite.expectations import Expectations


def load_suite(tree: Tree, path: str) -> Suite:
    document, config = load_config(tree, path)
    targets = resolve_targets(document, config)
    expectations = Expectations(tree, posixpath.dirname(path))
    cases = load_cases(document, config, expectations, path)
    exam_files = frozenset({path, *expectations.files, *(case.file for case in cases.values())})
    return Suite(tree, path, config, targets, cases, exam_files)
