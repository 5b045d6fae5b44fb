"""The page: the verdict and provenance as HTML, and the cases as data for its script."""

import base64
import hashlib
import json
from collections import Counter
from collections.abc import Iterable
from importlib.resources import files
from typing import get_args

import jinja2
from markupsafe import Markup

from gate.model.record import UNNAMED, Record
from gate.model.trial import Trial
from gate.model.workflow import Stage
from gate.reports import phrases
from gate.reports.commands import commands
from gate.reports.escape import visible
from gate.reports.figures import figures
from gate.reports.html.provenance import describe_provenance
from gate.reports.html.rows import case_rows
from gate.reports.html.samples import choose_samples
from gate.reports.selection import by_change, worst_first


def render_html(record: Record, trials: Iterable[Trial]) -> str:
    """`trials` are the record's, with their outputs and tool calls. They are read once."""
    cases = worst_first(record.cases)
    samples, left_out = choose_samples(cases, trials)
    stages = Counter(case.stage for case in cases if not case.held_back)
    style, script = _asset("page.css"), _asset("page.js")
    return _template().render(
        record=record,
        phrases=phrases,
        unnamed=UNNAMED,
        figures=list(figures(record)),
        provenance=record.provenance and describe_provenance(record.provenance),
        commands=[step for step in commands(record) if step[1].isprintable()],
        changes={change: len(ids) for change, ids in by_change(cases).items()},
        stages={stage: stages[stage] for stage in get_args(Stage) if stages[stage]},
        left_out=len(left_out),
        content_policy=_content_policy(style, script),
        style=Markup(style),
        script=Markup(script),
        rows=_embedded(case_rows(cases, record.trials, samples, left_out)),
    )


def _asset(name: str) -> str:
    return files("gate.reports.html").joinpath(name).read_text(encoding="utf-8")


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    environment.filters |= {"prose": _prose, "sentence": phrases.sentence, "number": "{:,}".format}
    return environment.from_string(_asset("page.html"))


def _prose(text: str) -> Markup:
    """A sentence of ours, with names in backticks."""
    pieces = visible(text).split("`")
    if len(pieces) % 2 == 0:
        return Markup.escape(visible(text))
    return Markup().join(
        Markup("<code>{}</code>").format(piece) if number % 2 else piece
        for number, piece in enumerate(pieces)
    )


def _content_policy(style: str, script: str) -> str:
    """Only this style and this script apply, nothing can be fetched, and no text can become markup."""
    return (
        f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _embedded(value: object) -> Markup:
    """With no `<`, no text can end the element that holds it."""
    return Markup(json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"))
