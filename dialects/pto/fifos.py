"""The FIFOs between a block's cube core and its vector cores, and the ops that use them.

Both engines hold entries in a staging area of their own, which starts as zero and is never
cleared. A push copies its tile's valid region to its corner of a staging slot. A pop copies from
its corner into the valid region of a tile that lies in the consumer's ring.
"""

from typing import Literal, NamedTuple

from xdsl.ir import SSAValue

from ..pto_machine.layouts import Number
from . import PTOOp, ViewType
from .descriptors import Environment, Pointer, Tile, View, tile_at

Kind = Literal["push", "pop", "alloc", "free"]

BY_ROWS, BY_COLS, _ODD = (1, 3), (2, 4), (3, 4)
"""Values of `split`."""


class Turn(NamedTuple):
    """Where a core stands at an op."""

    sub_block: Number
    """0 on the cube core."""
    count: Number
    """How many ops with this op's `Transfer.counter` the core has run before it."""


class Fifo(NamedTuple):
    """One direction of a pipe."""

    number: int
    """Its place in the program's list."""
    id: int
    to_vectors: bool
    depth: int
    slot_size: int
    is_split: bool
    rows: int
    """With `row_bytes`, a staging slot that holds any entry. Both are 0 if entries are views."""
    row_bytes: int
    ring: int
    """The address of the consumer's slots."""
    ring_depth: int

    def __str__(self) -> str:
        return f"pipe {self.id} to {'the vector cores' if self.to_vectors else 'the cube core'}"


class Transfer(NamedTuple):
    op: PTOOp
    kind: Kind
    fifo: Fifo
    split: int
    counter: int
    """Shared by the ops of one kind on one FIFO."""
    entry: SSAValue | None
    """What is pushed, or what a pop or alloc defines or binds."""
    element: str
    """What staging holds. An epilogue converts a pushed tile to it, as `tstore` would."""
    element_bytes: int
    relu: bool
    factor: SSAValue | None
    """The epilogue's f32 or scaling tile, from the last `set_quant_*` before this push."""
    slots: SSAValue | None
    """The pointer or view that holds the slots, if entries are views."""

    @property
    def moves_tile(self) -> bool:
        return self.kind != "free" and self.slots is None

    @property
    def on_vector(self) -> bool:
        return self.fifo.to_vectors == (self.kind in ("pop", "free"))

    def slot(self, turn: Turn) -> Number:
        """Of staging."""
        return turn.count % self.fifo.depth

    def ring_address(self, turn: Turn) -> Number:
        return turn.count % self.fifo.ring_depth * self.fifo.slot_size + self.fifo.ring

    def corner(
        self, env: Environment, turn: Turn, rows: Number, cols: Number
    ) -> tuple[Number, Number]:
        """Where in the whole entry this core's part starts, given its valid shape, in elements."""
        zero, sub_block = env.number(0), turn.sub_block
        if not (self.on_vector and self.split):
            return zero, zero
        if (given := self.op.roles.get("aiv_subblockid")) is not None:
            env.require_within(sub_block := env.number(given), 0, 1, "a sub-block")
        extra = int(self.split in _ODD)
        if self.split in BY_ROWS:
            return sub_block * (rows + extra), zero
        return zero, sub_block * (cols + extra)

    def descriptor(self, env: Environment, turn: Turn) -> Tile | View:
        """The entry as this op sees it. For a pop or alloc, call it before `entry` is bound."""
        assert self.entry is not None
        if self.kind == "push":
            return env[self.entry]
        if self.slots is not None:
            return self._view(env, turn, env[self.slots])
        if not self.op.results:
            return env[self.entry]._replace(address=self.ring_address(turn))
        valid = self.op.roles.get("valid_row"), self.op.roles.get("valid_col")
        return tile_at(env, self.entry.type, self.ring_address(turn), valid)

    def _view(self, env: Environment, turn: Turn, slots: View | Pointer) -> View:
        assert self.entry is not None and isinstance(self.entry.type, ViewType)
        shape = self.entry.type.shape
        if isinstance(slots, View) and len(slots.sizes) == len(shape):
            pairs = zip(shape, slots.sizes, strict=True)
            sizes = tuple(whole if size is None else env.number(size) for size, whole in pairs)
            order, strides = slots.order, slots.strides
        else:
            sizes = tuple(env.number(size or 0) for size in shape)
            order, strides = "nd", (env.number(1),)
            for size in reversed(sizes[1:]):
                strides = (strides[0] * size, *strides)
        row, col = self.corner(env, turn, *(env.number(1), *sizes)[-2:])
        down, across = (env.number(0), *strides)[-2:]
        argument, start = slots.pointer if isinstance(slots, View) else slots
        start += self.slot(turn) * self.fifo.slot_size
        offset = env.wrapped(start + (row * down + col * across) * self.element_bytes)
        pointer = Pointer(argument, offset)
        return View(self.element, self.element_bytes, order, pointer, sizes, strides)
