"""What holds between cases: variations follow their original, and no group lies in both splits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gate.checks import CHECKS
from gate.checks.base import Check
from gate.checks.negation import Not
from gate.errors import InputError, suggest
from gate.model.case import Case, CheckSpec
from gate.model.hashing import digest
from gate.model.paths import Tree
from gate.model.trial import FORBIDDEN_EFFECTS


def relate(cases: Mapping[str, Case], shared: Sequence[CheckSpec], tree: Tree) -> dict[str, Case]:
    related = {
        name: _varied(case, cases, shared, tree) if case.traits.variation_of else case
        for name, case in cases.items()
    }
    if any(case.traits.split == "held_back" for case in related.values()):
        _require_apart(related, tree)
    return related


def _varied(case: Case, cases: Mapping[str, Case], shared: Sequence[CheckSpec], tree: Tree) -> Case:
    """A variation must keep its original's outcome, and a decisive one must not."""
    name = str(case.traits.variation_of)
    original = cases.get(name)
    if original is None:
        raise _error(case, tree, f"there is no case `{name}` to vary", suggest(name, cases))
    if original.traits.variation_of:
        raise _error(case, tree, f"`{name}` is a variation itself", "Name the case that it varies.")
    if original.input == case.input:
        raise _error(
            case, tree, f"it has the same input as `{name}`, so it varies nothing", "Change its input."
        )
    inherited = [check for check in original.checks if check not in shared]
    if case.traits.decisive:
        kinds = {check.name: CHECKS[check.name] for check in inherited}
        outcome = [
            check
            for check in inherited
            if kinds[check.name].reads_output and issubclass(kinds[check.name], Check)
        ]
        if outcome and all(check in case.checks for check in outcome):
            raise _error(case, tree, f"it is decisive, yet expects what `{name}` does", "Say what changes.")
        if not outcome and len(case.checks) == len(shared):
            raise _error(
                case, tree, f"no check of `{name}` can tell that the outcome changed", "Add `expect`."
            )
        inherited = [check for check in inherited if check.name == FORBIDDEN_EFFECTS]
        inherited += [Not(checks=outcome).spec()] if outcome else []
    return replace(case, checks=(*case.checks, *(check for check in inherited if check not in case.checks)))


def _require_apart(cases: Mapping[str, Case], tree: Tree) -> None:
    """Tuning on one case of a group would give away the others."""
    first: dict[tuple[str, str], Case] = {}
    for case in cases.values():
        original = case.traits.variation_of or case.id
        ties = {"its input": digest(case.input), f"the original `{original}`": original}
        ties |= {f"the group `{case.traits.group}`": case.traits.group} if case.traits.group else {}
        for tie in ties.items():
            if (other := first.setdefault(tie, case)).traits.split != case.traits.split:
                problem = f"it shares {tie[0]} with `{other.id}`, and only one of them is held back"
                raise _error(case, tree, problem, "Put related cases in the same `split`.")


def _error(case: Case, tree: Tree, problem: str, fix: str) -> InputError:
    return InputError(
        file=tree.label(case.file), place=f"line {case.line}, case `{case.id}`", problem=problem, fix=fix
    )
