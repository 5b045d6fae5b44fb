"""GitHub's API: the one comment, reviews and pull requests."""
