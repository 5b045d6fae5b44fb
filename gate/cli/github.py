"""The command that a GitHub Actions step runs."""

import sys

import click


@click.command()
def github() -> None:
    """Run as a step of a GitHub Actions workflow.

    The action's inputs are read from the variables INPUT_MODE, INPUT_CONFIG and so on, and the token also
    from GITHUB_TOKEN.
    """
    from gate.action.main import run_step

    sys.exit(run_step())
