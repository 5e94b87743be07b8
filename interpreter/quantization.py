"""From blocks of f32, [lines, blocks, elements], to codes and scales, and back."""

import numpy as np
from numpy.typing import NDArray

from ..dialects.formats import E2M1, E4M3, E8M0, BlockFormat, ElementFormat
from .codes import Codes, Numbers, decode, encode, split_binade

Floats = NDArray[np.float32]

_LEAST_TENSOR_SCALE = np.float32(2.0**-121)


def quantize(
    x: Floats,
    block_format: BlockFormat,
    scale_rule: str,
    rounding: str,
    random: NDArray[np.uint16] | None,
    tensor_scale: np.float32,
) -> tuple[Codes, Codes]:
    """One code for each element, and one scale for each block."""
    amax: Floats = np.abs(x).max(axis=-1)
    is_finite = np.isfinite(amax)
    x, amax = np.where(is_finite[..., None], x, 0), np.where(is_finite, amax, 0)
    if block_format.has_tensor_scale:
        scales, scaled = _scale_nvfp4(x, amax, tensor_scale)
    else:
        scales = _power_of_two_scales(amax.astype(np.float64), block_format.element, scale_rule)
        scaled = x / decode(scales, E8M0)[..., None]
    nan_scale = block_format.scale.nan_code
    assert nan_scale is not None
    codes = encode(scaled, block_format.element, rounding, random)
    return codes, np.where(is_finite, scales, np.uint8(nan_scale))


def _power_of_two_scales(amax: Numbers, element: ElementFormat, rule: str) -> Codes:
    f, p = split_binade(amax)
    up = {
        "floor": False,
        "ceil": f > 1,
        "even": f >= 2 - 2.0 ** -(element.fraction_bits + 1),
        "rceil": f > element.max_value / 2**element.emax,
    }[rule]
    exponent = np.clip(p - element.emax + up, -E8M0.bias, E8M0.bias)
    return np.where(amax == 0, 0, exponent + E8M0.bias).astype(np.uint8)


def _scale_nvfp4(x: Floats, amax: Floats, g: np.float32) -> tuple[Codes, Numbers]:
    """The scales are not powers of two, so the order of these f32 steps shows in the bits."""
    ideal = (amax / np.float32(E2M1.max_value)) / g
    scales = encode(np.clip(ideal.astype(np.float64), 2.0**E4M3.emin, E4M3.max_value), E4M3, "even")
    factor = (np.float32(1) / g) / decode(scales, E4M3).astype(np.float32)
    # Under a tiny g the factor is Inf, which would turn a zero into NaN.
    return scales, np.where(x == 0, x, x * factor[..., None]).astype(np.float64)


def dequantize(
    codes: Codes, scales: NDArray[np.int8], block_format: BlockFormat, tensor_scale: np.float32
) -> Floats:
    scale = np.multiply(tensor_scale, decode(scales, block_format.scale), dtype=np.float32)
    return np.multiply(decode(codes, block_format.element), scale[..., None], dtype=np.float32)


def amax_scale(x: Floats) -> np.float32:
    amax = np.abs(x[np.isfinite(x)]).max(initial=0)
    if amax == 0:
        return np.float32(1)
    return max(amax / np.float32(E4M3.max_value * E2M1.max_value), _LEAST_TENSOR_SCALE)
