"""The exact bytes of a part of a tile or an array."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....dialects.pto_machine.actions import Axis, GlobalPart, TilePart
from ....dialects.pto_machine.layouts import Layout

_Offsets = NDArray[np.int64]


class _Runs:
    """Ranges of bytes, in ascending order and apart from each other."""

    def __init__(self, starts: _Offsets, ends: _Offsets) -> None:
        self.starts = starts
        self.ends = ends


class Footprint(NamedTuple):
    """Lines of `width` bytes, each `pitch` bytes after the last. A single line has a pitch of 0."""

    start: int
    width: int
    pitch: int = 0
    lines: int = 1
    holes: _Runs | None = None
    """If it does not fill its lines: the bytes that it has, counted from `start`."""

    @property
    def end(self) -> int:
        return self.start + (self.lines - 1) * self.pitch + self.width

    def runs(self) -> tuple[_Offsets, _Offsets]:
        if self.holes:
            return self.holes.starts + self.start, self.holes.ends + self.start
        starts = np.arange(self.lines, dtype=np.int64) * self.pitch + self.start
        return starts, starts + self.width


def of_tile(part: TilePart) -> Footprint:
    """The part must not be empty, here and below."""
    _, layout, address, row, col, rows, cols = part
    height, width = layout.cell
    down, across = row % height, col % width
    corner = address + layout.offset(row - down, col - across) * layout.element_bytes
    start, *rest = _in_tile(layout, down, across, rows, cols)
    return Footprint._make((corner + start, *rest))


def of_array(part: GlobalPart, address: int) -> Footprint:
    start, *rest = _in_array(*part[2:])
    return Footprint._make((address + part.offset + start, *rest))


@lru_cache(maxsize=1 << 10)
def _in_tile(layout: Layout, row: int, col: int, rows: int, cols: int) -> Footprint:
    if (rows, cols) == (layout.rows, layout.cols):
        return Footprint(0, layout.size)
    offsets = layout.offset(np.arange(row, row + rows)[:, None], np.arange(col, col + cols))
    return _of_offsets(offsets * layout.element_bytes, layout.element_bytes)


@lru_cache(maxsize=1 << 10)
def _in_array(
    size: int, row_axes: tuple[Axis, ...], col_axes: tuple[Axis, ...], rows: int, cols: int
) -> Footprint:
    part = GlobalPart(0, 0, size, row_axes, col_axes, rows, cols)
    if len(col_axes) == 1 and col_axes[0].stride == size:
        return _of_offsets(part.offset_of(np.arange(rows), 0), size * cols)
    return _of_offsets(part.offset_of(np.arange(rows)[:, None], np.arange(cols)), size)


def _of_offsets(offsets: _Offsets, size: int) -> Footprint:
    offsets = np.sort(offsets, axis=None)
    return _of_ranges(offsets, offsets + size)


def union(footprints: Iterable[Footprint]) -> Footprint:
    starts, ends = map(np.concatenate, zip(*(each.runs() for each in footprints), strict=True))
    return _of_ranges(np.sort(starts), np.sort(ends))


def _of_ranges(starts: _Offsets, ends: _Offsets) -> Footprint:
    """Both ascend."""
    first, gaps = int(starts[0]), np.flatnonzero(starts[1:] > ends[:-1])
    starts, ends = starts[np.append(0, gaps + 1)] - first, ends[np.append(gaps, -1)] - first
    width, pitch = int((ends - starts).max()), int(np.gcd.reduce(starts))
    if width >= pitch:
        width, pitch = int(ends[-1]), 0
    lines = int(starts[-1]) // pitch + 1 if pitch else 1
    is_full = int((ends - starts).sum()) == lines * width
    return Footprint(first, width, pitch, lines, None if is_full else _Runs(starts, ends))


def overlap(one: Footprint, other: Footprint) -> bool:
    if one.start >= other.end or other.start >= one.end:
        return False
    if one.pitch < other.pitch:
        one, other = other, one
    if other.pitch in (0, one.pitch) and not _lines_meet(one, other):
        return False
    is_plain = other.pitch in (0, one.pitch) and not (one.holes or other.holes)
    return is_plain or common_range(one, other) is not None


def _lines_meet(one: Footprint, other: Footprint) -> bool:
    """`other` has the same pitch, or a single line."""
    if not one.pitch:
        return True
    # Line j of `other` meets line i of `one` if i - j lies in this range.
    distance = other.start - one.start
    least = (distance - one.width) // one.pitch + 1
    most = (distance + other.width - 1) // one.pitch
    return max(least, 1 - other.lines) <= min(most, one.lines - 1)


def common_range(one: Footprint, other: Footprint) -> tuple[int, int] | None:
    """The first and the last byte that both have."""
    (starts, ends), (other_starts, other_ends) = one.runs(), other.runs()
    lows = np.searchsorted(other_ends, starts, side="right")
    highs = np.searchsorted(other_starts, ends, side="left")
    if not (met := np.flatnonzero(lows < highs)).size:
        return None
    first, last = int(met[0]), int(met[-1])
    return (
        int(max(starts[first], other_starts[int(lows[first])])),
        int(min(ends[last], other_ends[int(highs[last]) - 1])) - 1,
    )
