"""Reductions, over the source's valid region. Every step rounds to the element type.

The orders of sums are those of pto-isa's device code. Each function here folds the first axis.
"""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from ....dialects.pto import TileType
from ..elements import Array, dtype_of, ranks_of
from .arithmetic import Operation, operation
from .marks import derived, lines
from .operands import Meaning, Run

_GROUP_BYTES = 256
_BLOCK_LANES = 8
_SPECIAL_RUNS = {(64, 128): 8, (32, 256): 8, (16, 512): 64, (8, 1024): 64}
_BINS = 256

_FIRST, _LAST = 0, -1


def _halve(combine: Operation, x: Array, odd_to: int) -> Array:
    """Combines adjacent pairs, and then an odd leftover with the first or the last result."""
    if len(x) == 1:
        return x.copy()
    halved = combine(x[:-1:2], x[1::2])
    if len(x) % 2:
        halved[odd_to] = combine(halved[odd_to], x[-1])
    return halved


def _tree(combine: Operation, x: Array, odd_to: int = _LAST) -> Array:
    while len(x) > 1:
        x = _halve(combine, x, odd_to)
    return x[0]


def _in_runs(x: Array, length: int) -> Array:
    """[runs, length, rows], with +0 in the lanes that are missing."""
    return np.pad(x, [(0, -len(x) % length), (0, 0)]).reshape(-1, length, x.shape[1])


def _sum_runs(add: Operation, x: Array, length: int) -> Array:
    return _tree(add, _in_runs(x, length).swapaxes(0, 1))


def _a5_row_sum(add: Operation, x: Array) -> Array:
    """From +0, adds the tree of each group of 256 bytes in turn."""
    return reduce(add, _sum_runs(add, x, _GROUP_BYTES // x.itemsize), np.zeros_like(x[0]))


def _a2a3_row_sum(add: Operation, x: Array) -> Array:
    """Adds the groups of 256 bytes lane by lane, and ends with a tree over the lanes."""
    lanes = _GROUP_BYTES // x.itemsize
    groups, full = _in_runs(x, lanes), len(x) // lanes
    if full:
        groups, rest = _halve(add, groups[:full], _FIRST), groups[full:]
        groups[0] = reduce(add, rest, groups[0])
    return _tree(add, _tree(add, groups))


def _a2a3_special_row_sum(add: Operation, x: Array, length: int) -> Array:
    """A tree for each run; a tree of those sums' blocks of 8, lane by lane; a tree of the lanes."""
    return _tree(add, _tree(add, _in_runs(_sum_runs(add, x, length), _BLOCK_LANES)))


def _special_run(run: Run) -> int | None:
    """Only for f32, where the types alone show a whole tile that sums into a col_major column."""
    a, d = run.op.roles["a"].type, run.op.roles["d"].type
    assert isinstance(a, TileType) and isinstance(d, TileType)
    is_whole = a.valid == run.tile("a").layout[:2] and run.tile("a").element == "f32"
    is_column = d.valid[1] == 1 and d.layout.blayout == "col_major"
    return _SPECIAL_RUNS.get(a.shape) if is_whole and is_column else None


def _row_sum(run: Run, add: Operation, x: Array) -> Array:
    if run.target == "a5":
        return _a5_row_sum(add, x)
    length = _special_run(run)
    return _a2a3_special_row_sum(add, x, length) if length else _a2a3_row_sum(add, x)


def _column_sum(run: Run, add: Operation, x: Array) -> Array:
    """From the top row down, or with `isBinary` by halving."""
    if not run.op.option("isBinary"):
        return reduce(add, x)
    return _tree(add, x, _LAST if run.target == "a5" else _FIRST)


_Order = Callable[[Run, Operation, Array], Array]


def _ascending(run: Run, combine: Operation, x: Array) -> Array:
    return reduce(combine, x)


def _any_order(run: Run, combine: Operation, x: Array) -> Array:
    return _tree(combine, x)


def _reduce(name: str, axis: int, order: _Order, run: Run) -> None:
    a, element = run.read("a"), run.tile("a").element
    result = order(run, operation(name, element), np.moveaxis(a.values, axis, 0))
    # This changes nothing but a NaN that took part in no step.
    result = operation("max", element)(result, result)
    run.write("d", derived(np.expand_dims(result, axis), lines(a, axis)))


def _arg_reduce(sign: int, axis: int, run: Run) -> None:
    """The first of those that rank highest or lowest. `value` gets that element's bits."""
    a = run.read("a")
    winners = (sign * ranks_of(a.values, run.tile("a").element)).argmax(axis, keepdims=True)
    run.write("d", derived(winners.astype(dtype_of(run.tile("d").element)), lines(a, axis)))
    if "value" in run.roles:
        run.write("value", derived(np.take_along_axis(a.values, winners, axis), lines(a, axis)))


def _histogram(run: Run) -> None:
    """`d[r, n]` counts the elements of row r whose byte is at most n, as on a device.

    An element counts if its higher bytes match: `idx[r, 0]` for ui16, and for ui32 `idx[0, 0]`,
    `idx[1, 0]` and `idx[2, 0]`, from the highest byte down.
    """
    a, byte = run.read_valid("a"), run.op.option("byte")
    (rows, _), size = a.values.shape, a.values.itemsize
    higher = range(size - 1, byte, -1)
    keys = run.read("idx", rows if size == 2 else len(higher), 1)
    sources, is_counted = [lines(a, 1)], np.ones(a.values.shape, np.bool_)
    for place, other in enumerate(higher):
        sources.append(key := keys if size == 2 else keys.at(np.s_[place : place + 1]))
        is_counted &= (a.values >> 8 * other).astype(np.uint8) == key.values.astype(np.uint8)
    digits = (a.values >> 8 * byte).astype(np.uint8)
    counts = [np.bincount(digits[row][is_counted[row]], minlength=_BINS) for row in range(rows)]
    run.write("d", derived(np.cumsum(counts, axis=1).astype(np.uint32), *sources))


MEANINGS: dict[str, Meaning] = {
    "trowsum": partial(_reduce, "add", 1, _row_sum),
    "trowprod": partial(_reduce, "mul", 1, _ascending),
    "trowmax": partial(_reduce, "max", 1, _any_order),
    "trowmin": partial(_reduce, "min", 1, _any_order),
    "tcolsum": partial(_reduce, "add", 0, _column_sum),
    "tcolprod": partial(_reduce, "mul", 0, _ascending),
    "tcolmax": partial(_reduce, "max", 0, _any_order),
    "tcolmin": partial(_reduce, "min", 0, _any_order),
    "trowargmax": partial(_arg_reduce, 1, 1),
    "trowargmin": partial(_arg_reduce, -1, 1),
    "tcolargmax": partial(_arg_reduce, 1, 0),
    "tcolargmin": partial(_arg_reduce, -1, 0),
    "thistogram": _histogram,
}
