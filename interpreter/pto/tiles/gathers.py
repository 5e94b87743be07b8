"""Gathers and scatters within vec memory. Indices are read as unsigned.

Scatters go in row-major order, and the last write to a place stays.
"""

import numpy as np

from ....dialects.pto.regions import BLOCK_BYTES
from ..elements import Array, dtype_of
from ..memories import Data, storage
from .marks import chosen, derived, lines, moved, reshaped, zero_like
from .masks import compare
from .moves import padding
from .operands import Meaning, Run

_PATTERNS = {
    "P1111": (0, 1),
    "P0101": (0, 2),
    "P1010": (1, 2),
    "P0001": (0, 4),
    "P0010": (1, 4),
    "P0100": (2, 4),
    "P1000": (3, 4),
}
"""The first position that each keeps, and the step."""


def unsigned(idx: Data) -> Array:
    return idx.values.view(f"u{idx.values.itemsize}").astype(np.int64)


def _read_storage(run: Run, role: str, element: str | None = None) -> Data:
    whole = storage(run.tile(role), element)
    return run.memories.read(whole, 1, whole.cols).at(0)


def _gather_by_index(run: Run) -> None:
    """An index is an offset in the storage of `a`. One past its last element reads 0."""
    table, idx = _read_storage(run, "a"), run.read("idx")
    is_inside = unsigned(idx) < len(table.values)
    found = chosen(is_inside, table.at(unsigned(idx) * is_inside), zero_like(table))
    run.write("d", derived(found.values, found, idx))


def _kept(run: Run) -> tuple[slice, slice]:
    first, step = _PATTERNS[run.op.option("maskPattern")]
    return np.s_[:, first::step] if run.op.option("axis") == "row" else np.s_[first::step, :]


def _gather_by_pattern(run: Run) -> None:
    """Of the valid region of `a`. Kept rows become the rows of `d`.

    Kept columns run on from row to row without a gap, through the physical rows of `d`.
    """
    kept, d = run.read_valid("a").at(_kept(run)), run.tile("d")
    if run.op.option("axis") == "col":
        return run.write("d", kept)
    flat, (rows, rest) = reshaped(kept, -1), divmod(kept.values.size, width := d.shape[1])
    run.write("d", reshaped(flat.at(np.s_[: rows * width]), rows, width))
    run.memories.write(d, reshaped(flat.at(np.s_[rows * width :]), 1, rest), rows)


def _gather_by_comparison(run: Run) -> None:
    """With n the valid width of `a`, a match at `[r, c]` has the position `offset + r × n + c`.

    Row r of `d` gets those of row r, as many as its valid width holds, and its rest stays. Element
    r of the storage of `count` gets the number of matches.
    """
    a, d, count = run.tile("a"), run.tile("d"), run.tile("count")
    matches = compare(run, run.read_valid("a"))
    for row in range(a.rows):
        line = matches.at(np.s_[row : row + 1])
        positions = run.op.option("offset") + row * a.cols + np.flatnonzero(line.values)
        found = positions[None, : d.cols].astype(dtype_of(d.element))
        total = np.array([[len(positions)]]).astype(dtype_of(count.element))
        run.memories.write(d, derived(found, lines(line, 1)), row)
        run.memories.write(storage(count), derived(total, lines(line, 1)), 0, row)


def _gather_blocks(run: Run) -> None:
    """`idx[r, n]` is where block n of row r starts. One that ends past `a` reads as zeros."""
    size = run.tile("d").layout.element_bytes
    block, lane = np.divmod(np.arange(run.cols), BLOCK_BYTES // size)
    table, idx = _read_storage(run, "a", "ui8"), run.read("idx", cols=int(block[-1]) + 1)
    idx = idx.at(np.s_[:, block])
    is_inside = unsigned(idx) + BLOCK_BYTES <= len(table.values)
    starts = (unsigned(idx) + lane * size) * is_inside
    found = table.at(starts[:, :, None] + np.arange(size) * is_inside[:, :, None])
    values = np.where(is_inside, found.values.view(f"u{size}")[:, :, 0], 0)
    run.write("d", derived(values, Data(values, found.marks.any(2) & is_inside), idx))


def _scatter_by_index(run: Run) -> None:
    """Zeroes the physical shape of `d`. An index is an offset in its storage, or is skipped."""
    d, a, idx = run.tile("d"), run.read("a"), run.read("idx")
    run.write("d", padding(d.element, 0, *d.shape))
    table = _read_storage(run, "d")
    is_inside = unsigned(idx) < len(table.values)
    places = unsigned(idx)[is_inside]

    def put(whole: Array, elements: Array) -> Array:
        whole[places] = elements[is_inside].view(whole.dtype)
        return whole[None]

    run.memories.write(storage(d), moved(put, table, derived(a.values, a, idx)))


def _scatter_by_pattern(run: Run) -> None:
    """The kept columns or rows of the valid region of `d` get those of `a`, and the others 0."""
    d, kept = run.tile("d"), _kept(run)

    def spread(elements: Array) -> Array:
        whole = np.zeros((d.rows, d.cols), elements.dtype)
        whole[kept] = elements
        return whole

    run.write("d", moved(spread, run.read("a", *np.empty((d.rows, d.cols))[kept].shape)))


_GATHERS = {
    "index": _gather_by_index,
    "pattern": _gather_by_pattern,
    "compare": _gather_by_comparison,
}
_SCATTERS = {"index": _scatter_by_index, "pattern": _scatter_by_pattern}

MEANINGS: dict[str, Meaning] = {
    "tgather": lambda run: _GATHERS[run.op.form](run),
    "tscatter": lambda run: _SCATTERS[run.op.form](run),
    "tgatherb": _gather_blocks,
}
