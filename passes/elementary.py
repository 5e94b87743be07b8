"""exp, log, rsqrt and pow, in f64 arithmetic with no branch and no table.

That the first three are correctly rounded is known by trying every input, with and without fused
multiply-adds. After any change to their arithmetic, run benchmarks/check_elementary.py again.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

from xdsl.dialects.builtin import f16, f32, f64, i64

from ..dialects import det
from ..dialects.formats import F32, F64
from .approximations import PRECISE_LN2, exp_coefficients, log_coefficients
from .machine import Machine
from .value import Operand, Value

MultiplyAdd = Callable[[Value, Operand, Operand], Value]

_LN2 = float(PRECISE_LN2)
_LN2_HIGH = round(PRECISE_LN2 * 2**40) / 2**40
"""Short enough that its product with any exponent is exact."""
_LN2_LOW = float(PRECISE_LN2 - Fraction(_LN2_HIGH))

_ROUNDER = 1.5 * 2.0**F64.fraction_bits
"""A sum with this is rounded to an integer, which its low bits then hold."""
_BIASED_ROUNDER = _ROUNDER + F64.bias


def expand_elementary(mnemonic: str, operands: Sequence[Value], machine: Machine) -> Value:
    """One of `det.ELEMENTARY`. For f16, it leaves conversions that may need expanding in turn."""
    x, *others = (each.cast("extf", f32) for each in operands)
    multiply_add = _fused if machine.fma else _unfused
    if mnemonic == "exp":
        wide = _exp(x, multiply_add)
    elif mnemonic == "log":
        wide = _log(x.cast("extf", f64), multiply_add)
    elif mnemonic == "rsqrt":
        wide = 1.0 / x.cast("extf", f64).apply("sqrt")
    else:
        wide = _pow(x.cast("extf", f64), others[0].cast("extf", f64))
    return _round_to_f16(wide) if operands[0].element == f16 else wide.cast("truncf", f32)


def _exp(narrow: Value, multiply_add: MultiplyAdd) -> Value:
    """2^n × e^r, where x = n ln 2 + r."""
    # At the lower limit 2^n has the bits of zero, so −Inf causes no underflow, which can be slow.
    x = _clamp(narrow, -709.0, 89.0).cast("extf", f64)
    rounded = multiply_add(x, 1 / _LN2, _BIASED_ROUNDER)
    n = rounded - _BIASED_ROUNDER
    r = multiply_add(n, -_LN2_LOW, multiply_add(n, -_LN2_HIGH, x))
    # A quotient takes fewer steps than a polynomial that is as accurate.
    square, (a, b, c, d) = r * r, exp_coefficients()
    p = r * multiply_add(square, square + b, a)
    q = _horner(square, [a, c, d], multiply_add)
    scale = _power_of_two(rounded)
    return multiply_add(p / multiply_add(p, -0.5, q), scale, scale)


def _log(x: Value, multiply_add: MultiplyAdd) -> Value:
    """k ln 2 + 2 atanh s."""
    k, s = _reduce_for_log(x)
    square = s * s
    series = _horner(square, log_coefficients(), multiply_add)
    tail = multiply_add(s * square, series, k * _LN2_LOW)
    # A few logarithms lie so near a tie of f32 that the nearest f64 is that tie.
    total = _inexact_sum_to_odd(k * _LN2_HIGH, multiply_add(s, 2.0, tail))
    return (x < 0.0).select(math.nan, _with_log_limits(x, total))


def _pow(x: Value, y: Value) -> Value:
    """The algorithm in docs/numerics.md, whose every rounding is part of the result."""
    # Beyond these limits every y is even, and gives what an infinite one does.
    y, base = _clamp(y, -(2.0**40), 2.0**40), x.apply("absf")
    k, s = _reduce_for_log(base)
    atanh = s * _horner(s * s, [1 / (2 * j + 1) for j in range(10)], _unfused)
    t = _clamp(y * _with_log_limits(base, k + atanh * (2 / _LN2)), -200.0, 200.0)
    rounded = t + _BIASED_ROUNDER
    r = (t - (rounded - _BIASED_ROUNDER)) * _LN2
    series = _horner(r, [1 / math.factorial(j) for j in range(12)], _unfused)
    # Passing through 2^12 rounds the series to 40 places.
    magnitude = (series + 2.0**12 - 2.0**12) * _power_of_two(rounded)

    rounded_y = y + _ROUNDER
    sign = x.bits_as(i64) & (rounded_y.bits_as(i64) << 63)
    signed = (magnitude.bits_as(i64) | sign).bits_as(f64)
    fractional = ((x < 0.0) & (x > -math.inf)).select(math.nan, magnitude)
    power = (rounded_y - _ROUNDER).eq(y).select(signed, fractional)
    return (y.eq(0.0) | x.eq(1.0)).select(1.0, power)


def _reduce_for_log(x: Value) -> tuple[Value, Value]:
    """k and s = (m − 1) / (m + 1), where x = 2^k × m and √½ ≤ m < √2."""
    least = _bits(math.sqrt(0.5))
    moved = x.bits_as(i64) + (_bits(1.0) - least)
    k = ((moved >> F64.fraction_bits) | _bits(_ROUNDER)).bits_as(f64) - _BIASED_ROUNDER
    m = ((moved & ((1 << F64.fraction_bits) - 1)) + least).bits_as(f64)
    return k, (m - 1.0) / (m + 1.0)


def _with_log_limits(x: Value, logarithm: Value) -> Value:
    return x.eq(0.0).select(-math.inf, (x < math.inf).select(logarithm, x))


def _power_of_two(rounded: Value) -> Value:
    """2^n, from n + `_BIASED_ROUNDER`."""
    return (rounded.bits_as(i64) << F64.fraction_bits).bits_as(f64)


def _clamp(x: Value, least: float, most: float) -> Value:
    """Keeps NaN. On x86 each select is one instruction, which `minimumf` and `maximumf` are not."""
    raised = (x < least).select(least, x)
    return (raised > most).select(most, raised)


def _inexact_sum_to_odd(large: Value, small: Value) -> Value:
    """The neighbour of the sum whose last bit is 1, which can safely be rounded again."""
    nearest = large + small
    bits, error = nearest.bits_as(i64), (large - nearest) + small
    toward_zero = bits - ((bits ^ error.bits_as(i64)) >> 63)
    return (toward_zero | 1).bits_as(f64)


def _round_to_f16(x: Value) -> Value:
    """Goes through f32, whose last bit stands for all that it drops, so as to round only once."""
    bits, dropped = x.bits_as(i64), (1 << (F64.fraction_bits - F32.fraction_bits)) - 1
    odd = (bits | ((bits & dropped) + dropped)) & ~dropped
    return odd.bits_as(f64).cast("truncf", f32).cast("truncf", f16)


def _bits(number: float) -> int:
    return det.number_to_bits(number, f64)


def _fused(a: Value, b: Operand, c: Operand) -> Value:
    return a.apply("fma", b, c)


def _unfused(a: Value, b: Operand, c: Operand) -> Value:
    return a * b + c


def _horner(x: Value, coefficients: Sequence[float], multiply_add: MultiplyAdd) -> Value:
    *lower, second, highest = coefficients
    total = multiply_add(x, highest, second)
    for coefficient in reversed(lower):
        total = multiply_add(x, total, coefficient)
    return total
