"""A contraction by `det.subgroup_dot`, whose depth is exactly one MX block.

Both sides are first packed in the order in which a subgroup's items read them. A group's share of
a stage is then contiguous, so group loads fetch the next stage while this one is multiplied.
"""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import MemRefType, f32, i32

from ...dialects.det import SUBGROUP_SIZE
from ...dialects.storage import shape_of
from ..shuffles import concatenated
from ..value import Value
from .limbs import Limbs, multiply, scaled_sums
from .operands import Product
from .overwriting import overwritten

_SQUARE = 16
"""Two dots make a square of results, in which an item has two rows of four columns."""
_DEPTH = 32
_PAIR_WORDS = 2 * _DEPTH // 4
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


class TensorCoreProduct:
    """Its result is NaN along each row and column that has a block which `Limbs` cannot take."""

    def __init__(self, product: Product) -> None:
        self._product, self.b = product, product.b
        self._limbs = Limbs(product.sides[0]), Limbs(product.sides[1])
        has_one = all(limbs.count == 1 for limbs in self._limbs)
        self._tiling = tiling = _ONE_LIMB if has_one else _SEVERAL_LIMBS
        self._stages = product.blocks.ceil_div(tiling.stage_blocks).max(1)
        self._tiles = [
            lines.ceil_div(tiling.lines(side))
            for side, lines in enumerate((product.rows, product.columns))
        ]

    def build(self) -> None:
        b, product, tiling = self.b, self._product, self._tiling
        packed = [self._pack(side) for side in range(2)]
        shared = [
            MemRefType(each.element, [2, *shape_of(each.ssa)[3:]])
            for side in packed
            for each in side
        ]
        groups, items = [product.batches, *self._tiles], [*tiling.subgroups, SUBGROUP_SIZE]
        with b.launch(groups, items, shared) as ((batch, *tiles), (*subgroup, lane), buffers):
            staged = buffers[: len(packed[0])], buffers[len(packed[0]) :]
            firsts = [subgroup[side] * (tiling.squares[side] * _SQUARE) for side in range(2)]
            own = lane // 4 * 2, lane % 4 * 4

            def fetch(stage: Value) -> None:
                for sources, targets, tile in zip(packed, staged, tiles, strict=True):
                    for source, target in zip(sources, targets, strict=True):
                        rest = [0] * (len(shape_of(source.ssa)) - 3)
                        b.group_load(source, [batch, tile, stage, *rest], target, [stage % 2])

            def run_stage(stage: Value, *sums: Value) -> Sequence[Value]:
                def run_block(block: Value, *sums: Value) -> Sequence[Value]:
                    return self._fold_block(staged, (stage % 2, block), firsts, lane, own, sums)

                b.barrier()
                b.branch(stage + 1 < self._stages, lambda: fetch(stage + 1))
                return b.fold(tiling.stage_blocks, sums, run_block, unroll=True)

            fetch(b.index(0))
            zeros = b.constant(0, product.result.element).spread(4)
            count = 2 * tiling.squares[0] * tiling.squares[1]
            sums = b.fold(self._stages, [zeros] * count, run_stage)
            corner = [
                tiles[side] * tiling.lines(side) + firsts[side] + own[side] for side in (0, 1)
            ]
            self._store(batch, corner, sums)

    def _pack(self, side: int) -> list[Value]:
        """The words, and any scales, each by batch, tile and stage. An item takes two lines."""
        b, limbs, tiling = self.b, self._limbs[side], self._tiling
        lines, blocks = tiling.lines(side), tiling.stage_blocks
        grid = [self._product.batches, self._tiles[side], self._stages]
        packed = [b.alloc(i32, [*grid, blocks, limbs.count, lines // 2 * _PAIR_WORDS])]
        packed += [b.alloc(f32, [*grid, blocks, lines])] if limbs.side.factor.scale else []
        # Neighbouring items should read neighbouring bytes.
        order = -1 if limbs.side.lines_are_columns else 1
        with b.parallel(*grid, *(lines // 2, blocks)[::order]) as (batch, tile, stage, *rest):
            pair, block = rest[::order]
            (first, first_scale), (second, second_scale) = (
                limbs.read(batch, tile * lines + pair * 2 + line, stage * blocks + block)
                for line in range(2)
            )
            place = batch, tile, stage, block
            for limb, both in enumerate(zip(first, second, strict=True)):
                upper, lower = (_padded(each).bits_as(i32) for each in both)
                words = upper.shuffle(_WORD_ORDERS[side], lower)
                b.store(words, packed[0], *place, limb, pair * _PAIR_WORDS)
            if first_scale and second_scale:
                b.store(concatenated([first_scale, second_scale]), packed[1], *place, pair * 2)
        return [overwritten(each) for each in packed]

    def _fold_block(
        self,
        staged: Sequence[Sequence[Value]],
        place: tuple[Value, Value],
        firsts: Sequence[Value],
        lane: Value,
        own: Sequence[Value],
        sums: Sequence[Value],
    ) -> list[Value]:
        b, previous, following = self.b, iter(sums), list[Value]()

        def read(side: int, square: int) -> tuple[list[Value], Value | None]:
            (words, *scales), line = staged[side], firsts[side] + square * _SQUARE
            word = line * (_PAIR_WORDS // 2) + lane * 4
            limbs = [
                b.load(words, *place, limb, word, lanes=4)
                for limb in range(self._limbs[side].count)
            ]
            if not scales:
                return limbs, None
            return limbs, b.load(scales[0], *place, line + own[side], lanes=(2, 4)[side])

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

    def _store(self, batch: Value, corner: Sequence[Value], sums: Sequence[Value]) -> None:
        product = self._product
        for number, (even, odd) in enumerate(zip(sums[::2], sums[1::2], strict=True)):
            down, across = divmod(number, self._tiling.squares[1])
            for row in range(2):
                place = batch, corner[0] + (down * _SQUARE + row), corner[1] + across * _SQUARE
                line = even.shuffle([2 * row + lane for lane in (0, 4, 1, 5)], odd)
                line = line * 1.0 if line.element == f32 else line + product.start(*place, lanes=4)
                self.b.store(line, product.result, *place, clip=True)


def _padded(limb: Value) -> Value:
    """NVFP4's blocks fill only half of a dot's depth."""
    return limb if limb.lanes == _DEPTH else limb.joined(limb.builder.constant(0, limb.type))
