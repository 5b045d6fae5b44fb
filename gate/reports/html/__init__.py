"""One self-contained page. Python decides what it says, and its script only lays that out as text."""

from gate.reports.html.page import render_html

__all__ = ["render_html"]
