"""exp, log, rsqrt and pow of f32 or f16. No result depends on the system's math library."""

import math
from collections.abc import Callable, Sequence
from decimal import Context, Decimal

import numpy as np

from .floats import Lanes, select, sum_to_odd

_ESTIMATE_ERROR = 2.0**-44
"""All that is asked of NumPy's f64 functions: a relative error of some hundreds of ulps."""

_DECIMAL = Context(prec=60)
_LN2 = float(_DECIMAL.ln(2))


def exp(x: Lanes) -> Lanes:
    """e to the power x, correctly rounded."""
    return _correctly_rounded(x, np.exp, _DECIMAL.exp)


def log(x: Lanes) -> Lanes:
    """The natural logarithm, correctly rounded."""
    return _correctly_rounded(x, np.log, _DECIMAL.ln)


def rsqrt(x: Lanes) -> Lanes:
    """1 / √x, correctly rounded."""
    return _correctly_rounded(
        x, lambda wide: 1 / np.sqrt(wide), lambda exact: _DECIMAL.divide(1, _DECIMAL.sqrt(exact))
    )


@np.errstate(all="ignore")
def _correctly_rounded(
    x: Lanes, estimate: Callable[[Lanes], Lanes], precise: Callable[[Decimal], Decimal]
) -> Lanes:
    """Takes the estimate where all that lies within its error rounds the same way."""
    inputs: Lanes = np.ravel(x)
    near = estimate(inputs.astype(np.float64))
    inner = (near * (1 - _ESTIMATE_ERROR)).astype(x.dtype)
    outer = (near * (1 + _ESTIMATE_ERROR)).astype(x.dtype)
    for place in np.flatnonzero(abs(inner) < abs(outer)):
        value = precise(Decimal.from_float(float(inputs[place])))
        rest = _DECIMAL.subtract(value, Decimal.from_float(float(value)))
        inner[place] = sum_to_odd(np.float64(value), np.float64(rest))
    inner[np.isnan(inner)] = np.nan
    return inner.reshape(x.shape)[()]


@np.errstate(all="ignore")
def pow(x: Lanes, y: Lanes) -> Lanes:
    """x to the power y, by the algorithm in docs/numerics.md."""
    base, exponent = x.astype(np.float64), y.astype(np.float64)
    magnitude = _exp2(exponent * _log2(abs(base)))
    is_odd = abs(np.fmod(exponent, 2)) == 1
    power = select(np.signbit(base) & is_odd, -magnitude, magnitude)
    is_complex = np.isfinite(base) & (base < 0) & (exponent != np.rint(exponent))
    is_one = (exponent == 0) | (base == 1) | ((base == -1) & np.isinf(exponent))
    power = select(is_complex | np.isnan(power), np.float64(np.nan), power)
    return select(is_one, np.float64(1), power).astype(x.dtype)


def _log2(x: Lanes) -> Lanes:
    m, k = np.frexp(x)
    is_low = m < math.sqrt(0.5)
    m, k = select(is_low, 2 * m, m), k - is_low
    s = (m - 1) / (m + 1)
    series = _horner(s * s, [1 / (2 * j + 1) for j in range(10)])
    finite = k + s * series * (2 / _LN2)
    return select(x == 0, np.float64(-np.inf), select(np.isfinite(x), finite, x))


def _exp2(t: Lanes) -> Lanes:
    t = np.clip(t, -200, 200)
    n = np.rint(t)
    series = _horner((t - n) * _LN2, [1 / math.factorial(j) for j in range(12)])
    return np.ldexp(np.rint(series * 2.0**40) / 2.0**40, n.astype(np.int32))


def _horner(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    *lower, total = coefficients
    for coefficient in reversed(lower):
        total = total * x + coefficient
    return total
