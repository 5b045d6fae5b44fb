"""Where, and as whom, the user's code runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Environment:
    root: Path
    """The checkout that holds this side's code."""
    folder: Path
    """The folder of gate.yml in it: the working directory, and the first place for imports."""
    python: str
    variables: Mapping[str, str]
    """All that the user's code gets. Nothing else is inherited."""
    user: tuple[int, int] | None = None
    """The user and group to run as, or None for the caller's."""
    candidate_root: Path | None = None
    """For a control, the checkout that it must take nothing from."""
