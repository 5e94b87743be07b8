"""Between the bits that a tile holds and the numbers that arithmetic uses, which are mostly f32."""

import math
from typing import NamedTuple

from xdsl.dialects.builtin import bf16, f16, f32, f64, i8, i16, i32, i64

from ...dialects.formats import BF16, E2M1, E4M3, E5M2, E8M0, F16, F32, FloatFormat
from ...dialects.pto.regions import PAIRS
from ..codes import F32_INF, decode, exponent_bits, pack_codes, unpack_codes
from ..mx.rounding import apply_signs, magnitude_bits, round_magnitudes
from ..value import Value
from .rounding import (
    TO_EVEN,
    binade,
    break_ties_outward,
    carry_into_upper_half,
    limit,
    round_to_format,
    round_to_step,
)

_E1M2 = FloatFormat("e1m2", "", "", 1, 2, "none")
_E1M2_FACTOR = 0.5
"""Its bias is 1, where the usual formula gives 0."""

_HALVES = {"f16": (F16, f16), "bf16": (BF16, bf16)}
_FP4 = {"f4E2M1x2": E2M1, "f4E1M2x2": _E1M2}
_BYTES = {"f8E4M3FN": E4M3, "f8E4M3": E4M3, "f8E5M2": E5M2}


class _Band(NamedTuple):
    """The hif8 codes from `first_code` on, whose exponents lie `nearest` or more from zero."""

    first_code: int
    nearest: int
    fraction_bits: int
    negative_exponent: int
    """The bit that says so. Below it are the distance past `nearest`, and the fraction."""


_HIF8_BANDS = (
    _Band(0x08, 0, 3, 0),
    _Band(0x10, 1, 3, 0x08),
    _Band(0x20, 2, 3, 0x10),
    _Band(0x40, 4, 2, 0x10),
    _Band(0x60, 8, 1, 0x10),
)
_HIF8_EMAX, _HIF8_INF, _HIF8_NAN = 15, 0x6F, 0x80
_HIF8_TINY = -23
"""Codes 1 to 7 are two to the power of this plus the code."""


def is_float(element: str) -> bool:
    return not element.startswith(("i", "ui"))


def is_unsigned(element: str) -> bool:
    return element.startswith("ui")


def integer_range(element: str) -> tuple[int, int]:
    """The least and the greatest."""
    count = 1 << int(element.lstrip("ui"))
    return (0, count - 1) if is_unsigned(element) else (-count // 2, count // 2 - 1)


def widen(held: Value, element: str) -> Value:
    """Exact. A vector of `PAIRS` gives twice as many lanes; other integers stay as they are."""
    if element in _HALVES:
        return held.cast("extf", f32)
    if element in PAIRS:
        codes = unpack_codes(held, 4)
        if not is_float(element):
            return codes if is_unsigned(element) else (codes ^ 8) - 8
        numbers = decode(codes, _FP4[element])
        return numbers * _E1M2_FACTOR if _FP4[element] is _E1M2 else numbers
    if element == "hif8":
        return _decode_hif8(held)
    if element == "f64":
        return held.bits_as(f64)
    number = E8M0 if element == "f8E8M0" else _BYTES.get(element)
    return decode(held, number) if number else held


def narrow(numbers: Value, element: str, mode: str = "RINT", saturates: bool = False) -> Value:
    """The reverse of `widen`. Overflow gives Inf, or failing that NaN, or the largest number."""
    if not is_float(element):
        return pack_codes(numbers & 15, 4) if element in PAIRS else numbers
    if element == "f64":
        return numbers.cast("extf", f64).bits_as(i64)
    if numbers.element == f64:
        way = (mode, saturates) if element == "f32" else ("ODD", False)
        numbers = _prepare(numbers, F32, *way).cast("truncf", f32)
    if element == "f32":
        return numbers
    if element == "hif8":
        return _encode_hif8(limit(numbers, 2.0**_HIF8_EMAX, mode, saturates), mode)
    if element == "bf16" and mode not in TO_EVEN:
        # Only saturation needs a limit, since nothing carries where the mode rounds inward.
        finite = limit(numbers, BF16.max_value, "RINT", saturates)
        codes = carry_into_upper_half(finite.bits_as(i32), mode) >> 16
        return numbers.ne(numbers).select(BF16.nan_code or 0, codes).resize(i16).bits_as(bf16)
    if element in _HALVES:
        number, held = _HALVES[element]
        return _prepare(numbers, number, mode, saturates).cast("truncf", held)
    number = _BYTES.get(element) or _FP4[element]
    numbers = numbers / _E1M2_FACTOR if number is _E1M2 else numbers
    magnitudes = magnitude_bits(_prepare(numbers, number, mode, saturates))
    codes = round_magnitudes(magnitudes, number, "even", None, number.specials == "none")
    signed = apply_signs(codes, numbers, number)
    if number.specials == "nan":
        signed = (codes > number.max_code).select(codes, signed)
    return pack_codes((magnitudes > F32_INF).select(number.nan_code or 0, signed), number.bits)


def _prepare(numbers: Value, number: FloatFormat, mode: str, saturates: bool) -> Value:
    """Numbers that rounding to nearest even takes where the mode would take these."""
    numbers = limit(numbers, number.max_value, mode, saturates)
    if mode == "ROUND":
        return break_ties_outward(numbers)
    return numbers if mode in TO_EVEN else round_to_format(numbers, number, mode)


def _decode_hif8(codes: Value) -> Value:
    wide = codes.resize(i32)
    code = wide & 0x7F
    bits = code.eq(0).select(0, (code << F32.fraction_bits) + exponent_bits(_HIF8_TINY))
    for band in _HIF8_BANDS:
        rest = (code - band.first_code) & ~band.negative_exponent
        distance = (rest >> band.fraction_bits) + band.nearest
        exponent = (code & band.negative_exponent).eq(0).select(distance, 0 - distance)
        fraction = rest & ((1 << band.fraction_bits) - 1)
        fields = ((exponent + F32.bias) << band.fraction_bits) | fraction
        bits = (code < band.first_code).select(
            bits, fields << F32.fraction_bits - band.fraction_bits
        )
    signed = code.eq(_HIF8_INF).select(F32_INF, bits) | ((wide & 0x80) << 24)
    return wide.eq(_HIF8_NAN).select(math.nan, signed.bits_as(f32))


def _exponent(numbers: Value) -> Value:
    return (magnitude_bits(numbers) >> F32.fraction_bits) - F32.bias


def _encode_hif8(numbers: Value, mode: str) -> Value:
    exponent = _exponent(numbers)
    distance, power = exponent.max(0 - exponent), binade(numbers, _HIF8_TINY + 1, _HIF8_EMAX)
    step = power
    for band in _HIF8_BANDS:
        step = (distance < band.nearest).select(step, power * 2.0**-band.fraction_bits)
    numbers = round_to_step(numbers, (exponent < -_HIF8_EMAX).select(power, step), mode)

    exponent, magnitudes = _exponent(numbers), magnitude_bits(numbers)
    code = distance = exponent.max(0 - exponent)
    for band in _HIF8_BANDS:
        fraction = (magnitudes << 32 - F32.fraction_bits) >> 32 - band.fraction_bits
        within = ((distance - band.nearest) << band.fraction_bits) | fraction | band.first_code
        within = (exponent < 0).select(within | band.negative_exponent, within)
        code = (distance < band.nearest).select(code, within)
    code = (exponent < -_HIF8_EMAX).select(exponent - _HIF8_TINY, code)
    code = (magnitudes > exponent_bits(_HIF8_EMAX)).select(_HIF8_INF, code)
    signed = magnitudes.eq(0).select(0, (numbers < 0.0).select(code | 0x80, code))
    return (magnitudes > F32_INF).select(_HIF8_NAN, signed).resize(i8)
