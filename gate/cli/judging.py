"""The commands that give a verdict."""

import sys
from typing import TYPE_CHECKING, Any, NoReturn

import click

from gate.cli.options import (
    ManyValues,
    ToleranceType,
    config_option,
    report_options,
    show,
    threshold_option,
    variant_option,
    wants_colour,
)

if TYPE_CHECKING:
    from gate.model.record import Record
    from gate.pipeline.outputs import ReportFiles


@click.command()
@config_option
@click.option("--base", metavar="REF", help="The commit to compare with. [default: the merge base]")
@variant_option
@click.option(
    "--against", metavar="NAME", help="Compare with this variant, run live, and not with the baseline."
)
@click.option(
    "--tolerance", type=ToleranceType(), help='Regressions allowed, such as 1 or "2%". Overrides the policy.'
)
@click.option("--fail-fast", is_flag=True, help="Stop as soon as the verdict is fail.")
@report_options
def check(files: "ReportFiles", **options: Any) -> None:
    """Run the cases, and judge them against the baseline."""
    from gate.cli.progress import choose_progress
    from gate.pipeline import check as pipeline
    from gate.pipeline.benches import Surroundings
    from gate.store.journal import Journal

    if options["base"] and options["against"]:
        raise click.UsageError("--base and --against each name what to compare with. Give one of them.")
    with Journal() as journal:
        record = pipeline.check(
            pipeline.CheckOptions(**options), Surroundings(journal, progress=choose_progress())
        )
        files.write(record, journal)
    _finish(record)


@click.command(cls=ManyValues)
@click.option(
    "--baseline", metavar="FILE...", multiple=True, required=True, help="Results before, one file a run."
)
@click.option(
    "--candidate", metavar="FILE...", multiple=True, required=True, help="Results now, one file a run."
)
@click.option("--tolerance", type=ToleranceType("auto"), help='Regressions allowed, such as 1, "2%" or auto.')
@threshold_option
@report_options
def compare(files: "ReportFiles", **options: Any) -> None:
    """Judge result files. It needs no gate.yml, and runs nothing."""
    from gate.pipeline import compare as pipeline

    record = pipeline.compare(pipeline.CompareOptions(**options))
    files.write(record)
    _finish(record)


def _finish(record: "Record") -> NoReturn:
    from gate.reports.terminal import render_terminal

    show(render_terminal(record, colour=wants_colour()))
    sys.exit(record.exit_code)
