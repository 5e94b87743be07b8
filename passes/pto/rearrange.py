"""Ops that move elements about within and between tiles, as bits."""

from collections.abc import Iterator

from ..shuffles import interleaved
from ..value import Value
from .copies import copy, fill, padded, padded_tile
from .matrices import Matrix, as_unsigned_index, matrix
from .moves import pad_element
from .operands import Operands, Rule, scratch_tile
from .strips import Sweep, unless_empty


def _fill_pad(x: Operands) -> None:
    d, target, (rows, cols) = x.tile("d"), matrix(x, "d"), x.region
    pad = pad_element(d, d.pad)
    height, width = map(x.b.index, d.shape)
    copy(target, [matrix(x, "a")], x.region)
    fill(target.from_(0, cols), (rows, width - cols), pad)
    fill(target.from_(rows, 0), (height - rows, width), pad)


def _in_rows_of_d(x: Operands, role: str) -> Matrix:
    tile = x.tile(role)
    return padded(tile, (x.tile("d").shape[0], tile.shape[1]))


def _side_by_side(x: Operands) -> Iterator[tuple[Matrix, Value, Value]]:
    """Each source, with the columns at which its valid ones begin and end when they are joined."""
    end = x.b.index(0)
    for role in filter(x.roles.__contains__, "ab"):
        yield _in_rows_of_d(x, role), end, (end := end + x.tile(role).cols)


def _concatenate(x: Operands) -> None:
    rows, cols = x.region
    for source, first, end in _side_by_side(x):
        count = (end.min(cols) - first).max(0)
        copy(matrix(x, "d").from_(0, first), [source], (rows, count))


def _concatenate_counted(x: Operands) -> None:
    """A count is unsigned, and in bytes of its own type."""
    (rows, cols), height = x.region, x.tile("d").shape[0]
    sides = [
        (_in_rows_of_d(x, role), x.tile(role).cols, padded(x.tile(f"n{role}"), (height, 1)))
        for role in "ab"
    ]
    with x.b.loop(rows) as row:
        first = x.b.index(0)
        for source, most, counts in sides:
            wanted = as_unsigned_index(counts.load(row, 0)) // counts.element_bytes
            count = wanted.apply("minui", most).min(cols - first)
            copy(matrix(x, "d").from_(row, first), [source.from_(row, 0)], (1, count))
            first += count


def _interleave(x: Operands) -> None:
    b, (rows, cols), shape = x.b, x.region, x.tile("d").shape
    sources = [padded_tile(x.tile(role), shape) for role in "ab"]
    pairs = scratch_tile(b, x.tile("d").element, (shape[0], 2 * shape[1]))
    with Sweep(x, sources).strips() as strip:
        lines = [strip.read(each).held.bits_as(pairs.type) for each in sources]
        pairs.store(interleaved(lines), strip.row, strip.col * 2)
    both = Matrix.of(pairs)
    copy(matrix(x, "d"), [both], x.region)
    height, width = x.tile("d1").shape
    copy(matrix(x, "d1"), [both.from_(0, cols)], (rows.min(height), cols.min(width)))


def _deinterleave(x: Operands) -> None:
    rows, d, sides = x.region[0], x.tile("d"), list(_side_by_side(x))
    width = sum(x.tile(role).shape[1] for role in "ab" if role in x.roles)
    both = Matrix.dense(x.b.alloc(d.type, [d.shape[0], width]))
    for source, first, end in sides:
        copy(both.from_(0, first), [source], (rows, end - first))
    for parity, role in enumerate(("d", "d1")):
        tile, count = x.tile(role), (sides[-1][2] + (1 - parity)) // 2
        extent = rows.min(tile.shape[0]), count.min(tile.cols)
        copy(Matrix.of(tile), [both.from_(0, parity).every(2)], extent)


RULES = {
    "tfillpad": Rule(_fill_pad, in_place=("a",)),
    "ttrans": unless_empty(lambda x: copy(matrix(x, "d").transposed, [matrix(x, "a")], x.region)),
    "tconcat": unless_empty(_concatenate),
    "tconcatidx": unless_empty(_concatenate_counted),
    "tinterleave": unless_empty(_interleave),
    "tdeinterleave": unless_empty(_deinterleave),
}
