"""Sorting and merging, largest first. A record is an i64: an index above a value's bits."""

from collections.abc import Callable, Sequence
from functools import reduce

from xdsl.dialects.builtin import i32, i64

from ...dialects import det
from ..builder import Builder, Index
from ..value import Value
from .conversion import scalar_as
from .copies import copy, padded
from .matrices import Matrix, as_unsigned_index
from .numbers import Number
from .operands import INTEGERS_BY_BYTES, Operands, Rule, TileBuffer
from .strips import as_i32, fitted, lane_numbers, unless_empty

_RUN = 32
_RECORD_BYTES = 8
_WAYS = 4
_LENGTH_UNIT = 64
_LAST = -1 << 63
"""A key below that of any record."""
_LAST_RANK = -1 << 31


def _per_record(tile: TileBuffer) -> int:
    return _RECORD_BYTES // tile.layout.element_bytes


def _as_elements(records: Value, tile: TileBuffer) -> Matrix:
    b = records.builder
    return Matrix.dense(b.window(records, 0, tile.type, [b.dim(records, 0) * _per_record(tile)]))


def _places(b: Builder, ranks: Value, indices: Value) -> Value:
    """For each record of a run, how many come before it. Ties go by index, then by position."""
    lanes, rivals = lane_numbers(b, _RUN), b.alloc(i32, [2, _RUN])
    for row, each in enumerate((ranks, indices)):
        b.store(each, rivals, row, 0)

    def count(start: Value, is_ahead: Callable[[Value], Value]) -> list[Value]:
        def add(rival: Value, sums: Value) -> list[Value]:
            return [sums - is_ahead(rival).cast("extsi", i32)]

        return b.fold(_RUN, [start], add)

    def wins_a_tie(rival: Value) -> Value:
        index = b.load(rivals, 1, rival)
        is_first = indices.compare("ugt", index) | (indices.eq(index) & (lanes > as_i32(rival)))
        return ranks.eq(b.load(rivals, 0, rival)) & is_first

    (places,) = count(b.constant(0, ranks.type), lambda rival: ranks < b.load(rivals, 0, rival))
    has_ties = places.reduce("addi") < sum(range(_RUN))
    return b.branch(has_ties, lambda: count(places, wins_a_tie), lambda: [places])[0]


def _sort(x: Operands) -> None:
    b, a, d, idx = x.b, x.tile("a"), x.tile("d"), x.tile("idx")
    most, lanes = -(-a.shape[1] // _RUN), lane_numbers(b, _RUN)
    given = (
        Matrix.of(a),
        padded(idx, (idx.shape[0] if idx.rows.known == 1 else a.shape[0], a.shape[1])),
    )
    values, indices, line = (b.alloc(each, [most * _RUN]) for each in (a.type, i32, i64))
    records, places = b.alloc(i64, [_RUN]), b.alloc(i32, [_RUN])
    rows, cols = fitted((a.rows, a.cols * _per_record(a)), d)
    with b.loop(rows) as row:
        index_row = idx.rows.eq(1).select(b.index(0), row)
        for buffer, source, at in zip((values, indices), given, (row, index_row), strict=True):
            copy(Matrix.dense(buffer), [source.from_(at, 0)], (1, a.cols))
        with b.loop(a.cols.ceil_div(_RUN).min(most)) as run:
            count = (a.cols - run * _RUN).min(_RUN)
            held, index = (b.load(each, run * _RUN, lanes=_RUN) for each in (values, indices))
            # Lanes past the row's end come last, and tie with nothing.
            ranks = (lanes < as_i32(count)).select(Number(held, a.element).rank, lanes + _LAST_RANK)
            bits = held.bits_as(INTEGERS_BY_BYTES[a.layout.element_bytes])
            b.store((index.resize(i64) << 32) | bits.resize(i64), records, 0)
            b.store(_places(b, ranks, index), places, 0)
            with b.loop(count) as lane:
                place = as_unsigned_index(b.load(places, lane)) % _RUN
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
