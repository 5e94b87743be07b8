"""A block as whole numbers, cut into the bytes that integer tensor cores multiply.

Integer sums are exact by definition, which no vendor promises of float tensor cores.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from xdsl.dialects.builtin import f32, i8, i32, i64

from ...dialects import det
from ...dialects.formats import F32, INT8, FloatFormat
from ..codes import F32_INF, missing_factor
from ..value import Value
from .operands import Side

_MAX_LIMBS = 3
_BLOCK_BITS = 5
_MAGIC = 1.5 * 2**F32.fraction_bits
"""Adding an integer of up to 22 bits to its bits adds that integer to its value."""
_MAGIC_BITS = det.number_to_bits(_MAGIC, f32)
# Two such scales and a sum of up to 51 bits make a term that is zero or a normal f32.
SAFE_SCALES = 2.0**-63, 2.0**35


@dataclass(frozen=True)
class Limbs:
    """The lowest comes first, and only the highest has a sign."""

    side: Side

    @property
    def _bits(self) -> int:
        element = self.side.element
        return element.max_units.bit_length() + 1 if isinstance(element, FloatFormat) else 8

    @property
    def count(self) -> int:
        return min(-(-self._bits // 8), _MAX_LIMBS)

    @property
    def kept_bits(self) -> int:
        return min(self._bits, 8 * self.count)

    @property
    def keeps_all_bits(self) -> bool:
        return self.kept_bits == self._bits

    def is_unsigned(self, limb: int) -> bool:
        element = self.side.element
        return limb < self.count - 1 or not (isinstance(element, FloatFormat) or element.signed)

    def read(self, *place: Value, common: Value | None = None) -> tuple[list[Value], Value | None]:
        """A vector of bytes for each limb, and what the least unit is worth.

        That is NaN for a block that the limbs and plain f32 arithmetic would get wrong.
        A `common` scale that is not NaN stands in for the block's own.
        """
        element, scale = self.side.element, self.side.scale(*place)
        # E5M2 has more bits than the limbs, but in real blocks its lowest are nearly all zero.
        unit = 2.0 ** (element.unit_exponent + self._bits - self.kept_bits)
        if isinstance(element, FloatFormat):
            cells = self.side.cells(*place)
            if scale is not None and common is not None:
                # A block of zeros may have any scale, and must stay finite.
                ratio = (scale * unit / common).apply("minimumf", float(INT8.max_units))
                cells *= common.eq(common).select(ratio, 1.0)
                scale = common.eq(common).select(common / unit, scale)
            units, fits = self._to_units(cells, unit, element)
            limbs = [(units >> 8 * limb).resize(i8) for limb in range(self.count)]
        else:
            limbs, fits = [self.side.codes(*place)], None
        if scale is None:
            return limbs, None
        scale, any_bits = scale * unit, limbs[0].bits_as(i32)
        for limb in limbs[1:]:
            any_bits = any_bits | limb.bits_as(i32)
        size, is_zero = scale.apply("absf"), any_bits.reduce("ori").eq(0)
        is_safe = size.eq(0.0) | (size.compare("oge", SAFE_SCALES[0]) & (size <= SAFE_SCALES[1]))
        # Blocks of zeros are common, and have the least of all scales.
        nan = scale.builder.constant(math.nan, f32)
        scale = is_safe.select(scale, (is_zero & scale.eq(scale)).select(1.0, nan))
        return limbs, scale if fits is None else fits.select(scale, nan)

    def _to_units(
        self, cells: Value, unit: float, element: FloatFormat
    ) -> tuple[Value, Value | None]:
        """Whole numbers in the low bits of i32 lanes, and whether they are the elements."""
        numbers = cells * missing_factor(element)
        fits = None
        if element.specials != "none":
            fits = numbers.apply("absf") <= element.max_value
        if self._bits > F32.fraction_bits:
            units = (numbers * (1 / unit)).cast("fptosi", i32)
            is_whole = (units.cast("sitofp", f32) * unit).eq(numbers)
            fits = is_whole if fits is None else fits & is_whole
        else:
            # The clamp changes no number, and spares a back end making each NaN the one NaN.
            offset = numbers.apply("fma", 1 / unit, _MAGIC).bits_as(i32).apply("minui", F32_INF - 1)
            units = offset - _MAGIC_BITS
        return units, fits and fits.reduce("andi")


def multiply(
    limbs: tuple[Limbs, Limbs],
    rows: Sequence[Value],
    columns: Sequence[Value],
    starts: dict[int, Value],
) -> dict[int, Value]:
    """For each weight, in bytes, the sum of its limbs' products and of any start."""
    b, sums = rows[0].builder, starts.copy()
    zeros = b.constant(0, det.with_lanes(i32, 4))
    for low, row in enumerate(rows):
        for high, column in enumerate(columns):
            unsigned = limbs[0].is_unsigned(low), limbs[1].is_unsigned(high)
            sums[low + high] = b.subgroup_dot(row, column, sums.get(low + high, zeros), unsigned)
    return sums


def scaled_sums(
    limbs: tuple[Limbs, Limbs], rows: Sequence[Value], columns: Sequence[Value], scales: Value
) -> Value:
    """Each dot product, rounded to f32, times its row's scale."""
    b = scales.builder
    if len(rows) == len(columns) == 1:
        start = b.constant(_MAGIC_BITS, det.with_lanes(i32, 4))
        offset_sums = multiply(limbs, rows, columns, {0: start})[0].bits_as(f32)
        return offset_sums.apply("fma", scales, scales * -_MAGIC)
    sums, total = multiply(limbs, rows, columns, {}), b.constant(0, det.with_lanes(i64, 4))
    # Neighbouring weights fit 32 bits together, and so do all the upper ones of a narrow sum.
    is_narrow = sum(each.kept_bits - 1 for each in limbs) + _BLOCK_BITS - 16 < 31
    for first, end in pairwise((0, 2, len(sums)) if is_narrow else (0, 2, 4, len(sums))):
        if first < end:
            shifted = (sums[weight] << 8 * (weight - first) for weight in range(first + 1, end))
            total += sum(shifted, sums[first]).cast("extsi", i64) * (1 << 8 * first)
    return total.cast("sitofp", f32) * scales
