"""Keeping users' and models' text inert: in Markdown, on a terminal, and in a workflow's log."""

import re

# Controls, the marks that reorder text, the separators that some tools take for line ends, and surrogates.
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NAMED = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}
_HARMLESS = re.compile(r"""(?:[^\W_]|(?<=[^\W_])_(?=[^\W_])|[ ,.;:'"()/%=+?!…·^-]|< (?=0)|\$(?=[0-9]))*""")
# What GitHub turns into a link or a picture after parsing: addresses, references, commits and emoji codes.
_LIVE = re.compile(r"://|www\.|\bGH-\d|\b[0-9a-f]{7,}\b|:[\w+-]+:", re.IGNORECASE)
_QUOTED = re.compile(r'("(?:[^"\\]|\\.)*")')


def visible(text: str) -> str:
    """On one line, with every control character spelled out."""
    return _INVISIBLE.sub(lambda found: _NAMED.get(found[0]) or f"\\u{ord(found[0]):04x}", text)


def visible_lines(text: str) -> str:
    """Like `visible`, but line ends stay."""
    return "\n".join(visible(line.expandtabs(4)) for line in text.replace("\r\n", "\n").split("\n"))


def for_log(text: str) -> str:
    """A runner obeys `##[` anywhere in a line, and `::` at its start, whatever the indent."""
    return re.sub(r"^(\s*):(?=:)", r"\1: ", visible(text).replace("##[", "## ["))


def encodable(text: str, encoding: str | None) -> str:
    """With what the encoding lacks spelled out."""
    return text.encode(encoding or "utf-8", "backslashreplace").decode(encoding or "utf-8")


def code(text: str) -> str:
    """A code span, inside which GitHub makes no mention, link or HTML."""
    text = visible(text)
    ticks = "`" * (_longest_run(text) + 1)
    padding = " " if text[:1] in "` " or text[-1:] in "` " else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


def inert(text: str) -> str:
    """Plain where that is safe. Otherwise the quoted parts, or else all of it, go into code spans."""
    if _is_harmless(text):
        return text
    pieces = _QUOTED.split(text)
    if all(map(_is_harmless, pieces[::2])) and all(pieces[2:-1:2]):
        return "".join(piece if _is_harmless(piece) else code(piece) for piece in pieces)
    return code(text)


def prose(text: str) -> str:
    """A sentence of ours, with names in backticks. It stays inert whatever the names hold."""
    pieces = re.split(r"`([^`]+)`", text)
    if all(map(_is_harmless, pieces[::2])) and all(pieces[2:-1:2]):
        return "".join(code(piece) if number % 2 else piece for number, piece in enumerate(pieces))
    words = re.findall(r"`[^`]+`(?=[\s,.:;)]|$)\S?|\S+", text)
    return " ".join(map(_inert_word, words))


def _inert_word(word: str) -> str:
    if named := re.fullmatch(r"`([^`]+)`([,.:;)]?)", word):
        return code(named[1]) + named[2]
    bare = word.rstrip(",.:;") or word
    return word if _is_harmless(word) else code(bare) + word[len(bare) :]


def cell(markdown: str) -> str:
    """A pipe ends a table's cell even inside a code span."""
    return markdown.replace("|", "\\|")


def fenced(text: str, language: str = "text") -> str:
    lines = visible_lines(text)
    fence = "`" * max(3, _longest_run(lines) + 1)
    return f"{fence}{language}\n{lines}\n{fence}"


def _is_harmless(text: str) -> bool:
    return bool(_HARMLESS.fullmatch(text)) and not _LIVE.search(text)


def _longest_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
