"""How a shard is named on the command line and in a workflow."""

import re

SHARD_FIX = "Write i/n, with i from 1 to n, such as 2/4."


def read_shard(text: str) -> tuple[int, int] | None:
    found = re.fullmatch(r"\s*([0-9]{1,4})\s*/\s*([0-9]{1,4})\s*", text)
    return (int(found[1]), int(found[2])) if found and 1 <= int(found[1]) <= int(found[2]) else None
