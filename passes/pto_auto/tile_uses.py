"""What each step does to each of its tiles, and which allocation the tile comes from."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from ...dialects.pto import PTOOp, TileOp, TileType
from ...dialects.pto.descriptors import Tile, allocated_type
from ...dialects.pto.effects import WITHOUT_EFFECT
from ...dialects.pto.regions import POINTWISE_FAMILIES
from ...dialects.pto_machine.actions import Access, TilePart
from ...dialects.pto_machine.layouts import Layout
from ...dialects.walks import ops_in
from ..pto_sync import Step, Trace, span_of
from ..pto_sync.statements import PRIVATE_SPACING
from .scratch import LIBRARY_SCRATCH, optional_scratch

Effect = Literal[
    "read",
    "fill",  # writes every byte of its part
    "write",  # may leave some as they were
    "spoil",  # a device destroys them, so nothing that is still needed may lie there
]

DERIVERS = ("subview", "treshape", "bitcast", "copy_tile_descriptor")
ALLOCATIONS = ("alloc_tile", "alloc_multi_tile")
_SHAPE_OPS = ("set_validshape", "get_validshape", "tile_valid_rows", "tile_valid_cols")
_EXACT = frozenset(
    (
        *POINTWISE_FAMILIES,
        *("row_broadcast", "col_broadcast", "row_reduction", "col_reduction", "arg_reduction"),
        *("load", "store", "move", "matmul", "element", "fill", "convert", "compare", "select"),
        *("tfillpad", "ttrans", "fifo"),
    )
)
"""The families and ops whose parts are just the elements that they cover."""


@dataclass(eq=False, slots=True)
class Use:
    step: Step
    pipe: str
    effect: Effect
    part: TilePart
    operand: int | None = None
    allocation: PTOOp | None = None
    """With `operand`, None unless this use can be given an address of its own."""
    home: range = range(0)
    """The bytes of its allocation, or without one all that it may touch."""


class TileUses:
    """Only the allocations in `functions` can move. Each of those must be traced just once."""

    def __init__(self, trace: Trace, functions: Collection[FuncOp]) -> None:
        self.trace, self._functions = trace, functions
        self._allocations: dict[SSAValue, PTOOp] = {}
        self._homes: dict[PTOOp, range] = {}
        self.reserved: list[tuple[str, range]] = []
        """Bytes whose uses cannot all be followed, and FIFO rings."""

        for op in (op for function in functions for op in ops_in(function, PTOOp)):
            if optional_scratch(op):
                self.reserved.append(("vec", LIBRARY_SCRATCH))
            if op.results and op.results[0] in trace.values:
                self._survey(op)

        self.of = {step: list(self._uses(step)) for step in trace.steps}
        strays = (use for uses in self.of.values() for use in uses if not use.allocation)
        self.reserved = list(
            dict.fromkeys((*self.reserved, *((use.part.memory, use.home) for use in strays)))
        )

    def can_change(self, op: Operation) -> bool:
        return any(function.is_ancestor(op) for function in self._functions)

    def _survey(self, op: PTOOp) -> None:
        target = self.trace.target
        if op.mnemonic == "reserve_buffer":
            memory, size = op.option("location"), op.option("size")
            start = target.capacities[memory] - size if op.option("auto") else op.option("base")
            self.reserved.append((memory, range(start or 0, (start or 0) + size)))
        if op.mnemonic not in ALLOCATIONS:
            return
        tile: Tile = self.trace.values[op.results[0]]
        home = range(*span_of(storage(tile, tile.layout.size * allocated_type(op)[1])))
        fits = home.stop <= target.capacities[tile.memory] or "addr" not in op.roles
        is_aligned = (
            isinstance(tile.address, int) and not tile.address % target.alignments[tile.memory]
        )
        family = family_of(op)
        is_plain = op.mnemonic == "alloc_tile" and all(map(_is_followed, family))
        if is_plain and is_aligned and fits and home.start >= 0:
            self._homes[op] = home
            self._allocations |= dict.fromkeys(family, op)
        else:
            self.reserved.append((tile.memory, home))

    def _uses(self, step: Step) -> Iterator[Use]:
        op = step.op
        for work in step.works:
            accesses = [each for each in work.accesses if isinstance(each.part, TilePart)]
            for at, value in enumerate(op.operands):
                if (allocation := self._allocations.get(value)) is None:
                    continue
                assert isinstance(op, PTOOp)
                role, tile, home = (
                    op.role_names[at],
                    self.trace.values[value],
                    self._homes[allocation],
                )
                # Operands that share a role each count as touched all over.
                own = next((each for each in accesses if each.role == role), None)
                part = own.part if own and is_exact(op, role, tile) else storage(tile, tile.span)
                assert isinstance(part, TilePart)
                for effect in effects_of(op, role, own, self.trace):
                    yield Use(step, work.pipe, effect, part, at, allocation, home)
            yield from self._strays(step, work.pipe, accesses)

    def _strays(self, step: Step, pipe: str, accesses: list[Access]) -> Iterator[Use]:
        op = step.op
        assert isinstance(op, PTOOp)
        for mode, part, role in accesses:
            assert isinstance(part, TilePart)
            values = op.group(role)
            if not values or not all(value in self._allocations for value in values):
                effect = "read" if mode == "read" else "write"
                yield Use(step, pipe, effect, part, home=range(*span_of(part)))


def effects_of(op: PTOOp, role: str, access: Access | None, trace: Trace) -> tuple[Effect, ...]:
    if role == "tmp":
        return ("spoil",)
    if not (isinstance(op, TileOp) and role in op.outputs):
        return ("read", "spoil") if access and access.mode != "read" else ("read",)
    if op.mnemonic == "taxpy":
        return "read", "write"
    fills = is_exact(op, role, trace.values[op.roles[role]])
    return ("fill" if fills or _joins_whole_rows(op, trace) else "write",)


def _joins_whole_rows(op: PTOOp, trace: Trace) -> bool:
    if op.mnemonic != "tconcat" or any(map(is_reshaped, op.operands)):
        return False
    a, b, d = (trace.values[op.roles[role]] for role in "abd")
    return (d.rows, d.cols) == d.shape == d.layout[:2] and a.cols + b.cols == d.cols


def family_of(allocation: Operation) -> list[SSAValue]:
    """Its tile, and then each that is derived from an earlier one."""
    family: list[SSAValue] = [allocation.results[0]]
    for value in family:
        users = (use.operation for use in value.uses)
        family += (
            op.results[0] for op in users if isinstance(op, PTOOp) and op.mnemonic in DERIVERS
        )
    return family


def is_local(memory: str, core: Trace) -> bool:
    return (memory == "vec") == (core.kind == "vector")


def is_private(home: range) -> bool:
    """Whether these bytes stand for an allocation without an address."""
    return home.start >= PRIVATE_SPACING


def _is_followed(value: SSAValue) -> bool:
    """Whether each use of a tile is a step that names it, or only concerns its descriptor."""
    for use in value.uses:
        op = use.operation
        if not isinstance(op, PTOOp) or op.mnemonic in WITHOUT_EFFECT:
            return False
        # A device finds the scales of a product from the addresses of its sides.
        if "sa" in op.role_names and op.role_names[use.index] in ("a", "b", "sa", "sb"):
            return False
        is_step = isinstance(op, TileOp) or op.mnemonic.startswith("tpush")
        if not (is_step or op.mnemonic in DERIVERS or op.mnemonic in _SHAPE_OPS):
            return False
    return isinstance(value.type, TileType)


def is_reshaped(value: SSAValue) -> bool:
    return any(use.operation.name == "pto.set_validshape" for use in value.uses)


def is_exact(op: PTOOp, role: str, tile: Tile) -> bool:
    if op.family == "move" and (op.form == "repack" or op.option("accToVecMode")):
        return False
    if op.family == "compare" and role == "d":
        return tile.layout.element_bytes == 1
    return role != "tmp" and (op.family in _EXACT or op.mnemonic in _EXACT)


def storage(tile: Tile, size: int) -> TilePart:
    """So many bytes from a tile's address on, as one row."""
    return TilePart(tile.memory, Layout(1, size, 1), tile.address, 0, 0, 1, size)
