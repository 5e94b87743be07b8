"""Step `round` for a row or two, where all that counts is reading the right side once, fast.

A block's term does not depend on the accumulator. So the items of a subgroup take neighbouring
blocks, which they read side by side, and only the cheap sum of the terms goes in order.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import MemRefType, f32, f64

from ...dialects.det import SUBGROUP_SIZE
from ...dialects.formats import F32, FloatFormat
from ..codes import missing_factor
from ..contraction.arithmetic import Arithmetic, settled
from ..contraction.floats import CompensatedSums
from ..exact import sum_to_odd, two_sum
from ..value import Value
from .operands import Product, Side

MAX_ROWS = 3

_SUBGROUPS = 8
_COLUMNS_EACH = 4
_COLUMNS = _SUBGROUPS * _COLUMNS_EACH
_CHAINS = 4
_HEADROOM = 2.0**32
"""The left side stays finite by making up for all but this of the right side's missing factor."""


def multiply_few_rows(product: Product, arithmetic: Arithmetic) -> None:
    b, (lhs, rhs) = product.b, product.sides
    largest = lhs.element.max_units * rhs.element.max_units * arithmetic.block_size
    wide = f32 if largest <= 2 << F32.fraction_bits else f64
    # An odd length keeps the items that sum different columns in different banks.
    shared = [MemRefType(f32, [2, _COLUMNS, SUBGROUP_SIZE + 1])]
    groups = [product.batches, product.columns.ceil_div(_COLUMNS), product.rows]
    with b.launch(groups, [_SUBGROUPS, SUBGROUP_SIZE], shared) as (group, (y, x), (terms,)):
        batch, first_column, row = group[0], group[1] * _COLUMNS, group[2]
        item = y * SUBGROUP_SIZE + x
        is_summing, column = item < _COLUMNS, item % _COLUMNS

        def run_stretch(stretch: Value, total: Value) -> list[Value]:
            block, own = stretch * SUBGROUP_SIZE + x, y * _COLUMNS_EACH
            cells, row_scale = _read(lhs, batch, row, block)
            numbers = (
                cells * missing_factor(lhs.element) * (missing_factor(rhs.element) / _HEADROOM)
            )
            columns = [
                _read(rhs, batch, first_column + own + n, block) for n in range(_COLUMNS_EACH)
            ]
            for number, (cells, scale) in enumerate(columns):
                sides = numbers.cast("extf", wide), cells.cast("extf", wide)
                exact = _sum_to_odd if isinstance(arithmetic, CompensatedSums) else _sum
                term = exact(*sides).cast("extf", f64) * (row_scale * _HEADROOM * scale)
                term = arithmetic.accumulate(b.constant(-0.0, f32), term)
                # Past the last block, adding −0 changes no accumulator.
                b.store(
                    (block < product.blocks).select(term, -0.0), terms, stretch % 2, own + number, x
                )
            b.barrier()

            def add(block: Value, total: Value) -> Sequence[Value]:
                return [total + b.load(terms, stretch % 2, column, block)]

            return b.branch(
                is_summing,
                lambda: b.fold(SUBGROUP_SIZE, [total], add, unroll=True),
                lambda: [total],
            )

        stretches = product.blocks.ceil_div(SUBGROUP_SIZE)
        total = settled(b.fold(stretches, [b.constant(0.0, f32)], run_stretch)[0])
        place = batch, row, first_column + column
        b.branch(is_summing, lambda: b.store(total, product.result, *place, clip=True))


def _read(side: Side, *place: Value) -> tuple[Value, Value]:
    """The cells, and their scale in f64."""
    cells, scale, element = side.cells(*place), side.scale(*place), side.element
    assert scale is not None
    if isinstance(element, FloatFormat) and element.specials == "nan":
        # As a cell, the NaN code is the one number beyond the largest.
        largest = cells.apply("absf").reduce("maximumf") * missing_factor(element)
        scale = (largest > element.max_value).select(float("nan"), scale)
    return cells, scale.cast("extf", f64)


def _halves(vector: Value) -> tuple[Value, Value]:
    lanes = vector.lanes or 0
    return vector.shuffle(range(lanes // 2)), vector.shuffle(range(lanes // 2, lanes))


def _sum(lhs: Value, rhs: Value) -> Value:
    """Of products that are exact in any order. Starting from +0 makes an exact zero +0."""
    total = lhs.builder.constant(0.0, lhs.element).spread(_CHAINS)
    for first in range(0, lhs.lanes or 0, _CHAINS):
        lanes = range(first, first + _CHAINS)
        total = lhs.shuffle(lanes).apply("fma", rhs.shuffle(lanes), total)
    return total.reduce("addf")


def _sum_to_odd(lhs: Value, rhs: Value) -> Value:
    totals, errors = two_sum(*_halves(lhs * rhs))
    while (totals.lanes or 0) > 1:
        (low, high), (totals, error) = _halves(errors), two_sum(*_halves(totals))
        errors = low + high + error
    return sum_to_odd(totals.lane(0) + 0.0, errors.lane(0))
