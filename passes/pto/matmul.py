"""Matrix products: `det.contract` on plain copies of the boxed operands."""

import math
from collections.abc import Sequence
from functools import partial

from xdsl.dialects.builtin import f32, i8

from ...dialects.formats import BLOCK_FORMATS, F32, FloatFormat
from ..builder import Index
from ..codes import with_any_nan
from ..products import ProductShape, contract
from ..value import Value
from .copies import Combine, copy, padded
from .elements import is_float, narrow, widen
from .matrices import Matrix, known, matrix, plain, times
from .operands import Operands
from .rounding import round_to_format
from .strips import unless_empty

_BOX = 16
_LEAST_ROWS = 4
"""Fewer would take as long, since each sum waits for its last step."""
_TF32 = FloatFormat("tf32", "", "", F32.exponent_bits, 10, "ieee")
_TF32_MODES = {"round_even": "RINT", "round_away": "ROUND"}
_MX_BLOCK = 32
_MX_FORMATS = {"f8E4M3FN": "mxfp8_e4m3", "f8E4M3": "mxfp8_e4m3", "f8E5M2": "mxfp8_e5m2"}


def _depth(x: Operands) -> Value:
    return x.tile("a").cols.min(x.tile("b").shape[0])


def _start(x: Operands) -> Matrix | None:
    if "bias" in x.roles:
        return matrix(x, "bias").first_row_repeated
    return matrix(x, "c0") if "c0" in x.roles else None


def _contract(
    x: Operands, step: tuple[str, int], formats: Sequence[str], operands: Sequence[Value]
) -> Value:
    one, rows, depth = x.b.shape(operands[0])[:3]
    columns = x.b.dim(operands[2], 1) if step[0] == "round" else x.b.dim(operands[1], 2)
    shape = ProductShape((one, rows, depth), (one, depth, columns), [])
    return contract(x.b, step, (formats[0], formats[1]), operands, shape)


def _as_factor(x: Operands, role: str) -> Combine:
    """Every float is exact in f32, and so are the products that `fuse` takes in."""
    element, mode = x.tile(role).element, _TF32_MODES.get(x.op.option("tf32_mode"))
    if element == "f32" and mode:
        return partial(round_to_format, narrow=_TF32, mode=mode)
    if element == "bf16":
        # The contraction settles a NaN anyway.
        return with_any_nan
    return partial(widen, element=element)


def _rest(extent: Index, number: Value, step: int) -> Index:
    """How much of an extent falls to the piece with this number."""
    whole = known(extent)
    return step if whole and whole % step == 0 else (number * -step + extent).min(step)


def _multiply(x: Operands) -> None:
    """A box of the result at a time, so that a panel of `b` stays in the nearest cache."""
    b, (rows, cols), depth = x.b, x.region, _depth(x)
    is_integer = not is_float(x.tile("a").element)
    step, factor = (("wrap", 4), i8) if is_integer else (("fuse", 1), f32)
    formats = [x.tile(role).element.replace("ui", "u") if is_integer else "f32" for role in "ab"]
    most_rows = x.tile("a").shape[0] if rows.known is None else max(rows.known, 1)
    height = min(-(-most_rows // _LEAST_ROWS) * _LEAST_ROWS, _BOX)
    width = math.gcd(x.tile("b").shape[1], _BOX)
    strips, start = rows.ceil_div(height), _start(x)

    lhs, rhs = b.alloc(factor, [strips * height, depth]), b.alloc(factor, [1, depth, width])
    lhs_rows = Matrix.dense(lhs)
    copy(lhs_rows, [matrix(x, "a")], (rows, depth), _as_factor(x, "a"))
    with b.loop(cols.ceil_div(width)) as panel:
        columns = matrix(x, "b").from_(0, panel, steps=(1, width))
        copy(Matrix.dense(rhs), [columns], (depth, width), _as_factor(x, "b"))
        with b.loop(strips) as strip:
            box, extent = (height, width), (_rest(rows, strip, height), _rest(cols, panel, width))
            operands = [lhs_rows.window(lhs_rows.rows.offset(strip, height), 1, height, depth), rhs]
            if start is not None:
                operands.append(_plain(start.from_(strip, panel, steps=box), box, extent))
            sums = _contract(x, step, formats, operands)
            copy(matrix(x, "d").from_(strip, panel, steps=box), [Matrix.dense(sums)], extent)


def _plain(source: Matrix, shape: Sequence[Index], extent: Sequence[Index]) -> Value:
    """[1, rows, columns], of which `extent` comes from the source. It is a copy only if need be."""
    b, (rows, cols), size = source.buffer.builder, map(plain, shape), source.element_bytes
    lies_so = (source.rows.stride, source.cols.stride) == (times(cols, size), size) and all(
        isinstance(wanted, int) and wanted == known(given) and side.period % wanted == 0
        for wanted, given, side in zip(
            (rows, cols), extent, (source.rows, source.cols), strict=True
        )
    )
    if lies_so:
        return source.window(source.offset_of(0, 0), 1, rows, cols)
    buffer = b.alloc(source.type, [1, rows, cols])
    copy(Matrix.dense(buffer), [source], extent)
    return buffer


def _scaled_side(x: Operands, role: str, lines: Value, depth: Value) -> tuple[str, list[Value]]:
    """A block format, with the codes and scales of each row of `a` or each column of `b`."""
    b, tile, is_right = x.b, x.tile(role), role == "b"
    name = _MX_FORMATS.get(tile.element, "mxfp4")
    size = BLOCK_FORMATS[name].block_bytes
    blocks, most = depth.ceil_div(size), -(-tile.shape[not is_right] // size)
    codes = Matrix.of(tile)
    scales = padded(
        x.tile(f"s{role}"), (most, tile.shape[1]) if is_right else (tile.shape[0], most)
    )
    if is_right:
        codes, scales = codes.transposed, scales.transposed
    packed = b.view(_plain(codes, (lines, blocks * size), (lines, depth)), [1, lines, blocks, size])
    if tile.element == "f4E1M2x2":
        # No block format has these elements, but E4M3 holds them all.
        name, pairs, packed = "mxfp8_e4m3", packed, b.alloc(i8, [1, lines, blocks, _MX_BLOCK])
        with b.loop(lines) as line, b.loop(blocks) as block:
            numbers = widen(b.load(pairs, 0, line, block, 0, lanes=size), tile.element)
            b.store(narrow(numbers, "f8E4M3FN"), packed, 0, line, block, 0)
    return name, [packed, _plain(scales, (lines, blocks), (lines, blocks))]


def _multiply_scaled(x: Operands) -> None:
    (rows, cols), depth = x.region, _depth(x)
    (left, lhs), (right, rhs) = _scaled_side(x, "a", rows, depth), _scaled_side(x, "b", cols, depth)
    starts = [_plain(start, x.region, x.region)] if (start := _start(x)) else []
    sums = _contract(x, ("round", _MX_BLOCK), (left, right), [*lhs, *rhs, *starts])
    copy(matrix(x, "d"), [Matrix.dense(sums)], x.region)


RULES = {
    f"{name}{scaled}{start}": unless_empty(build, "c0")
    for name in ("tmatmul", "tgemv")
    for scaled, build in (("", _multiply), (".mx", _multiply_scaled))
    for start in ("", ".acc", ".bias")
}
