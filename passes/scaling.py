"""The lowering of `arith.scaling_extf` and `arith.scaling_truncf`, for one element or vector."""

from xdsl.dialects.builtin import bf16, f16, f32, i8, i16, i32
from xdsl.ir import Attribute

from ..dialects.formats import BF16, E8M0, F16, F32, FloatFormat
from ..dialects.upstream.arith import ScalingOp
from .codes import F32_INF, decode
from .value import Value

_TYPES: dict[FloatFormat, Attribute] = {F32: f32, BF16: bf16, F16: f16}


def lower_scaling(op: ScalingOp, numbers: Value, scale: Value) -> Value:
    wide, narrow = op.formats()
    if scale.element != i8:
        scale = (scale.cast("extf", f32).bits_as(i32) >> F32.fraction_bits).resize(i8)
    factor = decode(scale, E8M0).cast("truncf", _TYPES[wide]).cast("extf", f32)
    if op.WIDENS:
        exact = numbers.cast("extf", f32) if narrow in _TYPES else decode(numbers, narrow)
        return (exact * factor).cast("truncf", _TYPES[wide])
    quotient = (numbers.cast("extf", f32) / factor).cast("truncf", _TYPES[wide]).cast("extf", f32)
    codes = _round(quotient.bits_as(i32), narrow, op.rounding_mode)
    return codes.resize(i16).bits_as(_TYPES[narrow]) if narrow in _TYPES else codes.resize(i8)


def _round(bits: Value, number: FloatFormat, mode: str) -> Value:
    """The code of an f32, by IEEE's rules for overflow."""
    b, magnitude, is_negative = bits.builder, bits & F32.magnitude_mask, bits < 0
    field = (magnitude >> F32.fraction_bits).max(1)
    significand = magnitude - ((field - 1) << F32.fraction_bits)
    binade = field - (F32.bias + number.emin)
    # With 25 bits dropped, any significand is less than half a step.
    dropped = ((F32.fraction_bits - number.fraction_bits) - binade.min(0)).min(25) & 31
    step = b.arithmetic("shli", b.constant(1, bits.type), dropped)
    truncates = {"upward": is_negative, "downward": ~is_negative}.get(mode)
    if truncates is not None:
        increment = truncates.select(0, step - 1)
    elif mode == "to_nearest_even":
        increment = (step >> 1) - 1 + (significand.apply("shrui", dropped) & 1)
    else:
        increment = step >> 1 if mode == "to_nearest_away" else 0
    steps = (significand + increment).apply("shrui", dropped)
    code = (binade.max(0) << number.fraction_bits) + steps

    largest, beyond = number.max_code, number.max_code + (number.specials != "none")
    finite = code.min(largest if mode == "toward_zero" else beyond)
    finite = finite if truncates is None else truncates.select(code.min(largest), finite)
    code = (magnitude < F32_INF).select(finite, beyond)
    signed = code | ((bits >> 31) << (number.bits - 1))
    if number.nan_code is None:
        message = f"expected a number that {number.mlir_type} can hold, found NaN"
        b.require(magnitude <= F32_INF, "value", message)
        return signed
    is_nan = code > largest if number.specials == "nan" else magnitude > F32_INF
    return is_nan.select(number.nan_code, signed)
