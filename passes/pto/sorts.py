"""Sorting and merging, largest first. A record is an i64: an index above a value's bits."""

from collections.abc import Sequence
from functools import reduce

from xdsl.dialects.builtin import i32, i64

from ...dialects import det
from ..builder import Builder, Index
from ..value import Value
from .conversion import scalar_as
from .copies import copy, padded
from .matrices import Matrix
from .numbers import Number
from .operands import INTEGERS_BY_BYTES, Operands, Rule, TileBuffer
from .strips import as_i32, fitted, lane_numbers, unless_empty

_RUN = 32
_RECORD_BYTES = 8
_WAYS = 4
_LENGTH_UNIT = 64
_LAST = -1 << 63
"""A key below that of any record."""


def _per_record(tile: TileBuffer) -> int:
    return _RECORD_BYTES // tile.layout.element_bytes


def _as_elements(records: Value, tile: TileBuffer) -> Matrix:
    b = records.builder
    return Matrix.dense(b.window(records, 0, tile.type, [b.dim(records, 0) * _per_record(tile)]))


def _sort(x: Operands) -> None:
    """A record's place is the number of keys above its own, which takes no branch."""
    b, a, d, idx = x.b, x.tile("a"), x.tile("d"), x.tile("idx")
    indices, most = padded(idx, a.shape), -(-a.shape[1] // _RUN)
    keys, records, line = (b.alloc(i64, [size]) for size in (_RUN, _RUN, most * _RUN))
    lanes = lane_numbers(b, _RUN)
    rows, cols = fitted((a.rows, a.cols * _per_record(a)), d)
    with b.loop(rows) as row:
        index_row = idx.rows.eq(1).select(b.index(0), row)
        with b.loop(a.cols.ceil_div(_RUN).min(most)) as run:
            is_whole = (a.cols % _RUN).known == 0
            count = b.index(_RUN) if is_whole else (a.cols - run * _RUN).min(_RUN)
            b.store(b.constant(_LAST, det.with_lanes(i64, _RUN)), keys, 0)
            with b.loop(count) as lane:
                value = Number(a.load(row, col := run * _RUN + lane), a.element)
                index = indices.load(index_row, col)
                b.store((value.rank.resize(i64) << 32) | (~index).resize(i64), keys, lane)
                bits = value.held.bits_as(INTEGERS_BY_BYTES[a.layout.element_bytes])
                b.store((index.resize(i64) << 32) | bits.resize(i64), records, lane)
            rivals = b.load(keys, 0, lanes=_RUN)
            with b.loop(count) as lane:
                key = b.load(keys, lane)
                is_ahead = (rivals > key) | (rivals.eq(key) & (lanes < as_i32(lane)))
                place = is_ahead.resize(i32).reduce("addi").cast("index_cast", det.index)
                b.store(b.load(records, lane), line, run * _RUN + place)
        copy(Matrix.of(d).from_(row, 0), [_as_elements(line, d)], (1, cols))


class _Merger:
    """Takes the largest of up to four lists' heads again and again, the earliest among ties."""

    def __init__(self, b: Builder, d: TileBuffer, tiles: Sequence[TileBuffer]) -> None:
        """The tiles' first rows are laid end to end, each from its place in `starts`."""
        self._b, self._d = b, d
        sizes = [-(-tile.shape[1] // _per_record(d)) for tile in tiles]
        self.starts = [sum(sizes[:number]) for number in range(len(tiles))]
        self._source, self._merged = b.alloc(i64, [sum(sizes) + 1]), b.alloc(i64, [sum(sizes)])
        for tile, start in zip(tiles, self.starts, strict=True):
            target = _as_elements(self._source, d).from_(0, start * _per_record(d))
            copy(target, [Matrix.of(tile)], (1, tile.cols))
        self._heads, self._ends = (b.alloc(det.index, [_WAYS]) for _ in range(2))
        self._keys = b.alloc(i64, [_WAYS])

    def _advance(self, way: Value, head: Value) -> None:
        """The low bits of a key name its list."""
        b, d = self._b, self._d
        bits = b.load(self._source, head).resize(INTEGERS_BY_BYTES[d.layout.element_bytes])
        rank = Number(bits.bits_as(d.type), d.element).rank.cast("extsi", i64)
        key = rank * _WAYS + (_WAYS - 1 - way).cast("index_cast", i64)
        b.store((head < b.load(self._ends, way)).select(key, _LAST), self._keys, way)
        b.store(head, self._heads, way)

    def open(self, way: Index, start: Index, size: Index) -> None:
        b = self._b
        b.store(b.index(start) + size, self._ends, way)
        self._advance(b.index(way), b.index(start))

    def merge(self, ways: int, first: Index, count: Value, stops_early: bool = False) -> None:
        """Gives `count` records their places from `first` on, or stops when a list is empty."""
        b = self._b
        with b.loop(count) as step:
            keys = [b.load(self._keys, way) for way in range(ways)]

            def take() -> None:
                best = reduce(Value.max, keys)
                way = (~best).cast("index_cast", det.index) % _WAYS
                head = b.load(self._heads, way)
                b.store(b.load(self._source, head), self._merged, step + first)
                self._advance(way, head + 1)

            if stops_early:
                b.branch(reduce(Value.min, keys) > _LAST, take)
            else:
                take()

    def taken(self, way: int) -> Value:
        return self._b.load(self._heads, way) - self.starts[way]

    def write(self, count: Value) -> None:
        d = self._d
        copy(Matrix.of(d), [_as_elements(self._merged, d)], (1, count * _per_record(d)))


def _merge_runs(x: Operands) -> None:
    b, a, d = x.b, x.tile("a"), x.tile("d")
    length = scalar_as(x, "len", "i64").cast("index_cast", det.index)
    message = f"expected a length that is a positive multiple of {_LENGTH_UNIT}, found {{}}"
    b.require((length > 0) & (length % _LENGTH_UNIT).eq(0), "value", message, length)
    sets, size = a.cols.min(d.cols) // _WAYS // length, length // _per_record(a)
    merger = _Merger(b, d, [a])
    with b.loop(sets) as number:
        first = number * size * _WAYS
        with b.loop(_WAYS) as way:
            merger.open(way, first + way * size, size)
        merger.merge(_WAYS, first, size * _WAYS)
    merger.write(sets * size * _WAYS)


def _merge_lists(x: Operands) -> None:
    """`counts` is left alone, since a kernel that reads such a vector is refused."""
    b, d = x.b, x.tile("d")
    tiles = [x.tile(role) for role in x.roles if role.startswith("lists")]
    merger, sizes = _Merger(b, d, tiles), [tile.cols // _per_record(d) for tile in tiles]
    for way, (start, size) in enumerate(zip(merger.starts, sizes, strict=True)):
        merger.open(way, start, size)
    count = sum(sizes, b.index(0)).min(d.cols // _per_record(d))
    merger.merge(len(tiles), 0, count, x.op.option("exhausted"))
    merger.write(sum(map(merger.taken, range(len(tiles))), b.index(0)))


RULES: dict[str, Rule] = {
    "tsort32": unless_empty(_sort),
    "tmrgsort": unless_empty(lambda x: (_merge_runs if x.op.form == "runs" else _merge_lists)(x)),
}
