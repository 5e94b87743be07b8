"""A contraction by `det.subgroup_dot`, whose depth is exactly one MX block.

Both sides are first packed in the order in which a subgroup's items read them. A group's share of
a stage is then contiguous, so group loads fetch the next stage while this one is multiplied.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from xdsl.dialects.builtin import MemRefType, f32, i32

from ...dialects.det import SUBGROUP_SIZE
from ...dialects.storage import shape_of
from ..overwriting import overwritten
from ..shuffles import concatenated
from ..value import Value
from .folding import can_fold, common_scales
from .limbs import Limbs, multiply, scaled_sums
from .operands import Product
from .voting import any_item, ballots

_SQUARE = 16
"""Two dots make a square of results, in which an item has two rows of four columns."""
_DEPTH = 32
_LINE_WORDS = _DEPTH // 4
# A dot wants its two rows' words to alternate. The two columns go to one dot each.
_WORD_ORDERS = (
    [word + line for word in range(8) for line in (0, 8)],
    [first + line + word for first in range(0, 8, 2) for line in (0, 8) for word in (0, 1)],
)


class Tiling(NamedTuple):
    subgroups: tuple[int, int]
    """Down and across a group's tile."""
    squares: tuple[int, int]
    """Down and across a subgroup's."""
    stage_blocks: int

    def lines(self, side: int) -> int:
        return self.subgroups[side] * self.squares[side] * _SQUARE


_ONE_LIMB = Tiling((2, 4), (4, 4), 4)
_SEVERAL_LIMBS = Tiling((2, 4), (4, 2), 2)


class _Seat(NamedTuple):
    """Where an item works. Pairs are down and across."""

    batch: Value
    tiles: Sequence[Value]
    firsts: Sequence[Value]
    """Its subgroup's first lines within the tile."""
    lane: Value
    staged: Sequence[Value]

    def own(self, side: int) -> Value:
        """Its first line within a square."""
        return self.lane % 4 * 4 if side else self.lane // 4 * 2


class TensorCoreProduct:
    """Its result is NaN along each row and column that has a block which `Limbs` cannot take."""

    def __init__(self, product: Product) -> None:
        self._product, self.b = product, product.b
        self._limbs = Limbs(product.sides[0]), Limbs(product.sides[1])
        self._folds = all(map(can_fold, product.sides))
        has_one = all(limbs.count == 1 for limbs in self._limbs)
        self._tiling = tiling = _ONE_LIMB if has_one else _SEVERAL_LIMBS
        self._stages = product.blocks.ceil_div(tiling.stage_blocks).max(1)
        self._tiles = [
            lines.ceil_div(tiling.lines(side))
            for side, lines in enumerate((product.rows, product.columns))
        ]

    def build(self) -> None:
        b, product, tiling = self.b, self._product, self._tiling
        commons = [self._common_scales(side) for side in range(2)]
        packed = [self._pack(side, commons[side]) for side in range(2)]
        groups, items = [product.batches, *self._tiles], [*tiling.subgroups, SUBGROUP_SIZE]
        shared = [MemRefType(i32, [2, *shape_of(each.ssa)[1:]]) for each in packed]
        shared += [ballots(math.prod(items))] if self._folds else []
        with b.launch(groups, items, shared) as ((batch, *tiles), (*subgroup, lane), buffers):
            firsts = [subgroup[side] * (tiling.squares[side] * _SQUARE) for side in range(2)]
            seat = _Seat(batch, tiles, firsts, lane, buffers[:2])
            self._fetch(seat, packed, b.index(0))
            if not self._folds:
                self._multiply(seat, packed, scaled=product.result.element == f32)
                return
            item = (subgroup[0] * tiling.subgroups[1] + subgroup[1]) * SUBGROUP_SIZE + lane
            scales = [
                b.load(common, batch, tiles[side] * lines + (item + first) % lines)
                for side, common in enumerate(commons)
                if common is not None
                for lines in [tiling.lines(side)]
                for first in range(0, lines, math.prod(items))
            ]
            total = sum(scales[1:], scales[0])
            b.branch(
                any_item(total.ne(total), item, buffers[2]),
                partial(self._multiply, seat, packed, scaled=True),
                partial(self._multiply, seat, packed, scaled=False, commons=commons),
            )

    def _common_scales(self, side: int) -> Value | None:
        product, lines = self._product, self._tiles[side] * self._tiling.lines(side)
        if not self._folds:
            return None
        return common_scales(self._limbs[side], product.batches, lines, product.blocks)

    def _fetch(self, seat: _Seat, packed: Sequence[Value], stage: Value) -> None:
        for side, (source, target) in enumerate(zip(packed, seat.staged, strict=True)):
            start = self._first_stage(side, seat.batch, seat.tiles[side])
            self.b.group_load(source, [start + stage, 0, 0], target, [stage % 2])

    def _multiply(
        self,
        seat: _Seat,
        packed: Sequence[Value],
        *,
        scaled: bool,
        commons: Sequence[Value | None] = (None, None),
    ) -> None:
        """Unless it is `scaled` block by block, the whole depth is one integer sum."""
        b, tiling = self.b, self._tiling

        def run_stage(stage: Value, *sums: Value) -> Sequence[Value]:
            def run_block(block: Value, *sums: Value) -> Sequence[Value]:
                return self._fold_block(seat, (stage % 2, block), sums)

            b.barrier()
            b.branch(stage + 1 < self._stages, lambda: self._fetch(seat, packed, stage + 1))
            return b.fold(tiling.stage_blocks, sums, run_block, unroll=True)

        zeros = b.constant(0, f32 if scaled else i32).spread(4)
        sums = b.fold(self._stages, [zeros] * (2 * math.prod(tiling.squares)), run_stage)
        self._store(seat, sums, *commons)

    def _first_stage(self, side: int, batch: Value, tile: Value | int) -> Value:
        return (batch * self._tiles[side] + tile) * self._stages

    def _limb_start(self, side: int, limb: int) -> int:
        """The words of a packed block are its limbs, line after line, and then any scales."""
        return limb * self._tiling.lines(side) * _LINE_WORDS

    def _pack(self, side: int, common: Value | None) -> Value:
        """[stages of all tiles, blocks, words]. An item takes two lines."""
        b, limbs, batches = self.b, self._limbs[side], self._product.batches
        lines, blocks = self._tiling.lines(side), self._tiling.stage_blocks
        scales = self._limb_start(side, limbs.count)
        words = scales + (lines if limbs.side.factor.scale else 0)
        packed = overwritten(b.alloc(i32, [self._first_stage(side, batches, 0), blocks, words]))
        grid = [batches, self._tiles[side], self._stages]
        # Neighbouring items should read neighbouring bytes.
        order = -1 if limbs.side.lines_are_columns else 1
        with b.launch(grid, (lines // 2, blocks)[::order]) as ((batch, tile, stage), items, _):
            pair, block = items[::order]
            (first, first_scale), (second, second_scale) = (
                limbs.read(
                    batch,
                    line,
                    stage * blocks + block,
                    common=common and b.load(common, batch, line),
                )
                for line in (tile * lines + pair * 2 + each for each in range(2))
            )
            place = self._first_stage(side, batch, tile) + stage, block
            for limb, both in enumerate(zip(first, second, strict=True)):
                upper, lower = (_padded(each).bits_as(i32) for each in both)
                start = self._limb_start(side, limb) + pair * (2 * _LINE_WORDS)
                b.store(upper.shuffle(_WORD_ORDERS[side], lower), packed, *place, start)
            if first_scale and second_scale:
                both = concatenated([first_scale, second_scale]).bits_as(i32)
                b.store(both, packed, *place, scales + pair * 2)
        return packed

    def _fold_block(
        self, seat: _Seat, place: tuple[Value, Value], sums: Sequence[Value]
    ) -> list[Value]:
        b, staged, previous, following = self.b, seat.staged, iter(sums), list[Value]()

        def read(side: int, square: int) -> tuple[list[Value], Value | None]:
            line, count = seat.firsts[side] + square * _SQUARE, self._limbs[side].count
            word = line * _LINE_WORDS + seat.lane * 4
            limbs = [
                b.load(staged[side], *place, word + self._limb_start(side, limb), lanes=4)
                for limb in range(count)
            ]
            if sums[0].element == i32:
                return limbs, None
            word = line + seat.own(side) + self._limb_start(side, count)
            return limbs, b.load(staged[side], *place, word, lanes=(2, 4)[side]).bits_as(f32)

        across = [read(1, square) for square in range(self._tiling.squares[1])]
        for square in range(self._tiling.squares[0]):
            rows, row_scales = read(0, square)
            for (both, column_scales), odd in ((each, odd) for each in across for odd in (0, 1)):
                columns = [limb.shuffle([2 * odd, 2 * odd + 1]) for limb in both]
                if row_scales is None or column_scales is None:
                    following.append(multiply(self._limbs, rows, columns, {0: next(previous)})[0])
                    continue
                scaled = scaled_sums(self._limbs, rows, columns, row_scales.shuffle([0, 0, 1, 1]))
                factors = column_scales.shuffle([odd, odd + 2] * 2)
                following.append(scaled.apply("fma", factors, next(previous)))
        return following

    def _store(
        self, seat: _Seat, sums: Sequence[Value], rows: Value | None, columns: Value | None
    ) -> None:
        """`rows` and `columns` are the common scales of integer sums."""
        b, product, tiling = self.b, self._product, self._tiling
        top, left = (
            seat.tiles[side] * tiling.lines(side) + seat.firsts[side] + seat.own(side)
            for side in range(2)
        )
        for number, (even, odd) in enumerate(zip(sums[::2], sums[1::2], strict=True)):
            down, across = divmod(number, tiling.squares[1])
            for own_row in range(2):
                batch, row = seat.batch, top + (down * _SQUARE + own_row)
                column = left + across * _SQUARE
                line = even.shuffle([2 * own_row + lane for lane in (0, 4, 1, 5)], odd)
                if rows is not None and columns is not None:
                    line = line.cast("sitofp", f32) * b.load(rows, batch, row)
                    line *= b.load(columns, batch, column, lanes=4)
                elif line.element == f32:
                    line *= 1.0
                else:
                    line += product.start(batch, row, column, lanes=4)
                b.store(line, product.result, batch, row, column, clip=True)


def _padded(limb: Value) -> Value:
    """NVFP4's blocks fill only half of a dot's depth."""
    return limb if limb.lanes == _DEPTH else limb.joined(limb.builder.constant(0, limb.type))
