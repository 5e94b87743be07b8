"""Sums in the order of each target's library. Every step rounds to the element type."""

from collections.abc import Callable

from ...dialects import det
from ...dialects.pto import TileType
from ..value import Value
from .numbers import Number
from .operands import Operands, TileBuffer
from .strips import Strip

_GROUP_BYTES = 256
_BLOCK_LANES = 8
_SPECIAL_RUNS = {(64, 128): 8, (32, 256): 8, (16, 512): 64, (8, 1024): 64}
"""On a2a3, whole f32 tiles of these shapes first sum runs of so many elements."""

Term = Callable[[Value], Number]


def _tree(terms: Number, sums: int = 1) -> Number:
    """Adds adjacent lanes, level by level."""
    while (lanes := terms.held.lanes or 0) > sums:
        even, odd = (terms.holding(terms.held.shuffle(range(first, lanes, 2))) for first in (0, 1))
        terms = even.apply("add", odd)
    return terms


class Halving:
    """A sum of vectors by rounds, each of which adds adjacent pairs, and then an odd leftover."""

    def __init__(self, x: Operands, tile: TileBuffer, most: int, lanes: int) -> None:
        """For up to `most` terms. Make it outside the loops that use it."""
        self._b, self._element, self._most, self._lanes = x.b, tile.element, most, lanes
        self._sums = x.b.alloc(tile.type, [max(most // 2, 1), lanes])

    def _load(self, place: Value) -> Number:
        return Number(self._b.load(self._sums, place, 0, lanes=self._lanes), self._element)

    def add(self, place: Value, term: Number) -> None:
        self._b.store(self._load(place).apply("add", term).held, self._sums, place, 0)

    def _round(self, count: Value, term: Term, has_leftover: Value, to_first: bool) -> Value:
        b, pairs = self._b, (count // 2).min(self._most // 2)
        with b.loop(pairs) as pair:
            b.store(term(pair * 2).apply("add", term(pair * 2 + 1)).held, self._sums, pair, 0)
        place = b.index(0) if to_first else (pairs - 1).max(0)
        b.branch(has_leftover, lambda: self.add(place, term(count - 1)))
        return pairs

    def start(self, count: Value, term: Term, *, to_first: bool) -> Value:
        """The first round. It gives the number of sums left, counting a lone term as none."""
        b = self._b
        if (count.known or 0) < 2:
            # Adding to −0 changes nothing.
            nothing = b.constant(-0.0, det.with_lanes(self._sums.element, self._lanes))
            b.store(nothing, self._sums, 0, 0)
        return self._round(count, term, (count % 2).eq(1), to_first)

    def finish(self, count: Value, *, to_first: bool) -> Number:
        b, known = self._b, count.known

        def halve(_: Value, count: Value) -> list[Value]:
            is_even = known is not None and known.bit_count() == 1
            has_leftover = b.index(0) > 0 if is_even else (count % 2).eq(1) & (count > 1)
            return [self._round(count, self._load, has_leftover, to_first)]

        if (rounds := (self._most // 2 if known is None else known).bit_length() - 1) > 0:
            b.fold(rounds, [count], halve)
        return self._load(b.index(0))


class _Groups:
    """A tile's rows in pieces of 256 bytes, or in one shorter piece if that holds the region."""

    def __init__(self, x: Operands) -> None:
        self._b, self._a, self.cols = x.b, x.tile("a"), x.region[1]
        width, size = self.cols.known or self._a.shape[1], self._a.layout.element_bytes
        self.lanes = min(_GROUP_BYTES // size, 1 << (width - 1).bit_length())
        self.is_short = self.lanes * size < _GROUP_BYTES
        self.most = -(-width // self.lanes)

    def whole(self, row: Value, number: Value) -> Number:
        a, overhangs = self._a, self._a.shape[1] < self.most * self.lanes
        place = a.layout.offset(row, number * self.lanes)
        return Number(self._b.load(a.elements, place, lanes=self.lanes, clip=overhangs), a.element)

    def padded(self, row: Value, number: Value) -> Number:
        """With +0 past the region."""
        group, end = self.whole(row, number), None if self.are_whole else self.cols
        strip = Strip(row, number * self.lanes, self.lanes, end)
        return group.holding(strip.inside(group.held, 0))

    @property
    def are_whole(self) -> bool:
        return self.cols.known is not None and self.cols.known % self.lanes == 0


def row_summer(x: Operands) -> Term:
    """Gives a function from a row to its sum, in one lane."""
    groups = _Groups(x)
    if x.target == "a5" or groups.is_short:
        return _group_by_group(x, groups)
    if run := _special_run(x):
        return _by_runs(x, groups, run)
    return _lane_by_lane(x, groups)


def _group_by_group(x: Operands, groups: _Groups) -> Term:
    """From +0, which also stands for the missing lanes of a short group on a2a3."""
    b, a = x.b, x.tile("a")

    def row_sum(row: Value) -> Number:
        def add(number: Value, total: Value) -> list[Value]:
            return [Number(total, a.element).apply("add", _tree(groups.padded(row, number))).held]

        count = groups.cols.ceil_div(groups.lanes).min(groups.most)
        return Number(b.fold(count, [b.constant(0, det.with_lanes(a.type, 1))], add)[0], a.element)

    return row_sum


def _lane_by_lane(x: Operands, groups: _Groups) -> Term:
    if groups.most == 1:
        return lambda row: _tree(groups.padded(row, x.b.index(0)))
    halving, full = Halving(x, x.tile("a"), groups.most, groups.lanes), groups.cols // groups.lanes

    def row_sum(row: Value) -> Number:
        count = halving.start(full, lambda number: groups.whole(row, number), to_first=True)
        has_rest = groups.cols % groups.lanes > 0
        x.b.branch(has_rest, lambda: halving.add(x.b.index(0), groups.padded(row, full)))
        return _tree(halving.finish(count, to_first=False))

    return row_sum


def _special_run(x: Operands) -> int | None:
    """The types alone must show a whole tile, and a col_major column."""
    a, d = x.op.roles["a"].type, x.op.roles["d"].type
    assert isinstance(a, TileType) and isinstance(d, TileType)
    is_whole = a.valid == x.tile("a").layout[:2] and x.tile("a").element == "f32"
    is_column = d.valid[1] == 1 and d.layout.blayout == "col_major"
    return _SPECIAL_RUNS.get(a.shape) if is_whole and is_column else None


def _by_runs(x: Operands, groups: _Groups, run: int) -> Term:
    """A tree for each run; a tree of those sums' blocks, lane by lane; a tree of the lanes."""
    b, a, per_group = x.b, x.tile("a"), groups.lanes // run
    sums = b.alloc(a.type, [count := groups.most * per_group])

    def row_sum(row: Value) -> Number:
        with b.loop(groups.most) as number:
            b.store(_tree(groups.whole(row, number), per_group).held, sums, number * per_group)
        starts = range(0, count, _BLOCK_LANES)
        blocks = [Number(b.load(sums, start, lanes=_BLOCK_LANES), a.element) for start in starts]
        while len(blocks) > 1:
            pairs = zip(blocks[::2], blocks[1::2], strict=True)
            blocks = [first.apply("add", second) for first, second in pairs]
        return _tree(blocks[0])

    return row_sum
