"""`mx.matmul` as loops over tiles on a5's cube."""

from collections.abc import Callable
from typing import NamedTuple

from xdsl.dialects.builtin import FloatAttr, f16, f32
from xdsl.ir import SSAValue

from ...dialects import mx, pto
from ...dialects.locations import refuse_at
from .builder import Index, KernelBuilder, ceil_div
from .mx_tensors import BLOCK, CODES, SCALE, SCALES_TO_A_BOX, Blocked, Dense, count

# A left and a right tile of this size each fill half of their memory, and their sums a quarter.
_LINES, _BLOCKS = 128, 8
_BOX_LINES, _BOX_LINE_BYTES = 16, 32

_NZ = {"blayout": "col_major", "slayout": "row_major"}
_ZN = {"blayout": "row_major", "slayout": "col_major"}
_ZZ = {"blayout": "row_major", "slayout": "row_major", "fractal": 32}
_NN = {"blayout": "col_major", "slayout": "col_major", "fractal": 32}


def check_matmul(op: mx.MatmulOp) -> None:
    if (rule := op.accumulate.data) != "block":
        refuse_at(op, "the accumulation 'block', whose bits tmatmul.mx gives", f"'{rule}'")
    left, right = (mx.tensor_type(side).format for side in op.operands)
    found = f"{left.name} and {right.name}"
    if left.block_size != BLOCK:
        refuse_at(op, f"an E8M0 scale for every {BLOCK} elements, as tmatmul.mx takes", found)
    if left.name not in CODES or right.name not in CODES:
        refuse_at(op, "MXFP8 or MXFP4, since tmatmul.mx takes no FP6 or INT8", found)
    if left.element.bits != right.element.bits:
        refuse_at(op, "MXFP8 on both sides or MXFP4 on both, as tmatmul.mx pairs them", found)


def product_shape(b: KernelBuilder, lhs: Blocked, rhs: Blocked) -> list[Index]:
    """Stops the kernel unless the sides fit."""
    *batch, rows, depth = lhs.shape
    *rhs_batch, rhs_depth, columns = rhs.shape
    for dim, sizes in enumerate([*zip(batch, rhs_batch, strict=False), (depth, rhs_depth)]):
        if isinstance(fits := b.compare("eq", *sizes), SSAValue):
            message = f"expected dimension {dim} of the right side to match the left side"
            b.op("assert", {"message": message}, condition=fits)
    return [*batch, rows, columns]


def _tile_size(whole: Index, most: int, unit: int) -> int:
    return min(most, -(-max(whole, 1) // unit) * unit) if isinstance(whole, int) else most


def _compact(shape: tuple[int, int], valid: tuple[Index, Index]) -> int:
    """The cube finds the boxes of its tiles from their valid shapes, so they must lie that way."""
    return int(valid != shape)


class _Span(NamedTuple):
    """What one tile covers of an axis."""

    first: Index
    size: Index
    room: int
    """The tile's own size."""


class _Side:
    """Brings pieces of one operand to the cube. It counts in lines and blocks, on either side."""

    def __init__(self, b: KernelBuilder, tensor: Blocked, memory: str) -> None:
        self._b, self._tensor, self._memory = b, tensor, memory
        lines, scales = tensor.lines, tensor.line_scales
        # With FP4, ptoas counts the sizes of a load to mat in numbers, and its steps in bytes.
        shape = lines, tensor.blocks * BLOCK
        self._codes = b.view(tensor.codes, shape, (tensor.line_bytes, 1), "nd")
        order = "mx_a_nd" if memory == "left" else "mx_b_dn"
        shape, strides = self._oriented(lines, scales), self._oriented(scales, 1)
        self._scales = b.view(tensor.scales, shape, strides, order)

    def _oriented[Size: (int, Index)](self, lines: Size, depth: Size) -> tuple[Size, Size]:
        return (lines, depth) if self._memory == "left" else (depth, lines)

    def _load_codes(self, lines: _Span, blocks: _Span) -> SSAValue:
        b, tensor = self._b, self._tensor
        element, stored = (
            CODES[tensor.format.name],
            b.piece(tensor.blocks, blocks.first, blocks.room),
        )
        shape, valid = (lines.room, blocks.room * BLOCK), (lines.size, stored * BLOCK)
        # The cube takes blocks in pairs, so zeros must follow an odd one. A load gives them up to
        # the end of a box, which holds two blocks of FP4 but only one of FP8.
        is_even = isinstance(tensor.blocks, int) and tensor.blocks % SCALES_TO_A_BOX == 0
        pads = not is_even and tensor.format.block_bytes == _BOX_LINE_BYTES
        tile = b.tile(f"{self._memory}_mat", "mat", element, shape, valid, pad=int(pads), **_NZ)
        corner = lines.first, blocks.first * tensor.format.block_bytes
        b.op("tload", a=b.window(self._codes, corner, valid), d=tile)
        if pads:
            b.branch(
                b.compare("sgt", blocks.size, stored), lambda: b.op("tfillpad", a=tile, d=tile)
            )
        if self._memory == "left":
            return tile
        # Only NZ can be padded, but its bytes are also those of its transpose in ZN.
        return b.reshaped(tile, element, self._oriented(*shape), **_ZN)

    def _load_scales(self, lines: _Span, blocks: _Span) -> SSAValue:
        b, layout = self._b, _ZZ if self._memory == "left" else _NN
        shape = self._oriented(lines.room, blocks.room)
        valid = self._oriented(lines.size, blocks.size)
        tile = b.tile(f"{self._memory}_scales_mat", "mat", SCALE, shape, valid, **layout)
        window = b.window(self._scales, self._oriented(lines.first, blocks.first), valid)
        b.op("tload", a=window, d=tile)
        return tile

    def _tile_like(self, name: str, memory: str, source: SSAValue, *extent: Index) -> SSAValue:
        tile = source.type
        assert isinstance(tile, pto.TileType)
        valid, layout = self._oriented(*extent), tile.layout
        fields = {"blayout": layout.blayout, "slayout": layout.slayout, "fractal": layout.fractal}
        compact = _compact(tile.shape, valid)
        return self._b.tile(
            name, memory, tile.element, tile.shape, valid, compact=compact, **fields
        )

    def fetch(self, lines: _Span, blocks: _Span) -> tuple[SSAValue, SSAValue]:
        """The codes and the scales, ready for the product."""
        b, name = self._b, self._memory
        staged_codes, staged_scales = (
            self._load_codes(lines, blocks),
            self._load_scales(lines, blocks),
        )
        codes = self._tile_like(name, name, staged_codes, lines.size, blocks.size * BLOCK)
        scales = self._tile_like(
            f"{name}_scales", "scaling", staged_scales, lines.size, blocks.size
        )
        b.op("tget_scale_addr", a=codes, d=scales)
        b.op("tmov", a=staged_codes, d=codes)
        b.op("tmov", a=staged_scales, d=scales)
        return codes, scales


def _clear(b: KernelBuilder, sums: SSAValue, rows: _Span, columns: _Span) -> None:
    """Only a product writes acc, and its K cannot be 0. So this multiplies zeros."""
    zero, factors = b.constant(FloatAttr(0.0, f16)), dict[str, SSAValue]()
    for role, memory, layout, shape, valid in (
        ("a", "left", _NZ, (rows.room, _BOX_LINES), (rows.size, _BOX_LINES)),
        ("b", "right", _ZN, (_BOX_LINES, columns.room), (_BOX_LINES, columns.size)),
    ):
        zeros = b.tile("zeros_mat", "mat", f16, shape, None, **layout)
        compact = _compact(shape, valid)
        factors[role] = b.tile("zeros", memory, f16, shape, valid, compact=compact, **layout)
        b.op("texpands", s=zero, d=zeros)
        b.op("tmov", a=zeros, d=factors[role])
    b.op("tmatmul", {}, **factors, d=sums)


def emit_matmul(b: KernelBuilder, lhs: Blocked, rhs: Blocked, result: Dense) -> None:
    """Each tile of the result belongs to one block, which sums it over all of K, ascending.

    The block of zeros that completes an odd count adds +0. That changes no bit, since a sum that
    starts from +0 is never −0.
    """
    *batch, height, width = result.shape
    if len(rhs.shape) < len(lhs.shape):
        # One right side serves every matrix, so their rows count as one matrix.
        batch, height = [], count([*batch, height])
    matrices, depth = count(batch), lhs.line_scales
    tall, wide = (_tile_size(size, _LINES, _BOX_LINES) for size in (height, width))
    deep = _tile_size(depth, _BLOCKS, SCALES_TO_A_BOX)
    output = b.view(result.pointer, (matrices * height, width), (width, 1), "nd")

    def each_tile(compute: Callable[[KernelBuilder, SSAValue, _Span, _Span], None]) -> None:
        with b.grid(matrices, ceil_div(height, tall), ceil_div(width, wide)) as (
            matrix,
            down,
            across,
        ):
            row, column = down * tall, across * wide
            valid = b.piece(height, row, tall), b.piece(width, column, wide)
            rows = _Span(matrix * height + row, valid[0], tall)
            columns = _Span(matrix * width + column, valid[1], wide)
            compact = _compact((tall, wide), valid)
            sums = b.tile(
                "sums", "acc", f32, (tall, wide), valid, fractal=1024, compact=compact, **_NZ
            )
            compute(b, sums, rows, columns)
            b.op("tstore", a=sums, d=b.window(output, (rows.first, column), valid))

    def multiply() -> None:
        left, right = _Side(b, lhs, "left"), _Side(b, rhs, "right")

        def accumulate(b: KernelBuilder, sums: SSAValue, rows: _Span, columns: _Span) -> None:
            with b.loop("block", 0, depth, deep) as first:
                blocks = _Span(first, b.piece(depth, first, deep), deep)
                factors = *left.fetch(rows, blocks), *right.fetch(columns, blocks)
                roles = dict(zip(("a", "sa", "b", "sb"), factors, strict=True), d=sums)
                b.branch(
                    b.compare("eq", first, 0),
                    lambda: b.op("tmatmul.mx", {}, **roles),
                    lambda: b.op("tmatmul.mx.acc", {}, c0=sums, **roles),
                )

        each_tile(accumulate)

    if 0 not in (matrices, height, width):
        b.branch(b.compare("sgt", depth, 0), multiply, lambda: each_tile(_clear))
