"""Sorting and merging, largest first, in the order of `ranks_of`.

A record is 8 bytes: the value's bits, zeros up to 4 bytes, and then a 32-bit index.
"""

from collections.abc import Sequence

import numpy as np

from ....dialects.diagnostics import Fault
from ....dialects.pto.descriptors import Tile
from ..elements import Array, ranks_of
from ..memories import Data
from .marks import joined, reshaped, runs
from .operands import Meaning, Run

_RUN = 32
_RECORD_BYTES = 8
_WAYS = 4
_LENGTH_UNIT = 64


def _sort(run: Run) -> None:
    """Each run of 32 in the valid region of `a`, of which the last may be short.

    Ties go to the smaller unsigned index, and then to the left. One valid row of `idx` serves all.
    """
    source, a = run.tile("a"), run.read("a")
    idx = run.read("idx", 1 if run.tile("idx").rows == 1 else run.rows)
    indices = np.broadcast_to(idx.values.astype(np.uint32), a.values.shape)
    which_run = np.broadcast_to(np.arange(run.cols) // _RUN, a.values.shape)
    order = np.lexsort((indices, -ranks_of(a.values, source.element), which_run))
    bits = a.values.view(f"u{a.values.itemsize}").astype(np.uint64)
    records = np.take_along_axis(bits | indices.astype(np.uint64) << 32, order, 1)
    elements = np.ascontiguousarray(records).view(a.values.dtype)
    # A record's place depends on its whole run.
    marks = runs(Data(a.values, a.marks | idx.marks), _RUN).marks
    width = _RUN * _RECORD_BYTES // a.values.itemsize
    run.write("d", Data(elements, marks.repeat(width, 1)[:, : elements.shape[1]]))


def _records(run: Run, tile: Tile, cols: int) -> Data:
    """[records, elements] of the first row."""
    width = _RECORD_BYTES // tile.layout.element_bytes
    return reshaped(run.memories.read(tile, 1, cols - cols % width), cols // width, width)


def _merge_order(lists: Sequence[Array], element: str) -> Array:
    """Takes the largest of the lists' heads again and again, the earliest list's among ties.

    Gives positions in the joined lists. Where a list is not sorted, a record that outranks those
    before it is taken as soon as it is a head, so it moves as the least of them does.
    """
    ranks = [np.minimum.accumulate(ranks_of(records[:, 0], element)) for records in lists]
    return np.argsort(-np.concatenate(ranks), kind="stable")


def _write_merged(run: Run, records: Data, order: Array, col: int = 0) -> None:
    run.memories.write(run.tile("d"), reshaped(records.at(order), 1, -1), 0, col)


def _merge_runs(run: Run) -> None:
    """Merges as many whole sets of four runs as the valid widths of `a` and `d` both hold."""
    a, length = run.tile("a"), int(run.roles["len"])
    if length <= 0 or length % _LENGTH_UNIT:
        message = f"expected a length that is a positive multiple of {_LENGTH_UNIT}, found {length}"
        raise Fault("value", message)
    sets = min(a.cols, run.tile("d").cols) // (_WAYS * length)
    records = _records(run, a, sets * _WAYS * length)
    size = _WAYS * length // records.values.shape[1]
    for number in range(sets):
        these = records.at(np.s_[number * size : (number + 1) * size])
        order = _merge_order(np.split(these.values, _WAYS), a.element)
        _write_merged(run, these, order, number * _WAYS * length)


def _merge_lists(run: Run) -> None:
    """Stops when the valid width of `d` is full, or with `exhausted` once any list is empty.

    `counts` gets the number of records taken from each list, and 0 where there is no list.
    """
    d, tiles = run.tile("d"), run.roles["lists"]
    lists = [_records(run, tile, tile.cols) for tile in tiles]
    sizes = [len(each.values) for each in lists]
    order = _merge_order([each.values for each in lists], d.element)
    origins = np.repeat(range(len(lists)), sizes)[order]
    count = d.cols * d.layout.element_bytes // _RECORD_BYTES
    if run.op.option("exhausted"):
        for number in range(len(lists)):
            count = min(count, int(np.flatnonzero(origins == number).max(initial=-1)) + 1)
    _write_merged(run, joined(lists, 0), order[:count])
    run.roles["counts"][:] = np.bincount(origins[:count], minlength=_WAYS)


MEANINGS: dict[str, Meaning] = {
    "tsort32": _sort,
    "tmrgsort": lambda run: (_merge_runs if run.op.form == "runs" else _merge_lists)(run),
}
