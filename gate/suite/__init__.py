"""Loading gate.yml and its cases from a tree, on disk or at a revision."""

import posixpath

from gate.model.paths import Tree, join
from gate.model.suite import Suite
from gate.suite.cases import load_cases
from gate.suite.check_code import CheckCode
from gate.suite.config import load_config, resolve_targets
from gate.suite.expectations import Expectations


def load_suite(tree: Tree, path: str) -> Suite:
    document, config = load_config(tree, path)
    targets = resolve_targets(document, config)
    folder = posixpath.dirname(path)
    code = CheckCode(
        tree, folder, {each.python.partition(":")[0] for each in targets.values() if each.python}
    )
    expectations = Expectations(tree, folder, code, config.judge)
    cases = load_cases(document, config, expectations, path)
    exam_files = frozenset({path, *expectations.files, *code.files, *(case.file for case in cases.values())})
    exam_files |= {join(folder, each.replay.file) for each in targets.values() if each.replay}
    return Suite(tree, path, config, targets, cases, exam_files)
