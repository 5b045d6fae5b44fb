"""Write each workflow that the docs show into a folder, for the linters. Loose steps get a job around them.

Usage: doc_workflows.py FOLDER PAGE...
"""

import re
import sys
import textwrap
from pathlib import Path

BLOCK = re.compile(r"^( *)```ya?ml\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
AROUND_STEPS = "on: pull_request\npermissions: {}\njobs:\n  steps:\n    runs-on: ubuntu-latest\n    steps:\n"


def as_workflow(block: str) -> str | None:
    if re.search(r"^jobs:", block, re.MULTILINE):
        return block
    if re.search(r"^(- |  )(uses|run):", block, re.MULTILINE):
        return AROUND_STEPS + textwrap.indent(block.removeprefix("steps:\n"), " " * 6)
    return None


def main(folder: Path, *pages: Path) -> None:
    for page in pages:
        text = page.read_text(encoding="utf-8")
        for block in BLOCK.finditer(text):
            if workflow := as_workflow(textwrap.dedent(block[2])):
                line = text.count("\n", 0, block.start()) + 1
                (folder / f"{page.stem}-line-{line}.yml").write_text(workflow, encoding="utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
