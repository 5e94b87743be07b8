"""Sets of on-chip bytes as small integers, with a bit for each run that no part divides."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...dialects.pto_machine.actions import TilePart
from ...dialects.pto_machine.layouts import Layout
from ..pto_sync import span_of
from ..pto_sync.symbols import bounds
from .tile_uses import Use

_Runs = tuple[tuple[int, int], ...]


class Cells(NamedTuple):
    possible: int
    certain: int
    """Those that the part holds whatever values its symbols take."""


def cells_of(uses: Iterable[Use]) -> dict[Use, Cells]:
    keys = {use: (use.part, use.home) for use in uses}
    runs = {key: _extremes(*key) for key in set(keys.values())}
    ends = {
        (part.memory, end)
        for (part, _), both in runs.items()
        for each in both
        for run in each
        for end in run
    }
    numbers = {end: number for number, end in enumerate(sorted(ends))}

    def bits(memory: str, these: _Runs) -> int:
        return sum(
            (1 << numbers[memory, stop]) - (1 << numbers[memory, start]) for start, stop in these
        )

    cells = {
        key: Cells(*(bits(key[0].memory, each) for each in both)) for key, both in runs.items()
    }
    return {use: cells[key] for use, key in keys.items()}


def _extremes(part: TilePart, home: range) -> tuple[_Runs, _Runs]:
    """The most bytes that it can hold, and the fewest."""
    _, layout, address, row, col, rows, cols = part
    if not all(isinstance(each, int) for each in (address, row, col)):
        start, stop = span_of(part)
        start, stop = max(start, home.start), min(stop, home.stop)
        return ((start, stop),) if start < stop else (), ()
    fewest, most = (
        tuple((address + start, address + stop) for start, stop in _runs(layout, row, col, *shape))
        for shape in zip(bounds(rows), bounds(cols), strict=True)
    )
    return most, fewest


@lru_cache(maxsize=1 << 10)
def _runs(layout: Layout, row: int, col: int, rows: int, cols: int) -> _Runs:
    """Of a rectangle that is cut to the layout's shape, from the layout's first byte."""
    down = np.arange(max(row, 0), max(min(row + rows, layout.rows), 0))
    across = np.arange(max(col, 0), max(min(col + cols, layout.cols), 0))
    if (len(down), len(across)) == layout[:2]:
        return ((0, layout.size),)
    size = layout.element_bytes
    offsets: NDArray[np.int64] = layout.offset(down[:, None], across)
    starts = np.sort(offsets, axis=None) * size
    firsts = starts[np.diff(starts, prepend=-2 * size) != size]
    lasts = starts[np.diff(starts, append=-1) != size]
    return tuple(zip(firsts.tolist(), (lasts + size).tolist(), strict=True))
