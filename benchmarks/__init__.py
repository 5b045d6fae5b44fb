"""Measurements of the product. Each module is a command: `python -m benchmarks.NAME`."""
