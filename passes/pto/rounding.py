"""PTO's rounding modes. A number is put on a coarser grid, but keeps its type, f32 or f64."""

import math

from xdsl.dialects.builtin import f32, i32, i64

from ...dialects.formats import F32, F64, FloatFormat
from ..value import Value

TO_EVEN = ("NONE", "RINT", "CAST_RINT")
_LOWER_HALF = 0xFFFF


def _fields(numbers: Value) -> tuple[Value, FloatFormat]:
    return (numbers.bits_as(i32), F32) if numbers.element == f32 else (numbers.bits_as(i64), F64)


def round_to_step(numbers: Value, step: Value | float, mode: str) -> Value:
    """To a multiple of a power of two, keeping the sign."""
    bits, wide = _fields(numbers)
    size = (bits & wide.magnitude_mask).bits_as(numbers.element)
    # The last place of a sum with this is one step. A number as large is on the grid already.
    rounder = step * 2.0**wide.fraction_bits
    rounded = size + rounder - rounder
    if mode not in TO_EVEN:
        rounded = (rounded > size).select(rounded - step, rounded)
        rest = size - rounded
        if mode == "ROUND":
            rounded = (rest < step * 0.5).select(rounded, rounded + step)
        elif mode != "TRUNC":
            if mode == "ODD":
                may_grow = ((rounded + rounder).bits_as(bits.element) & 1).eq(0)
            else:
                may_grow = bits < 0 if mode == "FLOOR" else bits > 0
            rounded = (may_grow & (rest > 0.0)).select(rounded + step, rounded)
    signed = rounded.bits_as(bits.element) | (bits & ~wide.magnitude_mask)
    return (size < rounder).select(signed.bits_as(numbers.element), numbers)


def binade(numbers: Value, least: int, most: int) -> Value:
    """The power of two at or below each magnitude, with its exponent kept within limits."""
    bits, wide = _fields(numbers)
    low, high = ((exponent + wide.bias) << wide.fraction_bits for exponent in (least, most))
    exponents = bits & (wide.max_code + 1)
    return exponents.max(low).min(high).bits_as(numbers.element)


def round_to_format(numbers: Value, narrow: FloatFormat, mode: str) -> Value:
    """For a format of a smaller range. What overflows it stays above that range."""
    step = binade(numbers, narrow.emin, narrow.emax) * 2.0**-narrow.fraction_bits
    return round_to_step(numbers, step, mode)


def break_ties_outward(numbers: Value) -> Value:
    """Sets the last bit, which no tie of a narrower format has. Zero and Inf stay."""
    nudged = (_fields(numbers)[0] | 1).bits_as(numbers.element)
    return (numbers + numbers).eq(numbers).select(numbers, nudged)


def carry_into_upper_half(bits: Value, mode: str) -> Value:
    """Rounds an f32 to bf16 within its bits. Not for NaN, nor to even."""
    if mode == "ROUND":
        return bits + (_LOWER_HALF + 1) // 2
    if mode == "ODD":
        return bits | ((bits & _LOWER_HALF) + _LOWER_HALF)
    if mode == "TRUNC":
        return bits
    return (bits < 0 if mode == "FLOOR" else bits > 0).select(bits + _LOWER_HALF, bits)


def limit(numbers: Value, largest: float, mode: str, saturates: bool) -> Value:
    """Clamps what must not overflow: all if it saturates, else what rounds toward zero."""
    for sign, inward in ((1.0, "FLOOR"), (-1.0, "CEIL")):
        if saturates or mode in ("TRUNC", "ODD", inward):
            beyond = numbers > largest if sign > 0 else numbers < -largest
            held = beyond if saturates else beyond & numbers.ne(sign * math.inf)
            numbers = held.select(sign * largest, numbers)
    return numbers
