"""Keeping pydantic's plugins out of the gate. One such as Logfire's can double its start-up."""

import os

_SWITCH = "PYDANTIC_DISABLE_PLUGINS"
SET_BY_THE_GATE = frozenset({_SWITCH} - os.environ.keys())
"""The user's code does not get these."""


def disable_plugins() -> None:
    os.environ.setdefault(_SWITCH, "__all__")
