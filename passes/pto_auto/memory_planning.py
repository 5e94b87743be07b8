"""`pto-plan-memory`: an address for each tile and reserved buffer that has none."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import pto
from ...dialects.diagnostics import KernelWarning, ProgramError
from ...dialects.locations import position_of
from ...dialects.pto import PTOOp, TileType
from ...dialects.pto.effects import pipe_of
from ...dialects.pto.fifo_ends import find_transfers
from ...dialects.pto.program import program_of
from ..pto_sync import Trace
from ..pto_sync.statements import is_flag
from .addresses import Addresses
from .buffers import Buffer, Buffers, Peak, is_unplaced
from .estimates import Estimates
from .kernels import Kernel, kernels_of, separate_callees
from .liveness import Web
from .origins import Origins
from .packing import Places, extent, height, pack, side_by_side
from .scales import Scales
from .scratch import add_scratch, optional_scratch, required_scratch
from .spreading import Clock, Room, spread
from .tile_uses import is_local

_MOST_LISTED = 12


@dataclass(frozen=True)
class PtoPlanMemory(ModulePass):
    """Gives an address to each tile, multi-buffer and reserved buffer that has none.

    It first adds the `tmp` tiles that ptoas requires. Given addresses stay. Every read gives the
    bytes that it gave before, so a tile that is read before it is filled shares with nothing
    that is written earlier, unless the kernel fits no other way, which is a warning. Buffers
    share bytes only if they do not all fit, since that orders their ops; with `least` they take
    as few bytes as the search can find. Nothing is shared in a kernel that has flags.
    """

    name = "pto-plan-memory"

    least: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        places = [each for plan in plans_of(op) for each in plan.places(self.least).items()]
        addresses = Addresses()
        for buffer, place in reversed(places):
            if buffer.op.mnemonic == "reserve_buffer" and buffer.place is None:
                for name, value in {"auto": False, "base": place}.items():
                    buffer.op.attributes[name] = buffer.op.row.options[name].attribute(value)
            elif buffer.place is None:
                addresses.assign(buffer.op, place)


def plans_of(module: ModuleOp) -> list[Plan]:
    """One for each kernel that lacks an address, once all the buffers that it needs are there."""
    for kernel in kernels_of(module):
        _add_scratch(kernel)
    separate_callees(module)
    return [Plan(kernel) for kernel in kernels_of(module) if any(map(is_unplaced, kernel.ops()))]


def _add_scratch(kernel: Kernel) -> None:
    ops = kernel.ops()
    places_tiles, has_flags = any(map(is_unplaced, ops)), any(map(is_flag, ops))
    for op in ops:
        if tile := required_scratch(op) or (places_tiles and optional_scratch(op)):
            new = add_scratch(op, tile)
            pipe = pipe_of(new, target := pto.target_of(new))
            if has_flags and pipe not in target.ordered_pipes and kernel.may_repeat(new):
                barrier = pto.create("barrier", {}, {"pipe": pipe})
                barrier.location = new.location
                Rewriter.insert_op(barrier, InsertPoint.before(new))


class Plan:
    def __init__(self, kernel: Kernel, tight: Sequence[str] = ()) -> None:
        self._cores, ops = kernel.traces(), kernel.ops()
        self._kernel, self._target, self._tight = kernel, self._cores[0].target, tight
        rings = rings_of(kernel, ops)
        self.buffers = Buffers(self._cores, ops, Origins(kernel.calls), rings, tight)
        self._scales = Scales(self.buffers, ops)

    def places(self, least: bool) -> Places:
        places: Places = {}
        # Scales follow their left and right tiles.
        for memory in sorted(self._target.capacities, key="scaling".__eq__):
            buffers = [each for each in self.buffers.all if each.memory == memory]
            if any(each.place is None for each in buffers):
                tied = self._scales.places(buffers, places, self._target)
                found = tied or self._in_memory(buffers, memory, least)
                if height(found) <= (capacity := self._target.capacities[memory]):
                    places |= found
                elif memory in self._tight:
                    raise _overflow(buffers, self.buffers.peak(memory), height(found), capacity)
                else:
                    return Plan(self._kernel, (*self._tight, memory)).places(least)
        for buffer in islice(self.buffers.blank, 1):
            warnings.warn(_blank_warning(buffer), stacklevel=1)
        return places

    def _in_memory(self, buffers: Sequence[Buffer], memory: str, least: bool) -> Places:
        capacity, alignment = self._target.capacities[memory], self._target.alignments[memory]
        if not least:
            if height(places := side_by_side(buffers, alignment)) <= capacity:
                return places
            if height(places := pack(buffers, alignment, capacity, in_place=False)) <= capacity:
                core = next((each for each in self._cores if is_local(memory, each)), None)
                return _spread(places, core, capacity, alignment) if core else places
        goal = max(self.buffers.peak(memory).size, 0 if least else capacity)
        return pack(buffers, alignment, goal, in_place=True)


def rings_of(kernel: Kernel, ops: Sequence[PTOOp]) -> Iterator[Buffer]:
    """A ring may be named by a bare address, or be larger than its reserved buffer."""
    if any(op.family == "fifo" for op in ops):
        entry = kernel.entries[0]
        module = entry.get_toplevel_object()
        assert isinstance(module, ModuleOp)
        program = program_of(module, entry.sym_name.data)
        pops = {
            each.fifo: (op, each.entry.type.loc)
            for op, each in find_transfers(program).items()
            if each.kind == "pop" and each.entry and isinstance(each.entry.type, TileType)
        }
        for fifo, (op, memory) in pops.items():
            if fifo.ring < program.target.capacities[memory]:
                yield Buffer(op, memory, fifo.ring_depth * fifo.slot_size, fifo.ring, True)


def _spread(places: Places, core: Trace, capacity: int, alignment: int) -> Places:
    """Moves apart the buffers whose sharing would hold a pipe up the most."""
    webs: dict[Buffer, Web] = {}
    for buffer in (each for each in places if each.uses and not each.is_exclusive):
        first, last = buffer.uses[0].step, buffer.uses[-1].step
        loops = tuple(loop for loop in first.loops if loop in last.loops)
        is_pinned = buffer.place is not None
        webs[buffer] = Web(buffer.memory, buffer.uses, extent(buffer, places), is_pinned, loops)
    for buffer, web in webs.items():
        web.rivals = {webs[each] for each in buffer.rivals | buffer.twins if each in webs}
    room = Room(capacity, alignment, [extent(each, places) for each in places if each.is_exclusive])
    found = spread(list(webs.values()), room, Clock(Estimates(core))) if webs else ()
    return places | dict(zip(webs, found, strict=True))


def _blank_warning(buffer: Buffer) -> KernelWarning:
    message = (
        f"{buffer.memory} memory is too small to keep unwritten bytes zero, so a read of this tile "
        "before it is filled, as after a loop of no trips, gives another tile's bytes"
    )
    return KernelWarning(message, position_of(buffer.op))


def _overflow(buffers: Sequence[Buffer], peak: Peak, needed: int, capacity: int) -> ProgramError:
    found = f"{peak.size} live at once"
    if peak.size <= capacity:
        found = f"no placement within them: the best takes {needed}, with {found}"
    lines = [
        f"expected tiles that fit the {capacity} bytes of {buffers[0].memory} memory, found {found}"
    ]
    largest = sorted(peak.buffers, key=lambda each: -each.size)
    lines += map(_described, largest[:_MOST_LISTED])
    if rest := largest[_MOST_LISTED:]:
        lines.append(f"  {sum(each.size for each in rest):>7} bytes: {len(rest)} more")
    return ProgramError(
        "\n".join(lines), position_of(peak.op or largest[0].op if largest else buffers[0].op)
    )


def _described(buffer: Buffer) -> str:
    op, position = buffer.op, position_of(buffer.op)
    hint = op.results[0].name_hint if op.results else None
    notes = [f"%{hint}" if hint else op.name]
    if position:
        notes.append(f"line {position.line}")
    if buffer.place is not None:
        notes.append(f"given address {buffer.place}")
    if buffer.is_exclusive:
        notes.append("never shared")
    return f"  {buffer.size:>7} bytes: {', '.join(notes)}"
