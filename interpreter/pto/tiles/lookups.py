"""Gathers from and scatters to a view, flattened to a matrix. They cover a tile's valid region.

By `row`, the tile's row r is the matrix's row `idx[0, r]`, or `idx[r, 0]` if `idx` has several
rows, as far as both go. By `elem`, `idx[r, c]` counts through the matrix in row-major order.

Indices are read as unsigned. One that is out of range is clamped, wrapped or dropped as the op
says. Otherwise it is a `bounds` fault, and so is an element that lies outside the view's array.
"""

from typing import NamedTuple

import numpy as np

from ....dialects.diagnostics import Fault
from ....dialects.pto.descriptors import Tile
from ....dialects.pto_machine.actions import Access, GlobalPart
from ..elements import Array, dtype_of
from ..memories import Data
from .arithmetic import operation
from .gathers import unsigned
from .marks import derived, moved
from .moves import combine_in_order
from .operands import Meaning, Outcome, Run


class _Lookup(NamedTuple):
    idx: Data
    is_kept: Array
    """For each of the tile's elements that takes part."""
    argument: int
    array: Array
    places: Array
    """Where in `array` the kept elements lie, in row-major order."""
    accesses: tuple[Access, ...]


def _look_up(run: Run, tile: Tile, out_of_range: str) -> _Lookup:
    whole = run.operands.work.indexed
    assert whole is not None and isinstance(whole.part, GlobalPart)
    table = whole.part
    given = run.roles["idx"] if isinstance(run.roles["idx"], Tile) else run.part("idx")
    is_shaped_alike = (given.rows, given.cols) == (run.rows, run.cols)
    if (run.op.option("coalesce") or ("elem" if is_shaped_alike else "row")) == "elem":
        idx, width = _read_indices(run, run.rows, run.cols), 1
        index, is_kept = _in_range(idx, table.rows * table.cols, out_of_range)
        offsets = table.offset_of(*np.divmod(index, max(table.cols, 1)))
    else:
        if given.rows > 1:
            idx = _read_indices(run, run.rows, 1)
        else:
            idx = moved(np.transpose, _read_indices(run, 1, run.rows))
        index, is_kept = _in_range(idx, table.rows, out_of_range)
        offsets = table.offset_of(index, np.arange(width := min(run.cols, table.cols)))
    is_kept = np.broadcast_to(is_kept, offsets.shape)
    array = run.memories.at_each_byte(table.argument, dtype_of(tile.element))
    places = offsets[is_kept]
    if (outside := places[(places < 0) | (places >= len(array))]).size:
        raise Fault("bounds", f"expected an element within the array, found byte {outside[0]}")
    starts = np.unique(places[:: max(width, 1)]).tolist()
    parts = (table._replace(offset=start, rows=1, cols=width) for start in starts)
    accesses = tuple(whole._replace(part=part) for part in parts)
    return _Lookup(idx, is_kept, table.argument, array, places, accesses)


def _read_indices(run: Run, rows: int, cols: int) -> Data:
    """Past the end of a view of indices there are zeros."""
    if isinstance(idx := run.roles["idx"], Tile):
        return run.read("idx", rows, cols)
    values = run.memories.read_global(run.global_part("idx"), dtype_of(idx.element))[:rows, :cols]
    return Data(np.pad(values, [(0, rows - values.shape[0]), (0, cols - values.shape[1])]))


def _in_range(idx: Data, count: int, rule: str) -> tuple[Array, Array]:
    """The indices, and which of them are kept."""
    index, count = unsigned(idx), min(count, 1 << 32)
    if count and rule == "clamp":
        index = np.minimum(index, count - 1)
    elif count and rule == "wrap":
        index = index % count
    is_inside = index < count
    if rule not in ("zero", "skip") and not is_inside.all():
        raise Fault("bounds", f"expected an index below {count}, found {index[~is_inside][0]}")
    return index, is_inside


def _gather(run: Run) -> Outcome:
    """A dropped element reads as 0."""
    found = _look_up(run, run.tile("d"), run.op.option("gatherOob"))
    values = np.zeros(found.is_kept.shape, found.array.dtype)
    values[found.is_kept] = found.array[found.places]
    run.write("d", derived(values, found.idx))
    return Outcome(accesses=found.accesses)


def _scatter(run: Run) -> Outcome:
    """In row-major order. By default it goes by `elem` if `idx` has the valid shape of `a`."""
    a, name = run.tile("a"), run.op.option("scatterAtomicOp")
    found = _look_up(run, a, run.op.option("scatterOob"))
    source = run.read("a", *found.is_kept.shape)
    data = derived(source.values, source, found.idx).at(found.is_kept)
    run.memories.note_store(run.op, found.argument, data)
    if name == "none":
        found.array[found.places] = data.values
    else:
        combine_in_order(operation(name, a.element), found.array, found.places, data.values)
    return Outcome(accesses=found.accesses)


MEANINGS: dict[str, Meaning] = {"mgather": _gather, "mscatter": _scatter}
