"""The checker's errors, in the words that the machine uses when it meets them in a run."""

from collections.abc import Collection, Iterable

from xdsl.ir import Operation

from ...dialects.diagnostics import ProgramError
from ...dialects.locations import position_of
from ...dialects.pto.descriptors import within
from ...dialects.pto_machine import wording
from ...dialects.pto_machine.actions import Flag, GlobalPart, SetFlag, TilePart, WaitFlag
from ...dialects.pto_machine.targets import FLAG_IDS
from ...dialects.pto_machine.wording import Site
from ...dialects.source.names import argument_names
from .aliasing import is_constant, shared_bytes
from .events import Conflict
from .paths import FlagFault
from .statements import PRIVATE_SPACING, Loop, Touch, Trace

_UNDECIDED = "cannot decide"


def _site(op: Operation) -> Site:
    return Site(op.name.removeprefix("pto."), position_of(op))


def _named(touch: Touch) -> str:
    return f"{_site(touch.step.op)} on PIPE_{touch.pipe}"


def pair(conflict: Conflict) -> str:
    return f"{_named(conflict.later)} and {_named(conflict.earlier)}"


def race(
    conflict: Conflict, skipped: Loop | None, used: Collection[Flag], trace: Trace
) -> ProgramError:
    earlier, later, across = conflict
    sites = _site(earlier.step.op), _site(later.step.op)
    remedy = wording.remedy(earlier.pipe, later.pipe, *sites, used)
    place, is_certain = _place(conflict, trace)
    found = "a race" if is_certain else f"what may be a race ({_UNDECIDED} whether they overlap)"
    message = (
        f"expected {remedy}, found {found}: {_named(later)} {wording.VERBS[later.access.mode]} "
        f"{place}, which {_named(earlier)} {wording.VERBS[earlier.access.mode]}"
    )
    if across:
        message += f" in an earlier trip of the loop at {_site(across.loop.op).line}"
    if skipped:
        message += f", if the loop at {_site(skipped.op).line} has no trips"
    return ProgramError(message, sites[1].position)


def _place(conflict: Conflict, trace: Trace) -> tuple[str, bool]:
    """And whether they certainly share bytes, provided that neither is empty."""
    first, second = conflict.earlier.access.part, conflict.later.access.part
    is_same_trip = not conflict.across
    if isinstance(first, TilePart) and isinstance(second, TilePart):
        if not is_constant((first[:5], second[:5])):
            return f"{second.memory} memory", is_same_trip and first.address == second.address
        shared = shared_bytes(first, second)
        start, last = shared[0] % PRIVATE_SPACING, shared[-1] % PRIVATE_SPACING
        owners = [f"the tile of {_site(op)}" for op in trace.allocations_at(shared[0])]
        return (
            f"bytes {start} to {last} of {owners[0] if owners else f'{first.memory} memory'}",
            True,
        )
    assert isinstance(first, GlobalPart) and isinstance(second, GlobalPart)
    if not isinstance(second.argument, int):
        return "global memory", False
    name = f"'{argument_names(trace.function)[second.argument]}'"
    if not is_constant((first, second)) or first.argument != second.argument:
        return name, first[:2] == second[:2] and is_same_trip
    ends = (
        each.offset_of(each.rows - 1, each.cols - 1) + each.element_bytes
        for each in (first, second)
    )
    return f"bytes {max(first.offset, second.offset)} to {min(ends) - 1} of {name}", True


def flag_fault(fault: FlagFault) -> ProgramError:
    kind, at, culprits = fault
    here = at and _site(at.op)
    flags = [
        (action.flag, _site(step.op))
        for step, action in culprits
        if isinstance(action, SetFlag | WaitFlag)
    ]
    if here and kind == "unknown id":
        expected = "expected an id that takes few values, such as a remainder"
        return ProgramError(f"{expected}, found another, and {_UNDECIDED} its flag", here.position)
    (flag, site), stuck = flags[0], "; ".join(wording.waits(flags))
    if here and kind == "set twice":
        return ProgramError(wording.set_twice(flag, here, site), here.position)
    if kind == "high id":
        return ProgramError(within("an id").format(0, FLAG_IDS - 1, flag.id), site.position)
    if kind == "left set":
        return ProgramError(wording.left_set(flag), site.position)
    if here and kind == "long wait":
        found = f"that {stuck} beyond {here.line}, and {_UNDECIDED} what follows"
    else:
        found = f"a hang: {stuck}" + (
            "" if isinstance(at, Loop) else f"; and {wording.stall(here)}"
        )
    return ProgramError(f"expected a set for each wait, found {found}", site.position)


def too_many_paths(trace: Trace) -> ProgramError:
    message = (
        f"expected fewer conditions at once, found too many to follow, and {_UNDECIDED} "
        "which paths can be taken"
    )
    return ProgramError(message, position_of(trace.function))


def all_of(errors: Iterable[ProgramError]) -> ProgramError:
    """One error that prints them all, a line each, in the order of the source."""
    unique = {str(error): error for error in errors}.values()
    first, *rest = sorted(unique, key=lambda error: (error.position or ("", 0, 0), error.message))
    return ProgramError("\n".join([first.message, *map(str, rest)]), first.position)
