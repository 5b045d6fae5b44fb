"""Revisions, diffs and checkouts. Nothing here changes the user's index, branches or working tree."""
