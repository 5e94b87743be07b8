"""The buffers of a kernel, and which of them may share bytes."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

from xdsl.ir import SSAValue

from ...dialects.pto import PTOOp, TileType, constant_of
from ...dialects.pto.descriptors import DESCRIBERS, allocated_type
from ...dialects.pto.regions import POINTWISE_FAMILIES, narrow_role
from ...dialects.pto_machine.actions import Access, TilePart
from ...dialects.pto_machine.layouts import Layout
from ...dialects.pto_machine.targets import Target
from ..pto_sync import Loop, Step, Trace, span_of
from ..pto_sync.aliasing import is_constant
from ..pto_sync.statements import PRIVATE_SPACING
from .liveness import overlap, pending_reads
from .origins import Origins
from .tile_uses import ALLOCATIONS, Use, effects_of, is_exact, is_local


@dataclass(eq=False)
class Buffer:
    op: PTOOp
    memory: str
    size: int
    place: int | None = None
    """Its first byte, if that is given."""
    is_exclusive: bool = False
    """It shares bytes with nothing, since its uses cannot all be put in order."""
    uses: list[Use] = field(default_factory=list[Use], repr=False)
    rivals: set[Buffer] = field(default_factory=set["Buffer"], repr=False)
    """These share no byte with it."""
    twins: set[Buffer] = field(default_factory=set["Buffer"], repr=False)
    """These start where it does, so that an op runs in place, or else share no byte with it."""


class Peak(NamedTuple):
    """The buffers that are live at an op. No placement takes fewer bytes."""

    size: int
    op: PTOOp | None
    buffers: Sequence[Buffer]


def is_unplaced(op: PTOOp) -> bool:
    return (op.mnemonic in ALLOCATIONS and "addr" not in op.roles) or bool(op.option("auto"))


class Buffers:
    """Of the cores of one kernel, whose ops are `ops`. `rings` lie at given addresses.

    In the `tight` memories, a buffer is not live before anything can have written it.
    """

    def __init__(
        self,
        cores: Sequence[Trace],
        ops: Sequence[PTOOp],
        origins: Origins,
        rings: Iterable[Buffer],
        tight: Collection[str],
    ) -> None:
        self._origins, self._target, self._tight = origins, cores[0].target, tight
        self.blank: dict[Buffer, None] = {}
        """Those whose unwritten bytes may then be read, and be another's instead of zeros."""
        self._made = {op: made for op in ops if (made := _buffer_of(op, self._target))}
        self.all = [*self._made.values(), *rings]
        self._crowds: list[tuple[PTOOp, set[Buffer], list[tuple[Buffer, Buffer]]]] = []
        for core in cores:
            self._survey(core)
        for op, buffer in self._made.items():
            if buffer.uses and "addr" in op.roles and constant_of(op.roles["addr"]) is None:
                _narrow(buffer)
        steps = {step.op for core in cores for step in core.steps if step.works}
        for op in ops:
            if not (op in steps or op.mnemonic in DESCRIBERS or op.family == "scale_address"):
                for buffer in (each for value in op.operands for each in self.behind(value)):
                    buffer.is_exclusive |= op.family != "fifo"

    def behind(self, value: SSAValue) -> list[Buffer]:
        """Those that an operand may lie in."""
        if not isinstance(value.type, TileType):
            return []
        return [self._made[op] for op in self._origins.of(value) if op in self._made]

    def _survey(self, core: Trace) -> None:
        starts = {op: (at + 1) * PRIVATE_SPACING for at, op in enumerate(core.private)}
        uses = {step: list(self._uses(step, core, starts)) for step in core.steps}
        owner = {
            use: self._made[use.allocation]
            for each in uses.values()
            for use in each
            if use.allocation
        }
        has_flags = core.has_flags
        for use, buffer in owner.items():
            buffer.uses.append(use)
            buffer.is_exclusive |= has_flags or not is_local(buffer.memory, core)
        births = _births(core, (each for each in self.all if each.memory in self._tight))
        pending = pending_reads(core, uses)
        for time, step in enumerate(uses):
            if step not in pending:
                continue
            live, twins = {owner[use] for use in pending[step]}, list[tuple[Buffer, Buffer]]()
            if unborn := [each for each in births if time < births[each] and each in live]:
                self.blank |= dict.fromkeys(unborn)
                live.difference_update(unborn)
            for write in (use for use in uses[step] if use.effect != "read"):
                for other in live:
                    part_ways(owner[write], other)
            for first, second in combinations(uses[step], 2):
                one, other = owner[first], owner[second]
                if one is other or first.effect == second.effect == "read":
                    continue
                if _can_coincide(first, second, self._target):
                    one.twins.add(other)
                    other.twins.add(one)
                    twins.append((one, other))
                else:
                    part_ways(one, other)
            assert isinstance(step.op, PTOOp)
            self._crowds.append((step.op, live | {owner[use] for use in uses[step]}, twins))

    def _uses(self, step: Step, core: Trace, starts: dict[PTOOp, int]) -> Iterator[Use]:
        op, touches = step.op, {each.access.role: each for each in step.touches}
        assert isinstance(op, PTOOp)
        for at, value in enumerate(op.operands if touches else ()):
            role = op.role_names[at]
            _, pipe, access = touches.get(role) or (step, step.works[0].pipe, None)
            for buffer in self.behind(value):
                start = starts[buffer.op] if buffer.place is None else buffer.place
                home = range(start, start + buffer.size)
                part = access.part if access and is_exact(op, role, core.values[value]) else None
                if not isinstance(part, TilePart):
                    part = _reach(access if role != "lists" else None, buffer.memory, home)
                if overlap(range(*span_of(part)), home):
                    for effect in effects_of(op, role, access, core):
                        yield Use(step, pipe, effect, part, at, buffer.op, home)

    def peak(self, memory: str) -> Peak:
        """Buffers that share bytes with nothing count as live throughout."""
        always = {each for each in self.all if each.is_exclusive and each.memory == memory}
        best = Peak(_bytes_of(always), None, list(always))
        for op, crowd, twins in self._crowds:
            live = always | {each for each in crowd if each.memory == memory}
            saved = (
                min(one.size, other.size)
                for one, other in twins
                if other not in one.rivals and {one, other} <= live - always
            )
            if (size := _bytes_of(live) - max(saved, default=0)) > best.size:
                best = Peak(size, op, list(live))
        return best._replace(buffers=[each for each in self.all if each in best.buffers])


def _births(core: Trace, buffers: Iterable[Buffer]) -> dict[Buffer, int]:
    """The first step that can follow a write to each, of those that lack an address."""
    times: dict[Step | Loop, int] = {}
    for time, step in enumerate(core.steps):
        times.setdefault(step.loops[0] if step.loops else step, time)
    writes = (
        (buffer, next((use.step for use in buffer.uses if use.effect != "read"), None))
        for buffer in buffers
        if buffer.place is None and not buffer.is_exclusive
    )
    return {
        buffer: times.get(step.loops[0] if step.loops else step, 0)
        for buffer, step in writes
        if step
    }


def part_ways(one: Buffer, other: Buffer) -> None:
    if one is not other and one.memory == other.memory:
        one.rivals.add(other)
        other.rivals.add(one)


def _buffer_of(op: PTOOp, target: Target) -> Buffer | None:
    if op.mnemonic == "reserve_buffer":
        base = None if op.option("auto") else op.option("base")
        return Buffer(op, op.option("location"), op.option("size"), base, is_exclusive=True)
    if op.mnemonic not in (*ALLOCATIONS, "tassign"):
        return None
    tile, count = allocated_type(op)
    size = count * tile.layout.size
    if "addr" not in op.roles:
        return Buffer(op, tile.loc, size)
    if (address := constant_of(op.roles["addr"])) is None:
        return Buffer(op, tile.loc, target.capacities[tile.loc], 0)
    return Buffer(op, tile.loc, size, address)


def _reach(access: Access | None, memory: str, home: range) -> TilePart:
    """All that an op whose part is not exact may touch."""
    address, size = home.start, len(home)
    if access and isinstance(part := access.part, TilePart):
        is_whole = is_constant(part[3:]) and part[3:5] == (0, 0) and min(part[5:]) > 0
        address, size = part.address, part.layout.span(*part[5:]) if is_whole else part.layout.size
    return TilePart(memory, Layout(1, size, 1), address, 0, 0, 1, size)


def _narrow(buffer: Buffer) -> None:
    """One at a computed address may be anywhere, until its uses show otherwise."""
    starts, stops = zip(*(span_of(use.part) for use in buffer.uses), strict=True)
    buffer.place = max(min(starts), 0)
    buffer.size = min(max(stops), buffer.size) - buffer.place


def _can_coincide(first: Use, second: Use, target: Target) -> bool:
    """Whether the op may run in place: each element is then written where it was read."""
    op = first.step.op
    assert isinstance(op, PTOOp) and first.operand is not None and second.operand is not None
    source, destination = op.role_names[first.operand], op.role_names[second.operand]
    are_alike = first.part.layout == second.part.layout and all(
        use.part[2:5] == (use.home.start, 0, 0) for use in (first, second)
    )
    return are_alike and destination == "d" and source in in_place_roles(op, target)


def in_place_roles(op: PTOOp, target: Target) -> Sequence[str]:
    """The sources that may be the very bytes of the destination."""
    # In place, a2a3 multiplies by the reciprocal.
    if not op.row.in_place or (op.mnemonic, target.name) == ("tdivs", "a2a3"):
        return ()
    if op.family == "ternary":
        # A device writes the first result before it reads the last operand.
        return ("a", "b") if "c" in op.roles else ("a",)
    if op.family in POINTWISE_FAMILIES or op.mnemonic in ("tmov", "tfillpad"):
        return ("a", "b")
    if op.family.endswith("broadcast"):
        return ("b",) if narrow_role(op) == "a" else ("a",)
    return ("c0",)


def _bytes_of(buffers: set[Buffer]) -> int:
    """Given places may overlap."""
    total, end = 0, 0
    for place, size in sorted(
        (each.place, each.size) for each in buffers if each.place is not None
    ):
        total, end = total + max(place + size - max(place, end), 0), max(end, place + size)
    return total + sum(each.size for each in buffers if each.place is None)
