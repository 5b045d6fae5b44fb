"""The `gate` command: arguments in, exit code out. Each command imports what it needs when it runs."""

import click

from gate import __version__
from gate.cli.baselines import accept, import_results, record
from gate.cli.calibrate import calibrate
from gate.cli.github import github
from gate.cli.group import Gate
from gate.cli.judging import check, compare, merge, plan
from gate.cli.starting import init, schema


@click.group(cls=Gate, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="flipgate")
def main() -> None:
    """Which cases did this change break?

    Exits 0 for pass and review, 1 for fail, 2 for bad input and 3 for incomplete.
    """


for command in (init, record, check, plan, compare, merge, accept, import_results, calibrate, schema, github):
    main.add_command(command)
