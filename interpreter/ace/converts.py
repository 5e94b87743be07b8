"""The converts between float formats, on unsigned codes. One rule serves them all."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...dialects.ace_isa import Convert, RowConvert
from ...dialects.formats import E4M3, F32, FloatFormat
from ..codes import decode, pack, round_magnitude, unpack
from ..floats import zero_if_tiny

Bits = NDArray[Any]


def convert_row(instruction: RowConvert, row: Bits) -> Bits:
    if instruction.target is F32:
        return row.view(np.int32).astype(np.float32).view(np.uint32)
    return _convert(row, F32, instruction.target) << (16 if instruction.in_high_half else 0)


def convert_register(instruction: Convert, *operands: Bits, profile: str = "spec") -> Bits:
    source, target, saturates = instruction.source, instruction.target, instruction.saturates
    if instruction.rounding == "bias":
        bias, src = operands
        if source is F32 and profile == "spec":
            return _bias_in_source(src, bias, target, saturates).astype(np.uint8)
        # The low byte counts 256ths of a step, where stochastic rounding counts 65536ths.
        random = (bias << 8).astype(np.uint16)
        return _convert(src, source, target, "stochastic", saturates, random).astype(np.uint8)
    src = np.concatenate(operands[::-1])
    codes = unpack(src, source.bits) if source.bits < 8 else src
    rounding = "odd" if instruction.rounding == "odd" else "even"
    result = _convert(codes, source, target, rounding, saturates)
    if target.bits < 8:
        return pack(result.astype(np.uint8), target.bits).view(np.uint8)
    return result.astype(f"u{target.bits // 8}")


def _convert(
    codes: Bits,
    source: FloatFormat,
    target: FloatFormat,
    rounding: str = "even",
    saturates: bool = False,
    random: NDArray[np.uint16] | None = None,
) -> NDArray[np.uint32]:
    magnitude = np.abs(decode(codes, source))
    if source is F32:
        magnitude = zero_if_tiny(magnitude)
    is_finite, bits = np.isfinite(magnitude), codes.astype(np.int64)
    rounded = round_magnitude(np.where(is_finite, magnitude, 0), target, rounding, random)
    # The code after the largest finite one is Inf, or NaN where there is no Inf.
    overflow = target.max_code + (not saturates)
    code = np.where(is_finite, np.minimum(rounded, overflow), overflow)
    code = np.where(np.isnan(magnitude), _nan_code(bits, source, target), code)
    sign = bits >> (source.bits - 1)
    return (sign << (target.bits - 1) | code).astype(np.uint32)


def _nan_code(bits: Bits, source: FloatFormat, target: FloatFormat) -> Bits | int:
    """A quiet NaN with the top of the source's fraction, or else the largest finite code."""
    if target.nan_code is None:
        return target.max_code
    fraction = bits % (1 << source.fraction_bits)
    return target.nan_code | (fraction << target.fraction_bits >> source.fraction_bits)


def _bias_in_source(src: Bits, bias: Bits, target: FloatFormat, saturates: bool) -> Bits:
    """The specification's pseudocode for f32: add the bias to the bits, and then truncate."""
    magnitude, lost_bits = src & F32.magnitude_mask, F32.fraction_bits - target.fraction_bits
    is_normal = (magnitude >> F32.fraction_bits > 0) & (magnitude <= F32.max_code)
    raised = np.minimum(magnitude + bias % (1 << lost_bits), F32.max_code + 1)
    biased = np.where(is_normal, src - magnitude + raised, src)
    code = _convert(biased, F32, target, "zero", saturates)
    if target is E4M3:
        # Both of these contradict the specification's own prose.
        x, sign = np.abs(decode(biased, F32)), code & 0x80
        code = np.where(x < 2.0**E4M3.emin, sign, code)
        code = np.where((x >= 480) & (x < 512), sign | 0x7F, code)
    return code
