"""`arith.scaling_extf` and `arith.scaling_truncf`, on a scalar or on lanes."""

import numpy as np

from ..dialects.diagnostics import Fault
from ..dialects.formats import E8M0, F32, FloatFormat
from ..dialects.upstream.arith import ScalingOp
from ..dialects.values import DTYPES
from .codes import Numbers, decode, round_magnitude, split_binade
from .floats import Lanes, round_to, widen

_NEAREST = {"to_nearest_even": "even", "to_nearest_away": "away"}


def scaled(op: ScalingOp, numbers: Lanes, scale: Lanes) -> Lanes:
    if numbers.ndim == 0:
        return scaled(op, numbers.reshape(1), scale.reshape(1))[0]
    wide, narrow = op.formats()

    def rounded(x: Lanes) -> Lanes:
        return round_to(DTYPES[wide.name], x.astype(np.float32))

    if scale.itemsize > 1:
        scale = (widen(scale).view(np.uint32) >> F32.fraction_bits).astype(np.uint8)
    factor = widen(rounded(decode(scale, E8M0)))
    if op.WIDENS:
        return rounded(decode(numbers, narrow) * factor)
    quotient = widen(rounded(widen(numbers) / factor)).astype(np.float64)
    return _encode(quotient, narrow, op.rounding_mode)


def _encode(x: Numbers, number: FloatFormat, mode: str) -> Lanes:
    """Unlike `mx.cast`, it saturates only where the type or the direction leaves no choice."""
    is_negative, is_finite, is_nan = np.signbit(x), np.isfinite(x), np.isnan(x)
    magnitude = np.where(is_finite, abs(x), 0)
    code = round_magnitude(magnitude, number, _NEAREST.get(mode, "zero"), None)
    goes_outward = {"upward": ~is_negative, "downward": is_negative}.get(mode, np.False_)
    _, binade = split_binade(np.maximum(magnitude, 2.0**number.emin))
    code = code + (goes_outward & (np.ldexp(magnitude, number.fraction_bits - binade) % 1 > 0))

    overflows = ~is_finite | ((code > number.max_code) & (goes_outward | (mode in _NEAREST)))
    beyond = number.max_code + (number.specials != "none")
    code = np.where(overflows, beyond, np.minimum(code, number.max_code))
    code |= is_negative.astype(code.dtype) << (number.bits - 1)
    if number.nan_code is not None:
        code[overflows if number.specials == "nan" else is_nan] = number.nan_code
    elif is_nan.any():
        raise Fault("value", f"expected a number that {number.mlir_type} can hold, found NaN")
    held = DTYPES[number.name if number.bits > 8 else "i8"]
    return code.astype(f"u{held.itemsize}").view(held)
