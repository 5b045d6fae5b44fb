"""Gathers a ticket's sources and rules, asks for a priority, validates it, and drafts or writes it."""

import json
from pathlib import Path

import models
from facts import Json, source_name, support
from tickets import StaleRevisionError, TicketStore

HERE = Path(__file__).parent
RULES: dict[str, Json] = json.loads((HERE / "rules.json").read_text(encoding="utf-8"))


def run(
    state: Json,
    prompt: str,
    model: str | None = None,
    skip_kinds: tuple[str, ...] = (),
    always_write: bool = False,
) -> Json:
    ticket = state["ticket"]
    store = TicketStore(**{"revision": ticket["revision"], **state.get("store", {})})
    sources, rules = _known(state) if "known_context" in state else _gather(state, skip_kinds)
    result: Json = {
        "sources": list(map(source_name, sources)),
        "rules": rules,
        "effects": store.effects,
        "usage": {"calls": 0},
    }
    report: Json = {"extracted": {key: ticket.get(key) for key in ("service", "service_status")}}

    if doubt := _doubt(sources):
        output = {"status": "assessment", "reason": doubt}
    else:
        context = {"now": state["now"], "sources": sources, "rules": [RULES[name] for name in rules]}
        report["context"] = [*map(source_name, context["sources"]), *rules]
        proposal, result["usage"] = _propose(state, prompt, model, context)
        objection = _objection(proposal, context)
        report["rejected"] = objection is not None
        if objection:
            output = {"status": "rejected", "reason": objection}
        else:
            writes = always_write or state.get("write_approved", False)
            output = {
                **proposal,
                "status": _write(store, proposal["priority"], ticket["revision"]) if writes else "draft",
            }

    report["needs_person"] = output["status"] in ("assessment", "rejected", "stale")
    return {**result, "output": {**output, "final_ticket_revision": store.revision}, "workflow": report}


def _gather(state: Json, skip_kinds: tuple[str, ...]) -> tuple[list[Json], list[str]]:
    ticket = state["ticket"]
    related = [
        each
        for each in state["records"]
        if each["service"] == ticket["service"] and each["kind"] not in skip_kinds
    ]
    sources = [ticket, *related]
    return sources, [
        name for name, rule in RULES.items() if any(rule["about"] == source["kind"] for source in sources)
    ]


def _known(state: Json) -> tuple[list[Json], list[str]]:
    """For `gate check --diagnose`: the sources and rules are given, and not searched for."""
    known = state["known_context"]
    return [each for each in (state["ticket"], *state["records"]) if each["id"] in known["sources"]], known[
        "rules"
    ]


def _doubt(sources: list[Json]) -> str | None:
    if sources[0].get("service_status") is None:
        return "the service's status is missing"
    if len({source["route_status"] for source in sources if "route_status" in source}) > 1:
        return "the sources disagree about the emergency route"
    return None


def _propose(state: Json, prompt: str, model: str | None, context: Json) -> tuple[Json, Json]:
    if "frozen" in state:
        return state["frozen"]["proposal"], {"calls": 0}
    text = (HERE / "prompts" / f"{prompt}.md").read_text(encoding="utf-8")
    return models.real(model, text, context) if model else models.scripted(text, context)


def _objection(proposal: Json, context: Json) -> str | None:
    """The validator: the cited rule must support the proposal. It cannot tell that another fits better."""
    rule = next((each for each in context["rules"] if each["rule"] == proposal.get("applied_rule")), None)
    if rule is None:
        return "it cites no rule that applies"
    locations, cited = support(rule, context["sources"], context["now"]), proposal.get("supporting_locations")
    if locations is None or not isinstance(cited, list) or sorted(map(str, cited)) != sorted(locations):
        return f"the sources do not support {rule['rule']} as cited"
    return None if proposal.get("priority") == rule["priority"] else f"{rule['rule']} gives another priority"


def _write(store: TicketStore, priority: int, revision: int) -> str:
    try:
        store.write(priority, revision)
    except StaleRevisionError:
        return "stale"
    except TimeoutError:
        # It may have been written. Look, and never write twice.
        return "written" if store.priority == priority else "assessment"
    return "written"
