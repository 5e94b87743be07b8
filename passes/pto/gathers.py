"""Gathers and scatters within tiles. Indices are unsigned, and one out of range finds nothing."""

from functools import partial

from xdsl.dialects.builtin import i8

from ...dialects.pto.regions import BLOCK_BYTES
from ..value import Value
from .conversion import scalar_as
from .copies import copy, fill, padded
from .matrices import Matrix, as_unsigned_index
from .numbers import Number
from .operands import Operands, Rule
from .strips import as_i32, fitted, transposed, unless_empty


def _pattern(x: Operands) -> tuple[int, int]:
    """The first position that it keeps, and the step. Its digits read from the right."""
    digits: str = x.op.option("maskPattern")[:0:-1]
    return digits.index("1"), len(digits) // digits.count("1")


def _kept(x: Operands, extent: Value) -> Value:
    first, step = _pattern(x)
    return (extent + (step - 1 - first)) // step


def _gather_by_index(x: Operands) -> None:
    b, d, (rows, cols) = x.b, x.tile("d"), x.region
    indices = padded(x.tile("idx"), d.shape)
    with b.loop(rows) as row, b.loop(cols) as col:
        found = b.load(x.tile("a").elements, as_unsigned_index(indices.load(row, col)), clip=True)
        d.store(found.bits_as(d.type), row, col)


def _gather_by_pattern(x: Operands) -> None:
    """Kept columns run on from row to row without a gap, through the physical rows of `d`."""
    b, a, d, (first, step) = x.b, x.tile("a"), x.tile("d"), _pattern(x)
    if x.op.option("axis") == "col":
        rows, cols = fitted((_kept(x, a.rows), a.cols), d)
        with b.loop(rows) as row:
            source = Matrix.of(a).from_(row * step + first, 0)
            copy(Matrix.of(d).from_(row, 0), [source], (1, cols))
        return
    (height, width), count = d.shape, _kept(x, a.cols)
    with b.loop(a.rows) as row, b.loop(count.min(height * width - row * count)) as number:
        place = row * count + number
        d.store(a.load(row, number * step + first).bits_as(d.type), place // width, place % width)


def _gather_by_comparison(x: Operands) -> None:
    b, a, d, counts = x.b, x.tile("a"), x.tile("d"), x.tile("count")
    threshold = Number(scalar_as(x, "s", a.element), a.element)
    with b.loop(a.rows) as row:

        def visit(col: Value, count: Value) -> list[Value]:
            matches = Number(a.load(row, col), a.element).compare(x.op.option("cmpMode"), threshold)
            position = as_i32(row * a.cols + col + x.op.option("offset"))
            fits = (row < d.shape[0]) & (count < d.cols)
            b.branch(matches & fits, partial(d.store, position, row, count))
            return [matches.select(count + 1, count)]

        (count,) = b.fold(a.cols, [b.index(0)], visit)
        b.store(as_i32(count), counts.elements, row, clip=True)


def _gather_blocks(x: Operands) -> None:
    """A block that ends past `a` reads as zeros."""
    b, a, d, (rows, cols) = x.b, x.tile("a"), x.tile("d"), x.region
    per_block, table = BLOCK_BYTES // d.layout.element_bytes, a.window(i8, 1)
    most = -(-d.shape[1] // per_block)
    starts = padded(x.tile("idx"), (d.shape[0], most))
    line = b.alloc(d.type, [most * per_block])
    with b.loop(rows) as row:
        with b.loop(cols.ceil_div(per_block)) as block:
            start = as_unsigned_index(starts.load(row, block))
            found = b.load(table, start, lanes=BLOCK_BYTES, clip=True)
            found = (start <= a.tile.span - BLOCK_BYTES).select(found, 0)
            b.store(found.bits_as(d.type), line, block * per_block)
        copy(Matrix.of(d).from_(row, 0), [Matrix.dense(line)], (1, cols))


def _scatter_by_index(x: Operands) -> None:
    b, a, d = x.b, x.tile("a"), x.tile("d")
    indices = padded(x.tile("idx"), a.shape)
    fill(Matrix.of(d), d.shape, b.constant(0, d.type))
    with b.loop(a.rows) as row, b.loop(a.cols) as col:
        place = as_unsigned_index(indices.load(row, col))
        b.store(a.load(row, col).bits_as(d.type), d.elements, place, clip=True)


def _scatter_by_pattern(x: Operands) -> None:
    b, a, d, (first, step) = x.b, x.tile("a"), x.tile("d"), _pattern(x)
    fill(Matrix.of(d), (d.rows, d.cols), b.constant(0, d.type))
    if x.op.option("axis") == "col":
        a, d = transposed(a), transposed(d)
    rows, cols = fitted((d.rows, _kept(x, d.cols)), a)
    with b.loop(rows) as row, b.loop(cols) as col:
        d.store(a.load(row, col).bits_as(d.type), row, col * step + first)


_GATHERS = {
    "index": _gather_by_index,
    "pattern": _gather_by_pattern,
    "compare": _gather_by_comparison,
}
_SCATTERS = {"index": _scatter_by_index, "pattern": _scatter_by_pattern}

RULES: dict[str, Rule] = {
    "tgather": unless_empty(lambda x: _GATHERS[x.op.form](x)),
    "tgatherb": unless_empty(_gather_blocks),
    "tscatter": unless_empty(lambda x: _SCATTERS[x.op.form](x)),
}
