"""`pto-schedule`: buffers, addresses and an order of ops that let a kernel's pipes overlap."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from ...dialects.pto_machine.targets import FLAG_IDS
from ..pto_sync import Branch, Loop, Trace, walk
from .addresses import Addresses
from .buffering import choose_copies
from .estimates import Estimates, first_room
from .kernels import auto_cores, traced_again
from .liveness import Web, find_webs
from .memory_planning import PtoPlanMemory
from .reordering import reorder
from .spreading import Clock, Room, spread
from .tile_uses import TileUses, is_local, is_private
from .unrolling import can_unroll, inline_only_arm, inline_only_trip, unroll


@dataclass(frozen=True)
class PtoSchedule(ModulePass):
    """Lets the pipes overlap, by removing what makes one wait for another without need.

    It starts with `pto-plan-memory`. It unrolls a loop whose trips gain from buffers of their own,
    by at most `buffers` and adding at most `growth` ops to a core. It then moves tiles, also those
    with a given address, so that bytes are reused as late as capacity allows, and reorders the ops
    of straight code.

    Every read gives the bytes that it gave before. Global stores, atomics, FIFO ops and signals
    keep their order. FIFO rings, tiles that another core reaches and tiles whose uses cannot all
    be followed keep their addresses. A kernel that has flags is only planned.
    """

    name = "pto-schedule"

    buffers: int = 4
    growth: int = 2000

    def __post_init__(self) -> None:
        if not 1 <= self.buffers <= FLAG_IDS:
            raise ValueError(f"expected 1 to {FLAG_IDS} buffers, found {self.buffers}")
        if self.growth < 0:
            raise ValueError(f"expected a growth of at least 0, found {self.growth}")

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PtoPlanMemory().apply(ctx, op)
        for core in auto_cores(op):
            self._schedule(_Core(*core))

    def _schedule(self, core: _Core) -> None:
        core = core.unrolled(choose_copies(core.estimates, core.webs, self.buffers, self.growth))
        clock, places = Clock(core.estimates), dict[Web, int]()
        for webs, room in core.memories.values():
            homes = (*room.reserved, *(web.home for web in webs))
            if webs and not any(map(is_private, homes)):
                places.update(zip(webs, spread(webs, room, clock), strict=True))
        reorder(core.uses, core.estimates, places)
        Addresses().move(places)
        for statement in reversed(list(walk(core.trace.body))):
            if isinstance(statement, Branch) and core.uses.can_change(statement.op):
                inline_only_arm(statement)


class _Core:
    """What is known of one core's code as it stands."""

    def __init__(self, trace: Trace, functions: Sequence[FuncOp], shared: Collection[str]) -> None:
        self.trace, self._functions, self._shared = trace, functions, shared
        self.uses, self.estimates = TileUses(trace, functions), Estimates(trace)
        self.memories: dict[str, tuple[list[Web], Room]] = {}
        """Those that no other core touches."""
        for memory, capacity in trace.target.capacities.items():
            if is_local(memory, trace) and memory not in shared:
                reserved = [taken for name, taken in self.uses.reserved if name == memory]
                self.memories[memory] = (
                    [],
                    Room(capacity, trace.target.alignments[memory], reserved),
                )
        self.webs = [web for web in find_webs(self.uses) if web.memory in self.memories]
        for web in self.webs:
            self.memories[web.memory][0].append(web)

    def unrolled(self, copies: Mapping[Loop, int]) -> _Core:
        is_changed = False
        for loop in reversed([each for each in walk(self.trace.body) if isinstance(each, Loop)]):
            op, count = loop.op, copies.get(loop, 1)
            trips = self.estimates.counted_trips(loop) if self.uses.can_change(op) else None
            is_single = trips == count and isinstance(first_room(loop), int)
            if count > 1 or (is_single and can_unroll(loop, self.trace)):
                assert isinstance(op, scf.ForOp)
                if count > 1:
                    unroll(op, count, is_exact=trips is not None and trips % count == 0)
                if is_single:
                    inline_only_trip(op)
                is_changed = True
        if not is_changed:
            return self
        return _Core(traced_again(self.trace), self._functions, self._shared)
