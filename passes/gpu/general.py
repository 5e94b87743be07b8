"""A contraction by the same float arithmetic as a processor's, for any step and any data."""

from collections.abc import Sequence
from functools import partial, reduce

from xdsl.dialects.builtin import MemRefType, i1, i8, i32

from ...dialects.det import SUBGROUP_SIZE
from ..builder import Index
from ..contraction.arithmetic import Arithmetic, RhsReader, Site, settled
from ..exact import flushed
from ..shuffles import concatenated
from ..value import Value
from .limbs import Limbs
from .operands import Product, Side
from .voting import ballots, from_any_item

_TILE = 64
_TILES_TO_CHECK = 8
"""Starting a group takes longer than finding that a tile has no NaN."""
_WIDTH = _TILE // SUBGROUP_SIZE
_HEIGHT = 16
_ITEMS = _TILE // _HEIGHT, SUBGROUP_SIZE
_BY_ROW = [row for row in range(_HEIGHT) for _ in range(_WIDTH)]
_BY_COLUMN = [*range(_WIDTH)] * _HEIGHT


class GeneralProduct:
    """A group owns a square of the result, and has an item for each of its rows and columns.

    For each block, every item decodes its line into work-group memory, and then takes one step
    for its own small tile of results, which it holds as a vector.
    """

    def __init__(self, product: Product, arithmetic: Arithmetic) -> None:
        self._product, self._arithmetic, self.b = product, arithmetic, product.b

    def build(self, *, only_where_nan: bool) -> None:
        b, product, arithmetic = self.b, self._product, self._arithmetic
        # Ordinary E5M2 leaves many tiles to redo, which few groups would share unevenly.
        is_rare = only_where_nan and all(Limbs(side).keeps_all_bits for side in product.sides)
        count = _TILES_TO_CHECK if is_rare else 1
        tiles_across = product.columns.ceil_div(_TILE)
        groups = [product.batches, product.rows.ceil_div(_TILE * count), tiles_across]
        shared = [
            b.buffer_type(arithmetic.slot_type, [arithmetic.block_size, 2 * _TILE]),
            MemRefType(i32, [2, 2 * _TILE]),
            ballots(2 * _TILE),
        ]
        with b.launch(groups, _ITEMS, shared) as ((batch, down, across), (y, x), (*staged, cast)):
            item = y * SUBGROUP_SIZE + x

            def corner(tile: Value) -> Sequence[Value]:
                # On a diagonal, so that a line of NaNs gives a group just one tile to redo.
                column = (across + tile) % tiles_across.max(1)
                return batch, (down * count + tile) * _TILE, column * _TILE

            def run(tile: Value) -> None:
                self._run(corner(tile), item, (y * _HEIGHT, x * _WIDTH), staged)

            if not only_where_nan:
                run(b.index(0))
                return
            votes = [self._is_nan(corner(b.index(tile)), item) << tile for tile in range(count)]
            wanted = from_any_item(reduce(Value.__or__, votes), item, cast)
            with b.loop(wanted.eq(0).select(0, b.index(count))) as tile:
                bit = wanted.apply("shrui", tile.cast("index_cast", i8) & 7) & 1
                b.branch(bit.ne(0), partial(run, tile))

    def _is_nan(self, corner: Sequence[Value], item: Value) -> Value:
        """NaNs fill whole rows and columns, so one of each shows them all."""
        (batch, row, column), is_row = corner, item < _TILE
        row, column = is_row.select(row + item, row), is_row.select(column, column + item - _TILE)
        number = self.b.load(self._product.result, batch, row, column, clip=True)
        return number.ne(number).resize(i8)

    def _run(
        self, corner: Sequence[Value], item: Value, own: Sequence[Value], staged: Sequence[Value]
    ) -> None:
        b, product, (batch, *firsts) = self.b, self._product, corner
        places = [(batch, firsts[0] + own[0] + row, firsts[1] + own[1]) for row in range(_HEIGHT)]
        start = concatenated([product.start(*place, lanes=_WIDTH) for place in places])
        if self._arithmetic.step in ("flush", "pair"):
            # The first step would do this, but its fast path does not.
            start = (product.blocks > 0).select(flushed(start), start)

        def run_block(block: Value, sums: Value) -> list[Value]:
            stage_lhs, stage_rhs = (
                partial(self._stage, side, (batch, first + item % _TILE, block), item, staged)
                for side, first in zip(product.sides, firsts, strict=True)
            )
            b.barrier()
            b.branch(item < _TILE, stage_lhs, stage_rhs)
            b.barrier()
            return [self._arithmetic.fold_block(self._site(own, staged), lambda: sums)]

        sums = settled(b.fold(product.blocks, [start], run_block)[0])
        for row, place in enumerate(places):
            line = sums.shuffle(range(row * _WIDTH, (row + 1) * _WIDTH))
            b.store(line, product.result, *place, clip=True)

    def _stage(
        self, side: Side, place: Sequence[Value], item: Value, staged: Sequence[Value]
    ) -> None:
        b, arithmetic, (slots, guards) = self.b, self._arithmetic, staged
        # The arithmetic tells the sides apart by identity, since they may be equal.
        factor = arithmetic.lhs if side.is_left else arithmetic.rhs
        block = arithmetic.prepare(factor, side.codes(*place), side.scale(*place))
        if side.is_left:
            (decoded,) = arithmetic.lhs_slots(block)
        else:
            decoded = arithmetic.rhs_operands(block.cells.resize(i32))[0]
            decoded = decoded * arithmetic.rhs_factor(block.scale) if block.scale else decoded
        for slot in range(arithmetic.block_size):
            b.store(decoded.lane(slot), slots, slot, item)
        if block.demand is not None:
            b.store(block.demand, guards, 0, item)
        if block.marks is not None:
            b.store(block.marks, guards, 1, item)

    def _site(self, own: Sequence[Value], staged: Sequence[Value]) -> Site:
        b, (slots, guards), supply = self.b, staged, self._arithmetic.supply
        row, column = own[0], own[1] + _TILE

        def lhs(slot: Index) -> Value:
            return b.load(slots, slot, row, lanes=_HEIGHT).shuffle(_BY_ROW)

        def rhs(slot: Value) -> list[Value]:
            return [b.load(slots, slot, column, lanes=_WIDTH).shuffle(_BY_COLUMN)]

        def of_both_sides(guard: int, kind: str) -> list[Value]:
            sides = (row, _HEIGHT), (column, _WIDTH)
            return [b.load(guards, guard, at, lanes=count).reduce(kind) for at, count in sides]

        is_fast = b.constant(1, i1)
        if supply is not None:
            lhs_demand, rhs_demand = of_both_sides(0, "maxsi")
            is_fast = lhs_demand + rhs_demand <= supply
        marks = of_both_sides(1, "ori") if self._arithmetic.has_marks else []
        return Site(b, lhs, RhsReader(rhs, 1, None, None), is_fast, _HEIGHT * _WIDTH, marks)
