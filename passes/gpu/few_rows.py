"""Step `round` for a row or two, where all that counts is reading the right side once, fast.

A block's term does not depend on the accumulator. So the items of a subgroup take neighbouring
blocks, which they read side by side, and only the cheap sum of the terms goes in order.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import MemRefType, f32

from ...dialects.det import SUBGROUP_SIZE
from ..contraction.arithmetic import Arithmetic, settled
from ..value import Value
from .operands import Product
from .terms import RowBlock

MAX_ROWS = 3

_SUBGROUPS = 4
_COLUMNS_EACH = 8


def multiply_few_rows(product: Product, arithmetic: Arithmetic) -> None:
    b, columns = product.b, _SUBGROUPS * _COLUMNS_EACH
    # An odd length keeps the items that sum different columns in different banks.
    shared = [MemRefType(f32, [2, columns, SUBGROUP_SIZE + 1])]
    groups = [product.batches, product.columns.ceil_div(columns), product.rows]
    with b.launch(groups, [_SUBGROUPS, SUBGROUP_SIZE], shared) as (group, (y, x), (terms,)):
        batch, first_column, row = group[0], group[1] * columns, group[2]
        item = y * SUBGROUP_SIZE + x
        is_summing, summed = item < columns, item % columns

        def run_stretch(stretch: Value, total: Value) -> list[Value]:
            block, nothing = stretch * SUBGROUP_SIZE + x, b.constant(-0.0, f32)
            row_block = RowBlock(*product.sides, batch, row, block)
            own = [y * _COLUMNS_EACH + number for number in range(_COLUMNS_EACH)]
            exact = [row_block.term(batch, first_column + column, block) for column in own]
            for column, term in zip(own, exact, strict=True):
                rounded = (block < product.blocks).select(
                    arithmetic.accumulate(nothing, term), nothing
                )
                b.store(rounded, terms, stretch % 2, column, x)
            b.barrier()

            def add(block: Value, total: Value) -> Sequence[Value]:
                return [total + b.load(terms, stretch % 2, summed, block)]

            def add_all() -> Sequence[Value]:
                return b.fold(SUBGROUP_SIZE, [total], add, unroll=True)

            return b.branch(is_summing, add_all, lambda: [total])

        stretches = product.blocks.ceil_div(SUBGROUP_SIZE)
        total = settled(b.fold(stretches, [b.constant(0.0, f32)], run_stretch)[0])
        place = batch, row, first_column + summed
        b.branch(is_summing, lambda: b.store(total, product.result, *place, clip=True))
