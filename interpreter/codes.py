"""Between numbers and the codes of narrow formats, and between codes and packed bytes.

Numbers are f64 here. That holds every f32 times or over any scale, so each step is exact, and
the only rounding is the one that is spelled out.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..dialects.formats import (
    ElementFormat,
    ExponentFormat,
    FloatFormat,
    IntegerFormat,
    NumberFormat,
)
from ..dialects.values import DTYPES
from .floats import widen

Codes = NDArray[np.uint8]
Numbers = NDArray[np.float64]

_RANDOM_BITS = 16


def split_binade(magnitude: Numbers) -> tuple[Numbers, NDArray[np.intc]]:
    """f and p such that magnitude = f × 2^p and 1 ≤ f < 2. Zero gives f = 0."""
    half_fraction, exponent = np.frexp(magnitude)
    return 2 * half_fraction, exponent - 1


def _value_of(code: int, number: NumberFormat) -> float:
    if isinstance(number, ExponentFormat):
        return np.nan if code == number.nan_code else 2.0 ** (code - number.bias)
    top_bit = code >> (number.bits - 1)
    if isinstance(number, IntegerFormat):
        units = code - (top_bit << number.bits) if number.signed else code
        return units * 2.0**number.unit_exponent
    sign, magnitude = (-1.0) ** top_bit, code & number.magnitude_mask
    if magnitude > number.max_code:
        is_infinite = number.specials == "ieee" and magnitude == number.max_code + 1
        return sign * np.inf if is_infinite else np.nan
    field, fraction = divmod(magnitude, 1 << number.fraction_bits)
    units = ((1 << number.fraction_bits) + fraction) << (field - 1) if field else fraction
    return sign * units * 2.0**number.unit_exponent


@cache
def _values(number: NumberFormat) -> Numbers:
    return np.array([_value_of(code, number) for code in range(1 << number.bits)])


def decode(codes: NDArray[Any], number: NumberFormat) -> Numbers:
    """The values of codes. Those of narrow formats lie in the low bits of bytes."""
    if number.bits > 8:
        return widen(codes.view(DTYPES[number.name])).astype(np.float64)
    return _values(number)[codes.view(np.uint8) & ((1 << number.bits) - 1)]


def encode(
    x: Numbers, number: ElementFormat, rounding: str, random: NDArray[np.uint16] | None = None
) -> Codes:
    """Rounds once and saturates. `x` holds no NaN; `random` serves stochastic rounding."""
    magnitude = np.minimum(np.abs(x), number.max_value)
    if isinstance(number, IntegerFormat):
        units = _round(np.ldexp(magnitude, -number.unit_exponent), rounding, random)
        return np.where(x < 0, -units, units).astype(np.uint8)
    code = round_magnitude(magnitude, number, rounding, random)
    return np.where(np.signbit(x), code | 1 << (number.bits - 1), code).astype(np.uint8)


def round_magnitude(
    magnitude: Numbers, number: FloatFormat, rounding: str, random: NDArray[np.uint16] | None
) -> NDArray[np.int32]:
    """The code of a finite magnitude, as if the exponent field had no upper limit."""
    _, binade = split_binade(np.maximum(magnitude, 2.0**number.emin))
    steps = _round(np.ldexp(magnitude, number.fraction_bits - binade), rounding, random)
    # A carry out of the fraction lands in the exponent field, where it belongs.
    return ((binade - number.emin) << number.fraction_bits) + steps


def _round(steps: Numbers, rounding: str, random: NDArray[np.uint16] | None) -> NDArray[np.int32]:
    whole = steps.astype(np.int32)
    remainder = steps - whole
    match rounding:
        case "even":
            return whole + ((remainder > 0.5) | ((remainder == 0.5) & (whole % 2 == 1)))
        case "away":
            return whole + (remainder >= 0.5)
        case "ties_zero":
            return whole + (remainder > 0.5)
        case "zero":
            return whole
        case "odd":
            return whole | (remainder > 0)
        case _:
            assert random is not None
            # Adding to the remainder could round; this subtraction cannot.
            return whole + (remainder >= 1 - random / 2**_RANDOM_BITS)


def encode_exponent(x: Numbers, number: ExponentFormat, rounding: str) -> Codes:
    """Rounds to a power of two, saturating at both ends. NaN and negative numbers give NaN."""
    largest = number.nan_code - 1 - number.bias
    fraction, binade = split_binade(np.clip(x, 2.0**-number.bias, 2.0**largest))
    code = binade + number.bias
    if rounding == "even":
        code = code + ((fraction > 1.5) | ((fraction == 1.5) & (code % 2 == 1)))
    return np.where(x >= 0, code, number.nan_code).astype(np.uint8)


def pack(codes: Codes, bits: int) -> NDArray[np.int8]:
    """Joins the codes along the last axis into a stream of bytes, from the lowest bit up."""
    stream = np.unpackbits(codes[..., None], axis=-1, count=bits, bitorder="little")
    stream = stream.reshape(*codes.shape[:-1], codes.shape[-1] * bits)
    return np.packbits(stream, axis=-1, bitorder="little").view(np.int8)


def unpack(packed: NDArray[Any], bits: int) -> Codes:
    """The reverse of `pack`."""
    stream = np.unpackbits(packed.view(np.uint8), axis=-1, bitorder="little")
    stream = stream.reshape(*packed.shape[:-1], stream.shape[-1] // bits, bits)
    return np.packbits(stream, axis=-1, bitorder="little")[..., 0]
