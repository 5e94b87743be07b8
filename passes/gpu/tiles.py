"""Both sides of a product, packed in the order in which a subgroup's items read them.

A group's share of a stage is then contiguous, so a group load can fetch it.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from xdsl.dialects.builtin import f32, i32
from xdsl.ir import Attribute

from ...dialects.det import SUBGROUP_SIZE
from ..overwriting import overwritten
from ..shuffles import concatenated
from ..value import Value
from .folding import GATHERED, LINES_EACH, can_fold, common_scale, survey_line
from .limbs import Limbs
from .operands import Product

SQUARE = 16
"""Two dots make a square of results, in which an item has two rows of four columns."""
SUBGROUPS = 2
"""Down a tile, and across it."""
_DEPTH = 32
LINE_WORDS = _DEPTH // 4
# A dot wants its two rows' words to alternate. The two columns go to one dot each.
_WORD_ORDERS = (
    [word + line for word in range(8) for line in (0, 8)],
    [first + line + word for first in range(0, 8, 2) for line in (0, 8) for word in (0, 1)],
)


class Tiling(NamedTuple):
    squares: int
    """Down a subgroup's part of a tile, and across it."""
    stage_blocks: int

    @property
    def lines(self) -> int:
        return SUBGROUPS * self.squares * SQUARE


_ONE_LIMB = Tiling(4, 4)
_SEVERAL_LIMBS = Tiling(2, 4)


class PackedSides:
    """Side 0 is the left. Each launch serves both, since the device would wait for a second."""

    def __init__(self, product: Product) -> None:
        self._product, self.b = product, product.b
        self.limbs = Limbs(product.sides[0]), Limbs(product.sides[1])
        has_one = all(limbs.count == 1 for limbs in self.limbs)
        self.tiling = tiling = _ONE_LIMB if has_one else _SEVERAL_LIMBS
        self.stages = product.blocks.ceil_div(tiling.stage_blocks).max(1)
        self.tiles = [lines.ceil_div(tiling.lines) for lines in (product.rows, product.columns)]
        self._commons = self._survey() if all(map(can_fold, product.sides)) else None
        self.words = [
            self._allocate(tiles, self.limb_start(limbs.count), i32)
            for tiles, limbs in zip(self.tiles, self.limbs, strict=True)
        ]
        """For each side, [stages of all its tiles, blocks, words]."""
        self.scales = None
        """[stages of all tiles, blocks, lines]"""
        if product.op.lhs.scale is not None:
            self.scales = self._allocate(self.tiles[0] + self.tiles[1], tiling.lines, f32)
        groups = [product.batches, self.tiles[0] + self.tiles[1], self.stages]
        items = [tiling.lines // 2 * tiling.stage_blocks]
        with self.b.launch(groups, items) as ((batch, tile, stage), (item,), _):
            self._on_its_side(tile, partial(self._pack, batch, stage, item))

    @property
    def has_common_scales(self) -> bool:
        return self._commons is not None

    def common_scale(self, side: int, batch: Value, line: Value, lanes: int | None = None) -> Value:
        """NaN for a line whose blocks keep their own."""
        assert self._commons is not None
        first = self.tiles[0] * (side * self.tiling.lines)
        return self.b.load(self._commons, batch, first + line, lanes=lanes)

    def first_stages(self, side: int, batch: Value, tile: Value) -> tuple[Value, Value]:
        """Of a tile, among its side's `words` and among the `scales`."""
        among_all = batch * (self.tiles[0] + self.tiles[1]) + self.tiles[0] * side + tile
        return (batch * self.tiles[side] + tile) * self.stages, among_all * self.stages

    def limb_start(self, limb: int) -> int:
        """The words of a packed block are its limbs, line after line."""
        return limb * self.tiling.lines * LINE_WORDS

    def _on_its_side(self, tile: Value, work: Callable[[int, Value], None]) -> None:
        """The right side's tiles are numbered after the left's."""
        left = self.tiles[0]
        self.b.branch(tile < left, lambda: work(0, tile), lambda: work(1, tile - left))

    def _survey(self) -> Value:
        b, product, lines = self.b, self._product, self.tiling.lines
        tiles = self.tiles[0] + self.tiles[1]
        found = overwritten(b.alloc(f32, [product.batches, tiles * lines]))
        groups, items = [product.batches, tiles, lines // LINES_EACH], [LINES_EACH, SUBGROUP_SIZE]
        with b.launch(groups, items, [GATHERED]) as ((batch, tile, part), (y, x), (gathered,)):
            line = part * LINES_EACH + y

            def survey(side: int, own_tile: Value) -> None:
                place = batch, own_tile * lines + line
                for kind, share in enumerate(
                    survey_line(product.sides[side], *place, product.blocks, x)
                ):
                    b.store(share, gathered, kind, y, x)

            def decide() -> None:
                shares = (b.load(gathered, kind, y, 0, lanes=SUBGROUP_SIZE) for kind in range(3))
                b.store(common_scale(*shares), found, batch, tile * lines + line)

            self._on_its_side(tile, survey)
            b.barrier()
            b.branch(x.eq(0), decide)
        return found

    def _allocate(self, tiles: Value, length: int, element: Attribute) -> Value:
        stages = self._product.batches * tiles * self.stages
        return overwritten(self.b.alloc(element, [stages, self.tiling.stage_blocks, length]))

    def _pack(self, batch: Value, stage: Value, item: Value, side: int, tile: Value) -> None:
        """An item takes a block of two lines."""
        b, limbs, packed = self.b, self.limbs[side], self.words[side]
        lines, blocks = self.tiling.lines, self.tiling.stage_blocks
        # Neighbouring items should read neighbouring bytes.
        pair, block = item // blocks, item % blocks
        if limbs.side.lines_are_columns:
            pair, block = item % (lines // 2), item // (lines // 2)

        def read(line: Value) -> tuple[list[Value], Value | None]:
            common = self.common_scale(side, batch, line) if self.has_common_scales else None
            return limbs.read(batch, line, stage * blocks + block, common=common)

        (first, first_scale), (second, second_scale) = (
            read(tile * lines + pair * 2 + line) for line in range(2)
        )
        in_words, in_scales = (each + stage for each in self.first_stages(side, batch, tile))
        for limb, both in enumerate(zip(first, second, strict=True)):
            upper, lower = (_padded(each).bits_as(i32) for each in both)
            start = self.limb_start(limb) + pair * (2 * LINE_WORDS)
            b.store(upper.shuffle(_WORD_ORDERS[side], lower), packed, in_words, block, start)
        if self.scales and first_scale and second_scale:
            both = concatenated([first_scale, second_scale])
            b.store(both, self.scales, in_scales, block, pair * 2)


def _padded(limb: Value) -> Value:
    """NVFP4's blocks fill only half of a dot's depth."""
    return limb if limb.lanes == _DEPTH else limb.joined(limb.builder.constant(0, limb.type))
