"""From a file's bytes to text."""

import codecs

from gate.errors import InputError
from gate.model.paths import Tree

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(tree: Tree, path: str, *, if_missing: str) -> str:
    """`if_missing` is the fix to give when there is no such file."""
    content = tree.read(path)
    if content is None:
        raise InputError(file=tree.label(path), problem="there is no such file", fix=if_missing)
    return decode(content, tree.label(path))


def decode(content: bytes, file: str) -> str:
    encoding = next((name for mark, name in _MARKS if content.startswith(mark)), "utf-8-sig")
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        problem = f"the byte 0x{content[error.start]:02X} is not valid {error.encoding.upper()}"
        raise InputError(
            file=file, place=f"line {line}", problem=problem, fix="Save the file as UTF-8."
        ) from None
