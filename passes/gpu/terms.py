"""One block of a row times one of a column, exactly, in a single work-item."""

from xdsl.dialects.builtin import f32, f64, i32

from ...dialects.formats import E2M1, F32, F64, INT8, FloatFormat
from ..codes import missing_factor
from ..contraction.integers import to_units, units_of_codes
from ..exact import sum_to_odd, two_sum
from ..value import Value
from .operands import Side

_CHAINS = 4
_HEADROOM = 2.0**64
"""A row stays finite by making up for all but this of the columns' missing factor."""


class RowBlock:
    """Decodes it once, for any number of columns."""

    def __init__(self, lhs: Side, rhs: Side, *place: Value) -> None:
        self._rhs, self._scale = rhs, _scale(lhs, *place)
        largest = lhs.element.max_units * rhs.element.max_units * lhs.factor.block_size
        self._is_wider_than_f64 = largest > 2 << F64.fraction_bits
        self._wide = F32 if largest <= 2 << F32.fraction_bits else F64
        self._in_bytes = rhs.element in (INT8, E2M1) and lhs.element.max_units <= INT8.max_units
        if self._in_bytes:
            self._row = to_units(lhs.keys(*place), lhs.element).cast("extsi", i32)
            self._scale *= 2.0 ** (lhs.element.unit_exponent + rhs.element.unit_exponent)
            return
        own, other = (missing_factor(side.element, self._wide) for side in (lhs, rhs))
        self._row = lhs.cells(*place, wide=self._wide) * own * (other / _HEADROOM)
        self._scale *= _HEADROOM

    def term(self, *place: Value) -> Value:
        """An f64 that is exact, or rounded to odd."""
        if self._in_bytes:
            total = self._sum_of_bytes(self._rhs.keys(*place)).cast("sitofp", f64)
        else:
            add_up = _sum_to_odd if self._is_wider_than_f64 else _sum
            total = add_up(self._row, self._rhs.cells(*place, wide=self._wide)).cast("extf", f64)
        return total * (self._scale * _scale(self._rhs, *place))

    def _sum_of_bytes(self, keys: Value) -> Value:
        def dot(column: Value) -> Value:
            return (self._row * column.cast("extsi", i32)).reduce("addi")

        if self._rhs.element is INT8:
            return dot(keys)
        # A table without negative entries is cheaper.
        offset = E2M1.max_units
        offsets = keys.builder.constant(1, keys.type)
        return (
            dot(keys.lookup(each + offset for each in units_of_codes(E2M1))) - dot(offsets) * offset
        )


def _scale(side: Side, *place: Value) -> Value:
    """In f64. A NaN element, which a cell cannot show, makes it NaN."""
    scale, element = side.scale(*place), side.element
    assert scale is not None and scale.element == f32
    if isinstance(element, FloatFormat) and element.specials == "nan":
        # Only the NaN code carries into a byte's top bit.
        carries = (side.codes(*place).bits_as(i32) & 0x7F7F7F7F) + 0x01010101
        scale = (carries.reduce("ori") & 0x80808080).eq(0).select(scale, float("nan"))
    return scale.cast("extf", f64)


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
