"""Exact sums and ACE's flushing, which the contraction and the outer products share."""

from xdsl.dialects.builtin import f32, f64, i32, i64

from ..dialects.formats import BF16, F32, FloatFormat
from .machine import Machine
from .value import Value

SAFE_FROM_FLUSHING = 100
"""Adding a term of 2^-100 or more to any f32 gives zero or a normal number."""

BF16_EXPONENTS = SAFE_FROM_FLUSHING - 2 * BF16.fraction_bits
"""If two bf16 exponents lie no further from zero together, their product is such a term."""

# The least magnitude that 24 bits round up to the least normal f32.
_FLUSH_BELOW = 2.0**F32.emin * (1 - 2.0**-25)


def multiply_add(machine: Machine, first: Value, second: Value, addend: Value) -> Value:
    """For a product that is exact, so that fusing changes nothing."""
    return first.apply("fma", second, addend) if machine.fma else first * second + addend


def _zero_below(numbers: Value, least: float) -> Value:
    # Staying with floats spares a back end making each NaN the one NaN before its bits are read.
    return (numbers.apply("absf") < least).select(numbers * 0.0, numbers)


def flushed(numbers: Value) -> Value:
    """Each subnormal f32 becomes a zero of its sign."""
    return _zero_below(numbers, 2.0**F32.emin)


def narrowed_with_flush(numbers: Value) -> Value:
    """An f64 rounded to 24 bits, and only then to a signed zero if f32 would be subnormal."""
    return _zero_below(numbers, _FLUSH_BELOW).cast("truncf", f32)


def add_with_flush(first: Value, second: Value) -> Value:
    return flushed(flushed(first) + second)


def split_bf16_pair(words: Value) -> list[Value]:
    """The two bf16 of each i32 as f32, bit for bit."""
    return [(words << 16).bits_as(f32), (words & 0xFFFF0000).bits_as(f32)]


def two_sum(first: Value, second: Value) -> tuple[Value, Value]:
    """The rounded sum and its exact error (Knuth)."""
    total = first + second
    second_part = total - first
    return total, (first - (total - second_part)) + (second - second_part)


def sum_to_odd(total: Value, errors: Value) -> Value:
    """total + errors in f64, rounded to odd, so that narrowing it rounds the exact sum once."""
    nearest, error = two_sum(total, errors)
    bits = nearest.bits_as(i64)
    toward_zero = bits - ((bits ^ error.bits_as(i64)) >> 63)
    to_odd = error.eq(0.0).select(nearest, (toward_zero | 1).bits_as(f64))
    # Once the total is Inf or NaN, the errors are NaN.
    return errors.eq(errors).select(to_odd, total)


def exponent_distance(bits: Value) -> Value:
    """How far an f32's exponent lies from zero. Zeros, NaNs and negative numbers lie very far."""
    exponent = (bits >> F32.fraction_bits) - F32.bias
    return exponent.max(0 - exponent)


def exponent_span(codes: Value, element: FloatFormat) -> Value:
    """The bits from the last place of the least nonzero element to the top of the largest."""
    magnitudes = codes & element.magnitude_mask
    ends = magnitudes.reduce("maxui"), (magnitudes - 1).reduce("minui") + 1
    top, bottom = ((end.resize(i32) >> element.fraction_bits).max(1) for end in ends)
    return top - bottom + (element.fraction_bits + 1)
