"""Races and hangs, in the user's terms."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ....dialects.diagnostics import Fault
from ....dialects.pto_machine import wording
from ....dialects.pto_machine.actions import Flag, GetToken, TilePart
from ....dialects.pto_machine.wording import VERBS, Site
from .clocks import Event, Lane
from .footprints import Footprint
from .races import Conflict
from .signals import Need
from .steps import Argument


class Peer(NamedTuple):
    core: Lane
    sent: int
    """Its signals so far."""
    has_ended: bool


class Waiter(NamedTuple):
    core: Lane
    site: Site
    need: Need
    peer: Peer | None
    """The first that is behind. `None` if the kernel runs on no core that could signal."""
    blocked_pipes: Sequence[tuple[Flag | GetToken, Site]]


def core_name(lane: Lane) -> str:
    return f"{lane.core} of block {lane.block}"


def race(conflict: Conflict, arguments: Sequence[Argument], used: Collection[Flag]) -> Fault:
    earlier, later, (mode, part, _) = conflict.earlier, conflict.later, conflict.access
    first, last = conflict.bytes
    if isinstance(part, TilePart):
        place = f"bytes {first} to {last} of {part.memory} memory"
    else:
        name, address, _ = argument = arguments[int(part.argument)]
        place = f"bytes {first - address} to {last - address} of '{name}'"
        for other in arguments:
            if other != argument and 0 <= first - other.address < other.size:
                place += f" (shared with '{other.name}')"
    on_one_core = core_name(earlier.lane) == core_name(later.lane)

    def named(event: Event) -> str:
        core = "" if on_one_core else f" of {core_name(event.lane)}"
        return f"{event.site} on PIPE_{event.pipe}{core}"

    message = (
        f"expected {_remedy(conflict, on_one_core, used)}, found a race: {named(later)} "
        f"{VERBS[mode]} {place}, which {named(earlier)} {VERBS[conflict.earlier_mode]}"
    )
    return Fault("race", message, later.site.position)


def _remedy(conflict: Conflict, on_one_core: bool, used: Collection[Flag]) -> str:
    earlier, later = conflict.earlier, conflict.later
    after, before = f"after {earlier.site.line}", f"before {later.site.line}"
    if earlier.lane.block != later.lane.block:
        are_writes = "read" not in (conflict.earlier_mode, conflict.access.mode)
        other = "only atomic updates" if are_writes else "no writes"
        return (
            f"a pto.syncall between the two blocks' accesses, or {other} to bytes that they share"
        )
    if not on_one_core and earlier.site == later.site:
        return "each vector core to pick bytes of its own by pto.get_subblock_idx"
    if not on_one_core:
        return f"a pto.sync.set <PIPE_{earlier.pipe}> {after} and its pto.sync.wait {before}"
    return wording.remedy(earlier.pipe, later.pipe, earlier.site, later.site, used)


def use_after_free(use: Site, free: Site, memory: str, slot: Footprint) -> Fault:
    message = (
        f"expected a popped tile to be used only until it is freed, found a race: {use} uses the "
        f"slot at bytes {slot.start} to {slot.end - 1} of {memory} memory, which {free} gave back"
    )
    return Fault("race", message, use.position)


def flag_set_twice(flag: Flag, again: Site, first: Site) -> Fault:
    return Fault("race", wording.set_twice(flag, again, first), again.position)


def flag_left_set(flag: Flag, site: Site) -> Fault:
    return Fault("race", wording.left_set(flag), site.position)


def stuck_pipes(
    core: Lane, blocked: Sequence[tuple[Flag | GetToken, Site]], stalled_at: Site | None
) -> Fault:
    message = (
        f"expected a set for each wait, found a hang on {core_name(core)}: "
        f"{'; '.join(wording.waits(blocked))}; and {wording.stall(stalled_at)}"
    )
    return Fault("hang", message, blocked[0][1].position)


def stuck_cores(waiters: Sequence[Waiter], total: int) -> Fault:
    """`waiters` is the first few of that many."""
    parts: list[str] = []
    for core, site, need, peer, blocked_pipes in waiters:
        id = f" (id {need.wait.id})" if "semaphore" in need.wait.channel else ""
        sender = "a core for which the kernel has no code"
        if peer:
            state = "ended after" if peer.has_ended else "sent"
            sender = f"{core_name(peer.core)}, which has {state} {peer.sent}"
        parts.append(
            f"{core_name(core)} waits in {site} for signal {need.signals} "
            f"on {need.wait.channel}{id} from {sender}"
        )
        parts += (f"its {each}" for each in wording.waits(blocked_pipes))
    if total > len(waiters):
        parts.append(f"and {total - len(waiters)} more cores wait")
    message = f"expected a signal for each wait, found a hang: {'; '.join(parts)}"
    return Fault("hang", message, waiters[0].site.position)
