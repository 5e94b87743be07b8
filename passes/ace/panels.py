"""tract's panel layouts, and the lowering of `ace.pack`, which makes them."""

from xdsl.dialects.builtin import i8, i32

from ...dialects import ace, det
from ...dialects.ace_isa import TILE_SIZE
from ...dialects.formats import E8M0
from ..builder import Builder
from ..shuffles import interleaved, transposed
from ..tensors import alloc_parts, product
from ..value import Value

OPERAND_BYTES = 64
"""One side of one outer product: a dword for each lane of a panel."""

BLOCK_SIZE = 32
BLOCK_OPERANDS = 8
BLOCK_BYTES = BLOCK_OPERANDS * OPERAND_BYTES


def lower_pack(b: Builder, op: ace.PackOp) -> list[Value]:
    source, axis = Value(b, op.input), op.axis.value.data
    shape = *batch, rows, columns = b.shape(source)
    along_rows = axis == len(shape) - 1
    lanes, depth = (rows, columns) if along_rows else (columns, rows)
    blocks, batches = depth.ceil_div(BLOCK_SIZE), product(b, batch)

    def as_matrices(tensor: Value, sizes: list[Value]) -> Value:
        return b.view(b.open(tensor)[0], [batches, *sizes[-2:]])

    matrices, scales = as_matrices(source, shape), None
    operands = depth.ceil_div(_elements_per_dword(matrices))
    if op.scales is not None:
        wanted = [*shape[:axis], blocks, *shape[axis + 1 :]]
        b.require_shape("scales", wanted, b.shape(Value(b, op.scales)))
        scales = as_matrices(Value(b, op.scales), wanted)
        operands = blocks * BLOCK_OPERANDS + blocks.ceil_div(OPERAND_BYTES // TILE_SIZE)

    packed_shape = [*batch, lanes.ceil_div(TILE_SIZE), operands * OPERAND_BYTES]
    (packed,) = alloc_parts(b, op.result.type, packed_shape)
    panels = b.view(packed, [batches, *packed_shape[-2:]])
    (_pack_rows if along_rows else _pack_columns)(b, matrices, panels)
    if scales is not None:
        _pack_scales(b, scales, panels, along_rows=along_rows)
    return [b.seal([packed], op.result.type, packed_shape)]


def _elements_per_dword(matrices: Value) -> int:
    return 4 // det.element_bytes(matrices.type)


def _pack_rows(b: Builder, matrices: Value, panels: Value) -> None:
    """A dword's elements lie together already, so squares of dwords are transposed."""
    length = BLOCK_OPERANDS * _elements_per_dword(matrices)
    batches, count, _ = b.shape(panels)
    squares = b.dim(matrices, 2).ceil_div(length)
    with (
        # With no depth, it may have 2⁴⁰ rows.
        b.loop(squares.min(1)),
        b.parallel(batches, count) as (batch, panel),
        b.loop(squares) as square,
        b.loop(TILE_SIZE // BLOCK_OPERANDS) as half,
    ):
        first_lane = half * BLOCK_OPERANDS
        first_row = panel * TILE_SIZE + first_lane
        lines = [
            b.load(matrices, batch, first_row + row, square * length, lanes=length, clip=True)
            for row in range(BLOCK_OPERANDS)
        ]
        for number, dwords in enumerate(transposed([line.bits_as(i32) for line in lines])):
            offset = square * BLOCK_BYTES + first_lane * 4 + number * OPERAND_BYTES
            b.store(dwords.bits_as(i8), panels, batch, panel, offset, clip=True)


def _pack_columns(b: Builder, matrices: Value, panels: Value) -> None:
    """Rows are interleaved, a band at a time for all panels, so that each is read only once."""
    per_dword = _elements_per_dword(matrices)
    batches, count, _ = b.shape(panels)
    bands = b.dim(matrices, 1).ceil_div(BLOCK_OPERANDS * per_dword)
    with (
        b.parallel(batches, bands, count) as (batch, band, panel),
        b.loop(BLOCK_OPERANDS) as number,
    ):
        operand = band * BLOCK_OPERANDS + number
        first_row, column = operand * per_dword, panel * TILE_SIZE
        lines = [
            b.load(matrices, batch, first_row + row, column, lanes=TILE_SIZE, clip=True)
            for row in range(per_dword)
        ]
        dwords = interleaved(lines).bits_as(i8)
        b.store(dwords, panels, batch, panel, operand * OPERAND_BYTES, clip=True)


def _pack_scales(b: Builder, scales: Value, panels: Value, *, along_rows: bool) -> None:
    batches, count, _ = b.shape(panels)
    order = 1 if along_rows else -1
    lanes, blocks = b.shape(scales)[1:][::order]
    with (
        b.loop(blocks.min(1)),
        b.parallel(batches, count) as (batch, panel),
        b.loop(blocks) as block,
        b.loop(TILE_SIZE) as position,
    ):
        lane = panel * TILE_SIZE + position
        scale = b.load(scales, batch, *[lane, block][::order], clip=True)
        offset = strip_offset(blocks, block) + position
        b.store((lane < lanes).select(scale, E8M0.bias), panels, batch, panel, offset, clip=True)


def strip_offset(blocks: Value, block: Value) -> Value:
    """Where a block's 16 scales lie in a panel of so many blocks."""
    return blocks * BLOCK_BYTES + block * TILE_SIZE
