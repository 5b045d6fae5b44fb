"""The GitHub Action: inputs in, exit code out."""
