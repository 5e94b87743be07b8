"""What IEEE arithmetic in NumPy leaves out: the one NaN, bf16, and rounding a sum only once."""

import math
from typing import Any

import numpy as np

from ..dialects.formats import F32, F64
from ..dialects.values import DTYPES

type Lanes = Any
"""A NumPy scalar, or an array of them."""

_ONE_NAN = {
    DTYPES[number.name]: np.array(number.nan_code, f"u{number.bits // 8}").view(number.dtype)[()]
    for number in (F32, F64)
}


def select(mask: Lanes, if_true: Lanes, if_false: Lanes) -> Lanes:
    """`np.where`, except that scalars stay scalars."""
    if mask.ndim == 0:
        return if_true if mask else if_false
    return np.where(mask, if_true, if_false)


def with_one_nan(x: Lanes) -> Lanes:
    """Replaces each NaN of f32 or f64 by the positive quiet one."""
    return select(x != x, _ONE_NAN[x.dtype], x)


def widen(x: Lanes) -> Lanes:
    """f16, or the bits of bf16, as f32. Wider floats stay as they are."""
    if x.dtype == DTYPES["bf16"]:
        return (x.astype(np.uint32) << 16).view(np.float32)
    return x.astype(np.float32) if x.dtype == DTYPES["f16"] else x


def round_to(dtype: np.dtype[Any], x: Lanes) -> Lanes:
    """Rounds to nearest even, with the one NaN. For f16 and bf16, `x` must be f32."""
    if dtype == DTYPES["bf16"]:
        bits = with_one_nan(x).view(np.uint32)
        return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(dtype)
    if dtype == DTYPES["f16"]:
        return with_one_nan(x).astype(dtype)
    return with_one_nan(x if x.dtype == dtype else x.astype(dtype))


def zero_if_tiny(x: Lanes) -> Lanes:
    """What lies below f32's normal range becomes a zero of the same sign."""
    return select(abs(x) < 2.0**F32.emin, np.copysign(0, x), x)


def round_and_flush(x: Lanes) -> Lanes:
    """f64 to 24 bits, and only then to Inf or a signed zero outside f32's normal range."""
    # Rounding the fraction alone leaves the exponent unbounded.
    fraction, exponent = np.frexp(x)
    rounded = np.ldexp(fraction.astype(np.float32).astype(np.float64), exponent)
    return zero_if_tiny(rounded).astype(np.float32)


def sum_to_odd(a: Lanes, b: Lanes) -> Lanes:
    """a + b in f64, where an inexact sum goes to the neighbour whose last bit is 1.

    That bit stands for all that was lost, so rounding the result again, to 51 bits or fewer, is
    the same as rounding the exact sum once.
    """
    nearest = a + b
    # Knuth's two-sum: a + b is exactly nearest + error. If nearest is not finite, error is NaN.
    from_b = nearest - a
    error = (a - (nearest - from_b)) + (b - from_b)
    is_even = (nearest.view(np.int64) & 1) == 0
    neighbour = np.nextafter(nearest, np.copysign(np.inf, error))
    return select(is_even & (abs(error) > 0), neighbour, nearest)


def add_to_f32(wide: Lanes, narrow: Lanes) -> Lanes:
    """An f64 plus an f32, rounded once to f32."""
    total = wide + narrow
    rounded = total.astype(np.float32)
    # Rounding twice can go wrong only where the first lands midway between two f32. Such an f64
    # is not itself an f32, and ends in at least 28 zeros.
    is_round = (total.view(np.int64) & 0xFFFFFFF) == 0
    if is_round.any() and (is_round & (total != rounded)).any():
        return sum_to_odd(wide, narrow.astype(np.float64)).astype(np.float32)
    return rounded


def fma(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """a × b + c, rounded once, in f32 or f64."""
    if c.dtype == np.float32:
        return add_to_f32(a.astype(np.float64) * b, c)
    if c.ndim == 0:
        return np.float64(_fma_f64(a.item(), b.item(), c.item()))
    return np.array(
        list(map(_fma_f64, a.tolist(), b.tolist(), c.tolist(), strict=True)), np.float64
    )


def _fma_f64(a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    a_top, a_bottom = a.as_integer_ratio()
    b_top, b_bottom = b.as_integer_ratio()
    c_top, c_bottom = c.as_integer_ratio()
    top = a_top * b_top * c_bottom + c_top * a_bottom * b_bottom
    if top == 0:
        # The product is then exact, and IEEE addition picks the sign of the zero.
        return a * b + c
    try:
        # Python rounds a quotient of integers correctly, subnormals included.
        return top / (a_bottom * b_bottom * c_bottom)
    except OverflowError:
        return math.inf if top > 0 else -math.inf
