"""Choosing scales and rounding elements, as `det` ops on f32 bit patterns."""

from xdsl.dialects.builtin import f32, i8, i32

from ...dialects.det import number_to_bits
from ...dialects.formats import E8M0, F32, ElementFormat, FloatFormat, IntegerFormat
from ..codes import F32_INF, exponent_bits
from ..value import Value

_FRACTION = F32.fraction_bits
_ONE = 1 << _FRACTION
# A remainder of a half or more has no bits below 2^-24, so no rounding can tell the difference.
_POINT = 24
_INCREMENTS = {"away": 1 << (_POINT - 1), "ties_zero": (1 << (_POINT - 1)) - 1, "zero": 0}


def magnitude_bits(numbers: Value) -> Value:
    """As integers, these order as the magnitudes do, with NaN on top."""
    return numbers.bits_as(i32) & F32.magnitude_mask


def round_magnitudes(
    magnitudes: Value,
    element: ElementFormat,
    rounding: str,
    random: Value | None,
    saturates: bool = True,
) -> Value:
    """The unsigned i8 code of each magnitude. Unless saturated, overflow is `max_code` + 1."""
    shift = _FRACTION - element.fraction_bits
    limit = number_to_bits(element.max_value, f32) + (0 if saturates else 1 << shift)
    clipped = magnitudes.apply("minui", limit)
    if isinstance(element, FloatFormat):
        binade = (clipped & F32_INF).max(exponent_bits(element.emin))
        first_code = (binade >> shift) - (exponent_bits(element.emin) >> shift)
    else:
        binade = clipped.builder.constant(exponent_bits(0), clipped.type)
        first_code = 0
    if rounding == "even":
        # Adding a number whose last place is one step leaves the count of steps in the low bits.
        rounder = (binade + (shift << _FRACTION)).bits_as(f32)
        steps = (clipped.bits_as(f32) + rounder).bits_as(i32)
    else:
        per_step = exponent_bits(element.fraction_bits + _POINT + F32.bias) - binade
        fixed = (clipped.bits_as(f32) * per_step.bits_as(f32)).cast("fptosi", i32)
        increment = _INCREMENTS[rounding] if random is None else random.resize(i32) << (_POINT - 16)
        steps = (fixed + increment) >> _POINT
    return (steps + first_code).resize(i8)


def apply_signs(codes: Value, numbers: Value, element: ElementFormat) -> Value:
    negative = numbers.bits_as(i32).apply("shrsi", 31).resize(i8)
    if isinstance(element, IntegerFormat):
        return (codes ^ negative) - negative
    return codes | (negative & (1 << (element.bits - 1)))


def choose_scale(amax: Value, element: ElementFormat, rule: str) -> Value:
    """The E8M0 code, as an i32, for a block whose largest magnitude has these bits."""
    fraction_that_steps_up = {
        "floor": _ONE,
        "ceil": 1,
        "even": _ONE - (_ONE >> (element.fraction_bits + 1)),
        "rceil": number_to_bits(element.max_value, f32) % _ONE + 1,
    }[rule]
    return _biased_exponent(amax, _ONE - fraction_that_steps_up, element.emax)


def round_to_exponent(numbers: Value, rounding: str) -> Value:
    """The E8M0 code of each number, rounded to `even`, toward `zero`, or `up`."""
    bits = magnitude_bits(numbers)
    if rounding == "even":
        increment = (_ONE // 2 - 1) + ((bits >> _FRACTION) & 1)
    else:
        increment = _ONE - 1 if rounding == "up" else 0
    codes = _biased_exponent(bits.min(F32_INF), increment, 0)
    return numbers.compare("ult", 0.0).select(E8M0.nan_code, codes).resize(i8)


def _biased_exponent(bits: Value, increment: Value | int, less: int) -> Value:
    if less == 0:
        # Code 0 is 2^-127, where an f32 is subnormal and its fraction lies one place lower.
        bits = (bits < _ONE).select((bits << 1) - _ONE, bits)
    exponent = (bits + increment).apply("shrsi", _FRACTION) - less
    return exponent.max(0).min(E8M0.nan_code - 1)
