"""Flipgate: a required check for pull requests that change a prompt, a model or an agent."""

__version__ = "0.1.0"
