"""Copies of the two sides in the order in which a register tile reads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.dialects.builtin import IntegerType, f32, i16, i32
from xdsl.ir import SSAValue

from ...dialects import det
from ...dialects.formats import I2
from ...dialects.storage import shape_of
from ...dialects.trit_packings import CANONICAL
from ..builder import Builder, Index
from ..codes import decode, pack_codes, unpack_codes
from ..keeping import keep
from ..overwriting import overwritten
from ..value import Value
from .arithmetic import Arithmetic, Block, RhsReader
from .words import words_of_lines, words_of_rows

_STAGE_BYTES = 8 << 10
_PLAIN_PANELS = 16


@dataclass(frozen=True)
class Strips:
    """Rows of the left side, decoded."""

    slots: Value
    """[stretch, strip, block, row, slot]: what a task reads at a time lies together."""
    demands: Value
    """[strip, stretch]"""
    marks: Value | None
    """[stretch, strip, block]"""


@dataclass(frozen=True)
class Panels:
    """The whole right side, in panels of columns. FP6 grows to a byte or two, and E4M3 to three."""

    words: Value
    """[batch, panel, block, word, column]"""
    scales: Value
    """[batch, panel, block, column], as the upper halves of f32, which hold every scale."""
    demands: Value
    """[batch, panel, stretch]"""
    marks: Value | None = None
    """[batch, panel, block, half]"""
    residues: Value | None = None
    """[batch, panel, block, word, column]"""

    def scale(self, *place: Value) -> Value:
        return (
            self.scales.builder.load(self.scales, *place, stream=True).resize(i32) << 16
        ).bits_as(f32)


def stretch_blocks(arithmetic: Arithmetic, width: int) -> int:
    """How many blocks of a panel, decoded, fit well within the first-level cache."""
    operands = arithmetic.words * arithmetic.operands_per_word * width
    return max(_STAGE_BYTES // (operands * det.element_bytes(arithmetic.slot_type)), 1)


class Stage:
    """A stretch of one panel, decoded."""

    def __init__(self, b: Builder, arithmetic: Arithmetic, width: int) -> None:
        self._b, self._arithmetic = b, arithmetic
        self._operands = arithmetic.words * arithmetic.operands_per_word
        self._has_factor = arithmetic.rhs.scale is not None and not arithmetic.scales_in_stage
        slots = self._operands + self._has_factor
        shape = [stretch_blocks(arithmetic, width), slots, width]
        self._buffer = overwritten(b.alloc(arithmetic.slot_type, shape))

    def fill(self, block: Value, column: Value, source: RhsReader) -> None:
        b, arithmetic = self._b, self._arithmetic
        factor = source.factor() if source.factor and arithmetic.rhs.scale else None
        if factor is not None and self._has_factor:
            b.store(factor, self._buffer, block, self._operands, column)

        def stage_word(word: Value) -> list[Value]:
            for number, operand in enumerate(source.operands(word)):
                staged = operand * factor if factor and arithmetic.scales_in_stage else operand
                b.store(staged, self._buffer, block, word * source.per_read + number, column)
            return []

        b.fold(arithmetic.words, [], stage_word)

    def reader(self, block: Value, column: Value, source: RhsReader) -> RhsReader:
        def read(slot: Index) -> Value:
            return self._b.load(self._buffer, block, slot, column)

        factor = partial(read, self._operands) if self._has_factor else None
        return RhsReader(
            lambda slot: [read(slot)], 1, source.scale, factor, residues=source.residues
        )


def _read_block(b: Builder, arithmetic: Arithmetic, side: det.Factor, *place: Value) -> Block:
    codes = Value(b, side.codes)
    if side.scales is None or side.scale is None:
        row = read_plain_row(codes, arithmetic.block_size, arithmetic.group, *place)
        return arithmetic.prepare(side, row, None)
    packed = b.load(codes, *place, 0, lanes=shape_of(side.codes)[-1])
    scale = decode(b.load(Value(b, side.scales), *place), side.scale)
    return arithmetic.prepare(side, unpack_codes(packed, side.element.bits), scale)


def read_plain_row(matrix: Value, size: int, group: int, *place: Value) -> Value:
    """One block of one row of a left side."""
    b, (batch, row, block) = matrix.builder, place
    elements = b.load(matrix, batch, row, block * size, lanes=size, clip=True)
    if elements.element not in det.FLOAT_BITS:
        return elements
    # Past the last group, −0 meets the right side's +0, and adding −0 changes no accumulator.
    inside = (b.dim(matrix, 2).ceil_div(group) * group - block * size).min(size)
    is_inside = b.constant(range(size), det.with_lanes(i16, size)) < inside.cast("index_cast", i16)
    return is_inside.select(elements, -0.0)


def _add_marks(block: Block, marks: Value | None, *place: Value) -> None:
    if marks is not None and block.marks is not None:
        marks.builder.store(marks.builder.load(marks, *place) | block.marks, marks, *place)


def grid_of(b: Builder, arithmetic: Arithmetic) -> list[Value]:
    """The right side's batches, columns and blocks."""
    shape = b.shape(Value(b, arithmetic.rhs.codes))
    if arithmetic.rhs.is_plain:
        return [shape[0], shape[2], shape[1].ceil_div(arithmetic.block_size)]
    if arithmetic.rhs.scale is None:
        return [*shape[:2], shape[2].ceil_div(4 * arithmetic.words)]
    return shape[:3]


def checked_sizes(
    b: Builder, op: det.ContractOp, block_size: int
) -> tuple[Value, Value, Value, Value]:
    """The batches, rows, columns and blocks, on which all the operands must agree."""
    lhs, rhs = (b.shape(Value(b, side.codes)) for side in (op.lhs, op.rhs))
    batches, rows, columns, depth = rhs[0], lhs[1], rhs[op.columns_dim], rhs[3 - op.columns_dim]
    if op.rhs.element is I2:
        depth = lhs[2]
        b.require_shape("a right side", [batches, columns, CANONICAL.byte_count(depth)], rhs)
    for what, buffer, wanted in (
        ("a left side", op.lhs.codes, [batches, rows, depth]),
        ("left scales", op.lhs.scales, [batches, rows, depth]),
        ("right scales", op.rhs.scales, [batches, columns, depth]),
        ("a start", op.start, [batches, rows, columns]),
    ):
        if buffer is not None:
            b.require_shape(what, wanted, b.shape(Value(b, buffer))[:3])
    return batches, rows, columns, depth if op.rhs.scale else depth.ceil_div(block_size)


def pack_lhs(
    b: Builder,
    arithmetic: Arithmetic,
    tile: tuple[int, int],
    origin: Sequence[Value],
    rows: Value,
    blocks: Value,
) -> Strips:
    """Decodes rows × blocks from `origin`, a batch, row and block. Rows past the end are zero.

    `tile` holds the blocks of a stretch and the rows of a strip.
    """
    (length, height), (batch, first_row, first_block) = tile, origin
    stretches, count = blocks.ceil_div(length), rows.ceil_div(height)
    shape = [stretches, count, length, height, arithmetic.slots]
    slots = overwritten(b.alloc(arithmetic.slot_type, shape))
    demands = b.alloc(i32, [count, stretches])
    marks = b.alloc(i32, [stretches, count, length]) if arithmetic.has_marks else None
    with (
        b.parallel(count) as (strip,),
        b.loop((rows - strip * height).min(height)) as row,
        b.loop(stretches) as stretch,
    ):

        def pack_block(number: Value, most: Value) -> list[Value]:
            place = batch, first_row + strip * height + row, first_block + stretch * length + number
            block, slot = _read_block(b, arithmetic, arithmetic.lhs, *place), 0
            for piece in arithmetic.lhs_slots(block):
                b.store(piece, slots, stretch, strip, number, row, slot)
                slot += piece.lanes or 1
            _add_marks(block, marks, stretch, strip, number)
            return [block.demanding(most)]

        here = (blocks - stretch * length).min(length)
        (most,) = b.fold(here, [b.load(demands, strip, stretch)], pack_block)
        b.store(most, demands, strip, stretch)
    if height > 1:
        # These rows reach no result, but stale bits could be subnormals, which are slow.
        zeros = b.constant(0, det.with_lanes(arithmetic.slot_type, arithmetic.slots))
        with b.loop(count * height - rows) as spare, b.loop(blocks) as block:
            b.store(zeros, slots, block // length, count - 1, block % length, height - 1 - spare, 0)
    return Strips(slots, demands, marks)


def pack_rhs(
    b: Builder, arithmetic: Arithmetic, tile: tuple[int, int], kept_for: SSAValue | None
) -> Panels:
    """`tile` holds the blocks of a stretch and the columns of a panel."""
    pack = partial(_interleave, b, arithmetic, *tile)
    return Panels(*(pack() if kept_for is None else keep(b, kept_for, pack)))


def _interleave(b: Builder, arithmetic: Arithmetic, length: int, width: int) -> list[Value]:
    batches, columns, blocks = grid_of(b, arithmetic)
    count = columns.ceil_div(width)
    words = b.alloc(i32, [batches, count, blocks, arithmetic.words, width])
    scales = b.alloc(i16, [batches, count, blocks if arithmetic.rhs.scale else 0, width])
    demands = b.alloc(i32, [batches, count, blocks.ceil_div(length)])
    marks = residues = None
    if arithmetic.has_marks:
        marks = b.alloc(i32, [batches, count, blocks, 2])
        residues = b.alloc(i32, [batches, count, blocks, arithmetic.residue_words, width])
    # One panel's share of a plain matrix's row is too short for the memory to stream.
    together = _PLAIN_PANELS if arithmetic.rhs.is_plain else 1
    with (
        # With no depth, it may have 2⁴⁰ columns, which must cost nothing.
        b.loop(blocks.min(1)),
        b.parallel(batches, count.ceil_div(together)) as (batch, first),
        b.loop(blocks) as number,
        b.loop(1 if together == 1 else (count - first * together).min(together)) as within,
    ):
        panel = first * together + within

        def pack_block(most: Value) -> Value:
            def pack_column(column: Value, most: Value) -> list[Value]:
                def store_column(vector: Value, buffer: Value) -> None:
                    for word in range(vector.lanes or 0):
                        b.store(vector.lane(word), buffer, batch, panel, number, word, column)

                place = batch, panel * width + column, number
                block = _read_block(b, arithmetic, arithmetic.rhs, *place)
                packed = _to_words(block.cells, 32 // arithmetic.cells_per_word)
                store_column(packed, words)

                def store_residues() -> None:
                    assert residues is not None
                    store_column(arithmetic.rhs_residues(block), residues)

                _add_marks(block, marks, batch, panel, number, column // (width // 2))
                if block.residues is not None and block.marks is not None:
                    b.branch(block.marks.ne(0), store_residues)
                if block.scale is not None:
                    upper_half = (block.scale.bits_as(i32) >> 16).resize(i16)
                    b.store(upper_half, scales, batch, panel, number, column)
                return [block.demanding(most)]

            return b.fold((columns - panel * width).min(width), [most], pack_column)[0]

        def store_words(vector: Value, _: Index, word: Index, column: Index) -> None:
            b.store(vector, words, batch, panel, number, word, column)

        unscaled = words_of_rows if arithmetic.rhs.is_plain else words_of_lines
        corner = batch, number, panel * width
        pack = partial(unscaled, arithmetic, corner, width, store_words)
        demand = demands, batch, panel, number // length
        b.store((pack_block if arithmetic.rhs.scale else pack)(b.load(*demand)), *demand)
    return [words, scales, demands, *filter(None, [marks, residues])]


def _to_words(cells: Value, cell_bits: int) -> Value:
    fitted = pack_codes(cells, 4) if cell_bits == 4 else cells.resize(IntegerType(cell_bits))
    return fitted.bits_as(i32)
