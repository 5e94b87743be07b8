"""A contraction by `det.subgroup_dot`, whose depth is exactly one MX block.

A group owns a square tile of the result, and fetches the next stage while it multiplies this one.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from xdsl.dialects.builtin import f32, i32

from ...dialects.det import SUBGROUP_SIZE
from ...dialects.storage import shape_of
from ..value import Value
from .limbs import multiply, scaled_sums
from .operands import Product
from .tiles import LINE_WORDS, SQUARE, SUBGROUPS, PackedSides
from .voting import ballots, from_any_item

_ITEMS = SUBGROUPS * SUBGROUPS * SUBGROUP_SIZE


class _Seat(NamedTuple):
    """Where an item works. Pairs are down and across."""

    batch: Value
    tiles: Sequence[Value]
    firsts: Sequence[Value]
    """Its subgroup's first lines within the tile."""
    lane: Value
    words: Sequence[Value]
    """Two stages of each side, in the group's memory."""
    scales: Sequence[Value]

    def own(self, side: int) -> Value:
        """Its first line within a square."""
        return self.lane % 4 * 4 if side else self.lane // 4 * 2


class TensorCoreProduct:
    """Its result is NaN along each row and column that has a block which `Limbs` cannot take."""

    def __init__(self, product: Product) -> None:
        self._product, self.b = product, product.b
        self._sides = PackedSides(product)
        self._tiling = self._sides.tiling

    def build(self) -> None:
        b, product, sides, lines = self.b, self._product, self._sides, self._tiling.lines
        groups, items = [product.batches, *sides.tiles], [SUBGROUPS, SUBGROUPS, SUBGROUP_SIZE]
        sources = [*sides.words, *([sides.scales] * 2 if sides.scales else [])]
        shared = [b.buffer_type(each.element, [2, *shape_of(each.ssa)[1:]]) for each in sources]
        shared += [ballots(_ITEMS)] if sides.has_common_scales else []
        with b.launch(groups, items, shared) as ((batch, *tiles), (*subgroup, lane), buffers):
            firsts = [each * (lines // SUBGROUPS) for each in subgroup]
            seat = _Seat(batch, tiles, firsts, lane, buffers[:2], buffers[2:4])
            if not sides.has_common_scales:
                self._multiply(seat, by_block=sides.scales is not None)
                return
            assert lines == _ITEMS
            item = (subgroup[0] * SUBGROUPS + subgroup[1]) * SUBGROUP_SIZE + lane
            row, column = (sides.common_scale(at, batch, tiles[at] * lines + item) for at in (0, 1))
            b.branch(
                from_any_item(row.compare("uno", column), item, buffers[-1]).ne(0),
                partial(self._multiply, seat, by_block=True),
                partial(self._multiply, seat, by_block=False),
            )

    def _fetch(self, seat: _Seat, stage: Value, with_scales: bool) -> None:
        b, sides = self.b, self._sides
        for side in range(2):
            words, scales = sides.first_stages(side, seat.batch, seat.tiles[side])
            b.group_load(sides.words[side], [words + stage, 0, 0], seat.words[side], [stage % 2])
            if with_scales and sides.scales:
                b.group_load(sides.scales, [scales + stage, 0, 0], seat.scales[side], [stage % 2])

    def _multiply(self, seat: _Seat, *, by_block: bool) -> None:
        """Unless it is scaled `by_block`, the whole depth is one integer sum."""
        b, tiling, stages = self.b, self._tiling, self._sides.stages

        def run_stage(stage: Value, *sums: Value) -> Sequence[Value]:
            def run_block(block: Value, *sums: Value) -> Sequence[Value]:
                return self._fold_block(seat, (stage % 2, block), sums)

            b.barrier()
            b.branch(stage + 1 < stages, lambda: self._fetch(seat, stage + 1, by_block))
            return b.fold(tiling.stage_blocks, sums, run_block, unroll=True)

        self._fetch(seat, b.index(0), by_block)
        zeros = b.constant(0, f32 if by_block else i32).spread(4)
        self._store(seat, b.fold(stages, [zeros] * (2 * tiling.squares**2), run_stage))

    def _fold_block(
        self, seat: _Seat, place: tuple[Value, Value], sums: Sequence[Value]
    ) -> list[Value]:
        b, sides, previous, following = self.b, self._sides, iter(sums), list[Value]()

        def read(side: int, square: int) -> tuple[list[Value], Value | None]:
            line, count = seat.firsts[side] + square * SQUARE, sides.limbs[side].count
            word = line * LINE_WORDS + seat.lane * 4
            limbs = [
                b.load(seat.words[side], *place, word + sides.limb_start(limb), lanes=4)
                for limb in range(count)
            ]
            if sums[0].element == i32:
                return limbs, None
            own = line + seat.own(side)
            return limbs, b.load(seat.scales[side], *place, own, lanes=(2, 4)[side])

        across = [read(1, square) for square in range(self._tiling.squares)]
        for square in range(self._tiling.squares):
            rows, row_scales = read(0, square)
            for (both, column_scales), odd in ((each, odd) for each in across for odd in (0, 1)):
                columns = [limb.shuffle([2 * odd, 2 * odd + 1]) for limb in both]
                if row_scales is None or column_scales is None:
                    following.append(multiply(sides.limbs, rows, columns, {0: next(previous)})[0])
                    continue
                scaled = scaled_sums(sides.limbs, rows, columns, row_scales.shuffle([0, 0, 1, 1]))
                factors = column_scales.shuffle([odd, odd + 2] * 2)
                following.append(scaled.apply("fma", factors, next(previous)))
        return following

    def _store(self, seat: _Seat, sums: Sequence[Value]) -> None:
        product, sides, batch = self._product, self._sides, seat.batch
        top, left = (
            seat.tiles[side] * self._tiling.lines + seat.firsts[side] + seat.own(side)
            for side in range(2)
        )
        for number, (even, odd) in enumerate(zip(sums[::2], sums[1::2], strict=True)):
            down, across = divmod(number, self._tiling.squares)
            for own_row in range(2):
                row, column = top + (down * SQUARE + own_row), left + across * SQUARE
                line = even.shuffle([2 * own_row + lane for lane in (0, 4, 1, 5)], odd)
                if line.element == f32:
                    line *= 1.0
                elif sides.has_common_scales:
                    line = line.cast("sitofp", f32) * sides.common_scale(0, batch, row)
                    line *= sides.common_scale(1, batch, column, lanes=4)
                else:
                    line += product.start(batch, row, column, lanes=4)
                self.b.store(line, product.result, batch, row, column, clip=True)
