"""Printing, whatever the terminal can take."""

import os
import sys

import click

from gate.reports.escape import encodable, for_log


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def show(text: str) -> None:
    """Whatever the terminal's encoding, the report is printed and the exit code is the verdict's."""
    try:
        click.echo(encodable(text, sys.stdout.encoding), nl=False)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def complain(first: str, *more: str) -> None:
    click.echo("\n".join(map(for_log, (f"Error: {first}", *more))), err=True)
