"""Chooses flags and barriers: one for each op's latest conflicts, less all that others imply."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import count

from xdsl.dialects import scf
from xdsl.dialects.builtin import IndexType

from ...dialects.pto import constant_of
from ...dialects.pto_machine.actions import Flag
from ...dialects.pto_machine.targets import FLAG_IDS
from . import findings
from .aliasing import Across, Aliasing
from .checking import MEMORIES, unfold
from .events import Conflict, Events
from .flag_ids import are_too_many, assign_ids
from .ordering import Ordering
from .pacing import in_best_order
from .paths import TooManyPaths
from .plan import Gap, Outline, Part, Sync, by_gap
from .statements import Branch, Loop, Step, Trace, walk

_MAX_DEPTH = 4
"""The most trips by which one pipe is let run ahead of another, with one id for each."""


def plan_sync(trace: Trace, reserved: Collection[Flag], *, trusting: bool) -> dict[Gap, list[Part]]:
    """The ops that order the trace's conflicts. The trace is of no use afterwards."""
    outline = Outline(trace)
    # The second attempt follows no addresses or conditions, so its graph is as long as the code.
    for memories in (MEMORIES, (None,)):
        with suppress(TooManyPaths):
            return _Planner(outline, memories, trusting).plan(reserved)
    raise findings.too_many_paths(trace)


class _Planner:
    def __init__(self, outline: Outline, memories: Sequence[int | None], trusting: bool) -> None:
        self._trace, self._outline, self._memories = outline.trace, outline, memories
        self._aliasing = Aliasing(outline.trace, always_trusts=trusting)
        self._syncs: list[Sync] = []
        self._tried: set[tuple[str, str, Gap, Gap, int]] = set()
        self._spare_ids = count(FLAG_IDS, _MAX_DEPTH)
        self._spliced: dict[Step, Sync] = {}
        self._events: Events | None = None

    def plan(self, reserved: Collection[Flag]) -> dict[Gap, list[Part]]:
        # The flags for tiles order most global accesses too, which saves proving those apart.
        self._add(self._analyse(rough := self._memories[-1:]), on_chip=True)
        while self._add(ordering := self._analyse(rough), on_chip=False):
            pass
        self._prune(ordering)
        # Following conditions is slow, so it waits for the ids unless it may save some.
        may_shrink = any(isinstance(each, Branch | Loop) for each in walk(self._trace.body))
        if may_shrink and are_too_many(self._syncs, reserved):
            self._prune(self._analyse(self._memories))
        self._syncs, is_as_planned = assign_ids(self._syncs, reserved)
        if may_shrink or not is_as_planned:
            self._prune(self._analyse(self._memories))
        parts = [part for sync in self._syncs for part in sync.parts()]
        standing = (sync for sync in self._syncs if sync.is_standing)
        for flag in sorted({sync.flag(turn) for sync in standing for turn in range(sync.depth)}):
            parts += self._outline.ends_of(flag)
        return in_best_order(self._outline, by_gap(parts))

    def _analyse(self, memories: Sequence[int | None]) -> Ordering:
        self._spliced = self._outline.splice(self._syncs)
        attempts = (unfold(self._trace.body, memory) for memory in memories)
        if not (paths := next(filter(None, attempts), None)):
            raise TooManyPaths
        self._events = self._events or Events(self._trace, paths.nodes, self._aliasing)
        return Ordering(paths.nodes, self._events)

    def _add(self, ordering: Ordering, *, on_chip: bool) -> bool:
        """Whether anything was unordered."""
        unordered: dict[int, int] = {}
        for at, event in enumerate(ordering.event_at):
            if event is not None and (bits := ordering.unordered(at)):
                unordered[event] = unordered.get(event, 0) | bits
        found = [
            sync
            for event, bits in sorted(unordered.items())
            for sync in self._remedies(ordering.events, event, bits, on_chip)
        ]
        for sync in _without_dominated(found):
            self._tried.add(_identity(sync))
            sync.id = next(self._spare_ids)
            self._syncs.append(sync)
        return bool(found)

    def _remedies(self, events: Events, later: int, bits: int, on_chip: bool) -> Iterator[Sync]:
        """For each pipe, and for each loop that can carry a conflict: the latest such op."""
        for groups in events.by_pipe_and_level(later, bits):
            covered = 0
            for level, group in groups:
                if 0 < level <= covered:
                    break
                for bit, conflict in events.conflicts(later, group, on_chip=on_chip):
                    if sync := self._remedy(conflict):
                        covered = covered if level else len(sync.wait.run.loops)
                        yield sync
                        break
                    # Both lie in one call of a function that has flags of its own.
                    events.clear(later, bit)

    def _remedy(self, conflict: Conflict) -> Sync | None:
        earlier, later, across = conflict
        first, second = self._outline.gaps_before(earlier.step, later.step)
        run, pipes = first.run, (earlier.pipe, later.pipe)
        if first.at >= second.at and not (across and across.loop in run.loops):
            return None
        holders = run.statements[second.at], run.statements[first.at]
        hoists = holders[0] is not later.step, holders[1] is not earlier.step
        sync = Sync(*pipes, first.next, second, hoists=hoists)
        if sync.is_barrier:
            sync.set = second
        elif across and first.at < second.at:
            # Only a later trip needs it, so this trip's ops need not wait.
            sync.wait = Gap(run, len(run.statements))
        elif across:
            may_rotate = across.loop is run.owner and None not in self._memories
            sync.depth = self._distance(conflict) if may_rotate else 1
            sync.depth = 1 if _identity(sync) in self._tried else sync.depth
        return sync

    def _distance(self, conflict: Conflict) -> int:
        """How many trips lie between two uses of one buffer, where the trips take turns."""
        earlier, later, across = conflict
        assert across
        pairs = [
            (a, b)
            for a in earlier.step.touches
            for b in later.step.touches
            if (a.access.role, b.access.role) == (earlier.access.role, later.access.role)
            and (a.access.part != earlier.access.part or b.access.part != later.access.part)
        ]
        loop, op = across.loop, across.loop.op
        if not (isinstance(op, scf.ForOp) and op.lb.type == IndexType() and constant_of(op.step)):
            return 1
        for distance in range(1, _MAX_DEPTH):
            if not pairs or any(
                self._aliasing.may_overlap(*pair, Across(loop, distance)) for pair in pairs
            ):
                return distance
        return _MAX_DEPTH

    def _prune(self, ordering: Ordering) -> None:
        """Those that hold back the most go first, since each may be implied by the others."""
        nodes: dict[Sync, list[int]] = {sync: [] for sync in self._syncs}
        for at, node in enumerate(ordering.nodes):
            if node.step in self._spliced:
                nodes[self._spliced[node.step]].append(at)
        by_harm = sorted(self._syncs, key=_harm, reverse=True)
        removed = {sync for sync in by_harm if ordering.mute(nodes[sync])}
        self._syncs = [sync for sync in self._syncs if sync not in removed]


def _identity(sync: Sync) -> tuple[str, str, Gap, Gap, int]:
    return sync.source, sync.destination, sync.set, sync.wait, sync.depth


def _harm(sync: Sync) -> tuple[bool, ...]:
    return sync.source == "ALL", *sync.hoists, sync.depth == 1, sync.is_standing


def _without_dominated(syncs: list[Sync]) -> Iterator[Sync]:
    """A flag adds nothing if another of its kind is set no earlier and waited for no later.

    One with a hoisted wait may yet be pruned, so it stands in for none with a later wait.
    """
    latest: dict[object, int] = {}
    for sync in sorted(syncs, key=lambda each: (each.wait.rank, -each.set.rank, each.hoists)):
        kind = sync.source, sync.destination, sync.wait.run, sync.is_standing, sync.depth
        here = *kind, sync.wait.at
        if max(latest.get(kind, -1), latest.get(here, -1)) < sync.set.at:
            latest[here if sync.hoists[0] else kind] = sync.set.at
            yield sync
