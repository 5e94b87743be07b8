"""Visiting a region of tiles, a vector at a time."""

import math
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from xdsl.dialects.builtin import i32

from ...dialects import det
from ..builder import Builder, Index
from ..value import Value
from .numbers import Number
from .operands import Operands, Rule, TileBuffer

_OTHER_ORDER = {"row_major": "col_major", "col_major": "row_major", "none_box": "none_box"}


def transposed(tile: TileBuffer) -> TileBuffer:
    """The same bytes, with rows for columns."""
    old, layout = tile.tile, tile.layout
    blayout, slayout = _OTHER_ORDER[layout.blayout], _OTHER_ORDER[layout.slayout]
    layout = layout._replace(rows=layout.cols, cols=layout.rows, blayout=blayout, slayout=slayout)
    height, width = old.shape
    turned = old._replace(layout=layout, shape=(width, height), rows=old.cols, cols=old.rows)
    return TileBuffer(tile.chip, turned)


def fitted(region: Sequence[Value], *tiles: TileBuffer) -> tuple[Value, Value]:
    """Cut to each tile's physical shape, in the form that proves indices in bounds."""
    rows, cols = (
        extent.min(min(tile.shape[axis] for tile in tiles)) for axis, extent in enumerate(region)
    )
    return rows, cols


def unless_empty(build: Callable[[Operands], None], *in_place: str) -> Rule:
    """The rule for an op that does nothing at all if its region is empty."""

    def guarded(x: Operands) -> None:
        for role, tile in x.roles.items():
            if isinstance(tile, TileBuffer) and role != "tmp":
                # Made here, the window is shared by all the loops, and checked once.
                _ = tile.elements
        x.b.branch(x.region[0].min(x.region[1]) > 0, partial(build, x))

    return Rule(guarded, in_place)


def lane_numbers(b: Builder, lanes: int) -> Value:
    return b.constant(range(lanes), det.with_lanes(i32, lanes))


def as_i32(index: Value) -> Value:
    return index.cast("index_cast", i32)


def across(vector: Value, kind: str) -> Value:
    """A reduction that also takes a single lane."""
    return vector.lane(0) if vector.lanes == 1 else vector.reduce(kind)


class Strip(NamedTuple):
    """Adjacent elements of one row."""

    row: Value
    col: Value
    lanes: int
    end: Value | None
    """The column at which the region ends, if the strip may reach past it."""

    @property
    def columns(self) -> Value:
        return lane_numbers(self.col.builder, self.lanes) + as_i32(self.col)

    def inside(self, value: Value, otherwise: Value | float) -> Value:
        if self.end is None:
            return value
        is_inside = lane_numbers(self.col.builder, self.lanes) < as_i32(self.end - self.col)
        return is_inside.select(value, otherwise)

    def at(self, row: Index) -> Strip:
        return self._replace(row=self.col.builder.index(row))

    def read(self, tile: TileBuffer) -> Number:
        """Lanes outside the region hold anything."""
        return Number(tile.load(self.row, self.col, self.lanes), tile.element)

    def write(self, tile: TileBuffer, value: Value) -> None:
        value = value.bits_as(tile.type).spread(self.lanes)

        def store(whole: Value) -> None:
            tile.store(whole, self.row, self.col)

        if self.end is None:
            return store(value)
        # Some processors are slow at masked stores, so only a row's last strip makes one.
        self.col.builder.branch(
            self.col + self.lanes <= self.end,
            partial(store, value),
            lambda: store(self.inside(value, self.read(tile).held)),
        )


class Sweep:
    """Cuts a region into the widest strips that all these tiles store whole."""

    def __init__(
        self,
        x: Operands,
        tiles: Sequence[TileBuffer],
        region: Sequence[Value] = (),
        most_lanes: int | None = None,
        lines: Sequence[TileBuffer] = (),
    ) -> None:
        """Of `lines`, only the first row is used."""
        self._b, height = x.b, min(tile.shape[0] for tile in tiles)
        tiles = [*tiles, *lines]
        width = min(tile.shape[1] for tile in tiles)
        rows, self.cols = region or x.region
        self.rows = rows.min(height)
        # Two registers of f32 are one of f16.
        most = most_lanes or x.machine.vector_bits // 16
        self.lanes = math.gcd(most, width, *(_run_length(tile) for tile in tiles))
        known = self.cols.known
        if known and 2 * math.gcd(known, self.lanes) >= self.lanes:
            self.lanes = math.gcd(known, self.lanes)
        is_whole = self.lanes == 1 or (known is not None and known % self.lanes == 0)
        self._end = None if is_whole else self.cols
        self.count = self.cols.ceil_div(self.lanes).min(width // self.lanes)
        """Of strips in a row."""

    def strip(self, row: Index, number: Value) -> Strip:
        return Strip(self._b.index(row), number * self.lanes, self.lanes, self._end)

    @contextmanager
    def along(self, row: Index) -> Generator[Strip]:
        with self._b.loop(self.count) as number:
            yield self.strip(row, number)

    @contextmanager
    def strips(self) -> Generator[Strip]:
        with self._b.loop(self.rows) as row, self.along(row) as strip:
            yield strip


def _run_length(tile: TileBuffer) -> int:
    """How many elements of a row lie side by side."""
    layout = tile.layout
    if layout.is_boxed:
        return layout.cell[1] if layout.slayout == "row_major" else 1
    return tile.shape[1] if layout.blayout == "row_major" else 1
