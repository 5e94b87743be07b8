"""Tiles as buffers that instructions update in place, and the moves on tiles and the BSR."""

from xdsl.dialects import scf
from xdsl.dialects.builtin import MemRefType, ModuleOp, VectorType, i8, i32
from xdsl.ir import Attribute, Operation, SSAValue, Use
from xdsl.rewriter import Rewriter

from ...dialects import ace, det
from ...dialects.ace_isa import BSR_BYTES, TILE_SIZE
from ...dialects.formats import E8M0
from ..builder import Builder, Index
from ..value import Value

_HALF = BSR_BYTES // 2
_TILE_BUFFER = MemRefType(i32, [TILE_SIZE + 1, TILE_SIZE])
_LOWERED: dict[Attribute, Attribute] = {
    ace.TILE: _TILE_BUFFER,
    ace.BSR: VectorType(i8, [BSR_BYTES]),
}


class Tile:
    """The 16 rows, and then a word that is zero only if no element is a NaN or subnormal f32.

    Outer products on such a tile need not look at what it holds.
    """

    def __init__(self, buffer: Value) -> None:
        self.buffer, self._b = buffer, buffer.builder

    def row(self, index: Index) -> Value:
        return self._b.load(self.buffer, index, 0, lanes=TILE_SIZE)

    def set_row(self, index: Index, row: Value) -> None:
        self._b.store(row.bits_as(i32), self.buffer, index, 0)

    def is_ordinary(self) -> Value:
        return self._b.load(self.buffer, TILE_SIZE, 0).eq(0)

    def set_doubt(self, doubt: Value | None = None) -> None:
        self._b.store(doubt or self._b.constant(1, i32), self.buffer, TILE_SIZE, 0)


def give_each_tile_one_owner(module: ModuleOp) -> None:
    """Changes the types of the state, and copies a tile for each use that may not overwrite it."""
    order = {op: position for position, op in enumerate(module.walk())}
    values = [
        value
        for op in order
        for value in (*op.results, *(each for r in op.regions for b in r.blocks for each in b.args))
        if value.type in _LOWERED
    ]
    shared = [
        use
        for value in values
        if value.type == ace.TILE
        for use in value.uses
        if _takes_over(use.operation) and not _is_last_use(use, value, order)
    ]
    for value in values:
        if not isinstance(value.owner, ace.InstructionOp):
            Rewriter.replace_value_with_new_type(value, _LOWERED[value.type])
    for use in shared:
        b = Builder(use.operation)
        original, copy = Value(b, use.operation.operands[use.index]), new_tile(b)
        with b.loop(TILE_SIZE + 1) as row:
            row_type = [det.with_lanes(i32, TILE_SIZE)]
            b.store(b.emit(det.LoadOp, [original, row, b.index(0)], row_type)[0], copy, row, 0)
        use.operation.operands[use.index] = copy.ssa


def _takes_over(user: Operation) -> bool:
    return not isinstance(user, ace.InstructionOp) or user.INSTRUCTION.result == "tile"


def _is_last_use(use: Use[SSAValue], value: SSAValue, order: dict[Operation, int]) -> bool:
    home = value.owner.parent if isinstance(value.owner, Operation) else value.owner
    other_arms: list[Operation | None] = []
    op = use.operation
    while op.parent is not home:
        parent = op.parent_op()
        if not isinstance(parent, scf.IfOp):
            return False
        if op.parent_region() is parent.true_region:
            other_arms += parent.false_region.walk()
        op = parent
    place = order[use.operation], use.index
    later = (each.operation for each in value.uses if (order[each.operation], each.index) > place)
    return set(later) <= set(other_arms)


def new_tile(b: Builder) -> Value:
    return b.alloc_as(_TILE_BUFFER, _TILE_BUFFER.get_shape())


def line_of(index: Value) -> Value:
    return (index & (TILE_SIZE - 1)).cast("index_cast", det.index)


def lower_move(b: Builder, op: ace.InstructionOp, *operands: Value) -> Value:
    low, high = range(_HALF), range(_HALF, BSR_BYTES)
    match op.INSTRUCTION.mnemonic, operands:
        case "tilezero", ():
            return new_tile(b)
        case "tilemovrow_read", (tile, index):
            return Tile(tile).row(line_of(index)).bits_as(det.element_of(op.result.type))
        case "tilemovrow_write", (tile, source, index):
            Tile(tile).set_row(line_of(index), source)
            Tile(tile).set_doubt()
            return tile
        case "tilemovcol", (tile, source, index):
            for row in range(TILE_SIZE):
                b.store(source.bits_as(i32).lane(row), tile, row, line_of(index))
            Tile(tile).set_doubt()
            return tile
        case "bsrinit", ():
            return b.constant(E8M0.bias, _LOWERED[ace.BSR])
        case "bsrmovf", (rows, columns):
            return columns.shuffle(range(BSR_BYTES), rows)
        case "bsrmovh_write", (bsr, rows):
            return bsr.shuffle(low).shuffle(range(BSR_BYTES), rows)
        case "bsrmovl_write", (bsr, columns):
            return columns.shuffle(range(BSR_BYTES), bsr.shuffle(high))
        case mnemonic, _:
            return operands[0].shuffle({"bsrmovh_read": high, "bsrmovl_read": low}[mnemonic])


def scale_codes(bsr: Value, a_group: int, b_group: int) -> tuple[Value, Value]:
    """The E8M0 codes of the rows and of the columns, in i32 lanes."""
    words = bsr.bits_as(i32)
    rows, columns = words.shuffle(range(TILE_SIZE, 2 * TILE_SIZE)), words.shuffle(range(TILE_SIZE))
    return (rows >> 8 * a_group) & 0xFF, (columns >> 8 * b_group) & 0xFF
