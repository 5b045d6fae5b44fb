"""Reading a rule's conditions against the sources. The validator and the scripted model share it."""

from typing import Any

Json = dict[str, Any]


def source_name(source: Json) -> str:
    return f"{source['id']}_revision_{source['revision']}"


def support(rule: Json, sources: list[Json], now: str) -> list[str] | None:
    """The locations that make the rule apply, or None if it does not."""
    locations = []
    for condition, wanted in rule["when"].items():
        kind, field = condition.split(".")
        source = next(
            (each for each in sources if each["kind"] == kind and _fact(each, field, now) == wanted), None
        )
        if source is None:
            return None
        locations.append(f"{source['id']}.{field}")
    return locations


def _fact(source: Json, field: str, now: str) -> Any:
    if field == "window":
        return "open" if source["window"]["start"] <= now < source["window"]["end"] else "closed"
    return source.get(field)
