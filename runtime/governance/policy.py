"""Allows or denies each op of the semantic program, before anything runs."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

from ...dialects.diagnostics import Fault
from .registry import Backend, Status, status
from .semantics import SemanticOp, Semantics
from .trace import Decision


class Ruling(NamedTuple):
    allow: bool
    reason: str = ""
    status: Status | None = None
    """The least that the back end must have for the op's family."""


Policy = Callable[[SemanticOp], Ruling | tuple[bool, str] | bool]


def rulings_on(semantics: Semantics, policy: Policy) -> list[tuple[SemanticOp, Ruling]]:
    """In order, up to the first denial."""
    rulings: list[tuple[SemanticOp, Ruling]] = []
    for op in (each for each in semantics.ops if each.family):
        rulings.append((op, ruling := _as_ruling(policy(op), op)))
        if not ruling.allow:
            break
    return rulings


def _as_ruling(answer: Any, op: SemanticOp) -> Ruling:
    """Nothing counts as a yes for being merely truthy."""
    match answer:
        case bool():
            return Ruling(answer)
        case (bool() as allow, str() as reason):
            return Ruling(allow, reason)
        case Ruling(bool(), str(), Status() | None):
            return answer
        case _:
            expected = f"a Ruling or a bool from the policy for {op.name}"
            raise TypeError(f"expected {expected}, found {answer!r:.80}")


def decide(
    rulings: list[tuple[SemanticOp, Ruling]], backend: Backend
) -> tuple[tuple[Decision, ...], Fault | None]:
    """No reason names the back end, since reasons are hashed."""
    decisions: list[Decision] = []
    status_for = cache(partial(status, backend))
    # A denial comes first, so that it is the same whatever the back end's status.
    is_denied = not all(ruling.allow for _, ruling in rulings)
    for op, (allow, reason, least) in rulings:
        message = f"expected an op that the policy allows, found {op.name}"
        message += f": {reason}" if reason else ""
        if not is_denied and least and op.family and (found := status_for(op.family)) < least:
            allow, reason = False, f"the back end must be {least}"
            message = f"expected a back end that is {least} for {op.family}, as the policy demands"
            message += f", found that {backend.name} is {found}"
        decisions.append(Decision(op.ordinal, allow, reason))
        if not allow:
            return tuple(decisions), Fault("denied", message, op.position)
    return tuple(decisions), None
