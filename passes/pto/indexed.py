"""Gathers from global memory and scatters to it, in row-major order."""

from collections.abc import Callable

from xdsl.dialects.builtin import i1

from ...dialects.pto_machine.actions import Access, Mode
from ..builder import Index
from ..value import Value
from .copies import copy, fill
from .matrices import Matrix, as_unsigned_index, matrix
from .numbers import Number
from .operands import GlobalMatrix, Operands
from .strips import unless_empty

_Visit = Callable[[Matrix, Matrix, Index], None]
"""Gets the start of a run in the tile, its start in the view, and its length."""


def _index_at(x: Operands, row: Index, col: Index) -> Value:
    """Past the end of the indices there are zeros."""
    b, idx = x.b, x.roles["idx"]
    rows, cols = (idx.part.rows, idx.part.cols) if isinstance(idx, GlobalMatrix) else idx.shape
    return b.branch(
        (b.index(row) < rows) & (b.index(col) < cols),
        lambda: [as_unsigned_index(matrix(x, "idx").load(row, col))],
        lambda: [b.index(0)],
    )[0]


def _in_range(index: Value, count: Value, rule: str) -> tuple[Value, Value]:
    """The index, and whether it is kept."""
    b = index.builder
    if rule in ("clamp", "wrap"):
        moved = index.apply("minui", count - 1) if rule == "clamp" else index % count.max(1)
        index = count.eq(0).select(index, moved)
    is_inside = index.compare("ult", count)
    if rule in ("zero", "skip"):
        return index, is_inside
    b.require(is_inside, "bounds", "expected an index below {}, found {}", count, index)
    return index, b.constant(1, i1)


def _look_up(
    x: Operands, roles: str, mode: Mode, rule: str, visit: _Visit, miss: _Visit | None = None
) -> None:
    """`roles` names the tile, then the view."""
    b, (rows, cols), idx = x.b, x.region, x.roles["idx"]
    tile, view, table = matrix(x, roles[0]), matrix(x, roles[1]), x.matrix(roles[1]).part
    shape = idx.part if isinstance(idx, GlobalMatrix) else idx

    def run(start: Matrix, is_kept: Value, row: Value, col: Value, length: Value) -> None:
        def hit() -> None:
            part = table._replace(offset=table.offset_of(row, col), rows=b.index(1), cols=length)
            x.record(Access(mode, part, roles[1]))
            visit(start, view.from_(row, col), length)

        b.branch(is_kept, hit, lambda: miss and miss(start, view, length))

    def by_rows() -> None:
        with b.loop(rows) as row:
            is_column = shape.rows > 1
            index = _index_at(x, is_column.select(row, 0), is_column.select(0, row))
            index, is_kept = _in_range(index, table.rows, rule)
            run(tile.from_(row, 0), is_kept, index, b.index(0), cols.min(table.cols))

    def by_elements() -> None:
        with b.loop(rows) as row, b.loop(cols) as col:
            index, is_kept = _in_range(_index_at(x, row, col), table.rows * table.cols, rule)
            width = table.cols.max(1)
            run(tile.from_(row, col), is_kept, index // width, index % width, b.index(1))

    if coalesce := x.op.option("coalesce"):
        (by_elements if coalesce == "elem" else by_rows)()
    else:
        b.branch(shape.rows.eq(rows) & shape.cols.eq(cols), by_elements, by_rows)


def _gather(x: Operands) -> None:
    zero = x.b.constant(0, x.tile("d").type)
    _look_up(
        x,
        "da",
        "read",
        x.op.option("gatherOob"),
        lambda tile, view, length: copy(tile, [view], (1, length)),
        lambda tile, _, length: fill(tile, (1, length), zero),
    )


def _scatter(x: Operands) -> None:
    a, operation = x.tile("a"), x.op.option("scatterAtomicOp")

    def combine(old: Value, new: Value) -> Value:
        return Number(old.bits_as(a.type), a.element).apply(operation, Number(new, a.element)).held

    def write(tile: Matrix, view: Matrix, length: Index) -> None:
        if operation == "none":
            copy(view, [tile], (1, length))
        else:
            copy(view, [view, tile], (1, length), combine)

    mode = "write" if operation == "none" else "atomic"
    _look_up(x, "ad", mode, x.op.option("scatterOob"), write)


RULES = {"mgather": unless_empty(_gather), "mscatter": unless_empty(_scatter)}
