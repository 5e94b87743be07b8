"""From one element type to another, under PTO's rounding modes."""

from collections.abc import Callable
from functools import cache

import numpy as np
from xdsl.dialects.builtin import f64, i32, i64

from ...dialects.formats import E8M0
from ...dialects.pto.regions import PAIRS
from ..codes import Numbers, encode_exponent, pack, split_binade
from ..floats import round_to, sum_to_odd
from ..lanewise import row_kernel
from .elements import (
    FLOAT_FORMATS,
    NAN_CODES,
    Array,
    code_values,
    dtype_of,
    integer_range,
    is_integer,
    numbers_of,
)


def _to_odd(x: Numbers) -> Numbers:
    below = np.floor(x)
    return np.where(below % 2 == 1, below, np.ceil(x))


TO_INTEGRAL: dict[str, Callable[[Numbers], Numbers]] = {
    "NONE": np.rint,
    "RINT": np.rint,
    "CAST_RINT": np.rint,
    "ROUND": lambda x: np.trunc(x + np.copysign(np.nextafter(0.5, 0), x)),
    "FLOOR": np.floor,
    "CEIL": np.ceil,
    "TRUNC": np.trunc,
    "ODD": _to_odd,
}

_HIF8_NARROWS_AT = (4, 8, 16)
"""At each of these distances of the exponent from zero, the fraction loses one of its 3 bits."""
_HIF8_EMIN = -22


def convert(
    values: Array, source: str, target: str, mode: str = "RINT", saturate: bool = False
) -> Array:
    return elements_of(numbers_of(values, source), target, mode, saturate)


def elements_of(x: Array, element: str, mode: str = "RINT", saturate: bool = False) -> Array:
    """Rounds numbers, once, to an element type. `PAIRS` give half as many columns.

    | to | NaN | out of range, saturating | out of range otherwise |
    |---|---|---|---|
    | integer | 0 | the nearest limit | wraps; a float is first clamped to i32, or i64 if wider |
    | float | the one NaN | the largest finite number, also from Inf | Inf, but see below |

    A finite number that rounds toward zero or to odd stops at the largest finite one. E4M3 has NaN
    in place of Inf. FP4 has neither, so it always saturates, and NaN gives +0.
    """
    narrow = _to_integer if is_integer(element) else _to_float
    values = narrow(x, element, mode, saturate)
    if element not in PAIRS:
        return values
    return pack(np.pad(values, [(0, 0), (0, values.shape[1] % 2)]), 4).view(np.uint8)


def _to_integer(x: Array, element: str, mode: str, saturate: bool) -> Array:
    least, greatest = integer_range(element)
    if x.dtype.kind == "f":
        clamp = row_kernel("fptosi", f64, i32 if greatest < 1 << 31 else i64)
        x = clamp(TO_INTEGRAL[mode](x))
    if saturate:
        held = np.iinfo(x.dtype)
        x = np.clip(x, max(least, held.min), min(greatest, held.max))
    return x.astype(dtype_of(element))


def _to_float(x: Array, element: str, mode: str, saturate: bool) -> Array:
    if x.dtype.kind != "f":
        # f64 holds each half of an i64.
        low = x.astype(np.uint32)
        x = sum_to_odd((x - low).astype(np.float64), low.astype(np.float64))
    if element == "f8E8M0":
        return encode_exponent(x, E8M0, "even")
    spacing = _spacing(x, element)
    rounded = TO_INTEGRAL[mode](x / spacing) * spacing
    if (overflows := np.abs(rounded) > (largest := _largest(element))).any():
        is_inward = {"TRUNC": True, "ODD": True, "FLOOR": x > 0, "CEIL": x < 0}.get(mode, False)
        stays_finite = (saturate or element in PAIRS) | (is_inward & np.isfinite(x))
        beyond = np.copysign(np.where(stays_finite, largest, np.inf), x)
        rounded = np.where(overflows, beyond, rounded)
    if (dtype := dtype_of(element)).itemsize == 1:
        return _codes(rounded, element)
    return round_to(dtype, rounded.astype(np.float32) if dtype.itemsize == 2 else rounded)


def _spacing(x: Numbers, element: str) -> Numbers | float:
    """The distance between the type's numbers around x, were there no largest."""
    _, binade = split_binade(x)
    if element == "f4E1M2x2":
        return 0.25
    if element == "hif8":
        fraction_bits = 3 - np.digitize(np.abs(binade), _HIF8_NARROWS_AT)
        return np.ldexp(1.0, np.maximum(binade, _HIF8_EMIN) - fraction_bits)
    number = FLOAT_FORMATS[element]
    return np.ldexp(1.0, np.maximum(binade, number.emin) - number.fraction_bits)


@cache
def _largest(element: str) -> float:
    if element in FLOAT_FORMATS:
        return FLOAT_FORMATS[element].max_value
    values = code_values(element)
    return float(values[np.isfinite(values)].max())


def _codes(x: Numbers, element: str) -> Array:
    """Looks up numbers that the type holds. Anything else gets the code of NaN."""
    table = code_values(element)
    sign_bit = len(table) // 2
    ascending = np.argsort(table[:sign_bit])
    codes = ascending.take(np.searchsorted(table[ascending], np.abs(x)), mode="clip")
    # hif8 keeps its NaN where −0 would be.
    is_negative = np.signbit(x) & ((x != 0) | (table[sign_bit] == 0))
    signed = np.where(is_negative, codes | sign_bit, codes)
    return np.where(table[signed] == x, signed, NAN_CODES.get(element, 0)).astype(np.uint8)
