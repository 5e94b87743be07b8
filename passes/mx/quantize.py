"""Lowerings of the ops that convert between floats and narrow codes."""

from collections.abc import Sequence

from xdsl.dialects.builtin import f32, i8, i32

from ...dialects import det, mx
from ...dialects.formats import BLOCK_FORMATS, E8M0, F32, BlockFormat, ExponentFormat, FloatFormat
from ..builder import Builder
from ..codes import F32_INF, F32_QUIET, decode, pack_codes, with_any_nan
from ..tensors import alloc_parts, map_elements, product
from ..value import Value
from .blocks import BlockWalk, Place
from .philox import random_bits
from .rounding import (
    apply_signs,
    choose_scale,
    magnitude_bits,
    round_magnitudes,
    round_to_exponent,
)

_LEAST_AMAX_SCALE = 2.0**-121
_AMAX_STRETCH = 4096


def _random_tensors(b: Builder, op: mx.CastOp | mx.QuantizeOp) -> list[Value]:
    """The tensor of random bits, if the op rounds stochastically."""
    shape = b.shape(Value(b, op.input))
    if op.seed is not None:
        return [random_bits(b, Value(b, op.seed), shape)]
    if op.random_bits is not None:
        b.require_shape("random bits", shape, b.shape(Value(b, op.random_bits)))
        return [Value(b, op.random_bits)]
    return []


def lower_cast(b: Builder, op: mx.CastOp) -> list[Value]:
    number, rounding = op.narrow_format, op.rounding.data

    def widen(code: Value) -> Value:
        # Multiplying by one makes it arithmetic, which gives the one NaN.
        return (decode(code, number) * 1.0).cast("truncf", det.element_of(op.result.type))

    def narrow(wide: Value, random: Value | None = None) -> Value:
        value = wide.cast("extf", f32)
        if isinstance(number, ExponentFormat):
            return round_to_exponent(value, rounding)
        magnitude = magnitude_bits(value)
        code = apply_signs(round_magnitudes(magnitude, number, rounding, random), value, number)
        if isinstance(number, FloatFormat) and number.nan_code is not None:
            return (magnitude > F32_INF).select(number.nan_code, code)
        message = f"expected a number that {number.name} can hold, found NaN"
        b.require(magnitude <= F32_INF, "value", message)
        return code

    operands = [Value(b, op.input), *_random_tensors(b, op)]
    return [map_elements(b, operands, op.result.type, narrow if op.narrows else widen)]


def store_tensor_scale(b: Builder, op: mx.QuantizeOp | mx.FromCodesOp, part: Value) -> Value:
    scale = b.constant(1.0, f32)
    if op.tensor_scale is not None:
        scale = Value(b, op.tensor_scale)
        is_usable = (scale > 0.0) & (scale.bits_as(i32) < F32_INF)
        b.require(is_usable, "value", "expected a positive, finite tensor scale")
    b.store(scale, part)
    return scale


def _scale_block(
    magnitudes: Value, amax: Value, block: BlockFormat, rule: str, tensor_scale: Value | None
) -> tuple[Value, Value]:
    """A finite block's scale code, and its magnitudes divided by that scale."""
    if isinstance(block.scale, ExponentFormat):
        code = choose_scale(amax, block.element, rule)
        # Only INT8 reaches the greatest scale, whose reciprocal is subnormal.
        bits = (2 * E8M0.bias - code) << F32.fraction_bits
        reciprocal = (bits if block.element.emax else bits.max(F32_QUIET)).bits_as(f32)
        return code.resize(i8), (magnitudes.bits_as(f32) * reciprocal).bits_as(i32)
    assert tensor_scale is not None
    wanted = (amax.bits_as(f32) / block.element.max_value) / tensor_scale
    least = det.number_to_bits(2.0**block.scale.emin, f32)
    code = round_magnitudes(wanted.bits_as(i32).max(least), block.scale, "even", None)
    reciprocal = (1.0 / tensor_scale) / decode(code, block.scale)
    return code, magnitudes.eq(0).select(0, (magnitudes.bits_as(f32) * reciprocal).bits_as(i32))


def lower_quantize(b: Builder, op: mx.QuantizeOp) -> list[Value]:
    tensor, shape = op.result.type, b.shape(Value(b, op.input))
    block, element = tensor.format, tensor.format.element
    sources = [b.open(each)[0] for each in (Value(b, op.input), *_random_tensors(b, op))]
    parts = alloc_parts(b, tensor, shape)
    tensor_scale = store_tensor_scale(b, op, parts[2]) if block.has_tensor_scale else None
    walk = BlockWalk(b, tensor, shape)
    packed, scales = walk.stored(parts)

    def quantize_block(place: Place, wide: Value, random: Value | None = None) -> Sequence[Value]:
        values = with_any_nan(wide)
        magnitudes = magnitude_bits(values)
        amax = magnitudes.reduce("maxsi")
        scale, scaled = _scale_block(magnitudes, amax, block, op.scale_rule.data, tensor_scale)
        codes = round_magnitudes(scaled, element, op.rounding.data, random)
        is_finite = amax < F32_INF
        codes = is_finite.select(apply_signs(codes, values, element), 0)
        b.store(pack_codes(codes, element.bits), packed, *place, 0)
        b.store(is_finite.select(scale, block.scale.nan_code or 0), scales, *place)
        return ()

    walk.run(sources, [], quantize_block)
    return [b.seal(parts, tensor, shape)]


def lower_dequantize(b: Builder, op: mx.DequantizeOp) -> list[Value]:
    tensor, source = mx.tensor_type(op.input), Value(b, op.input)
    block, shape, parts = tensor.format, b.shape(source), b.open(source)
    tensor_scale = b.load(parts[2]) if block.has_tensor_scale else None
    (result,) = alloc_parts(b, op.result.type, shape)
    walk = BlockWalk(b, tensor, shape)
    packed, scales = walk.stored(parts)

    def dequantize(place: Place, codes: Value) -> Value:
        scale = decode(b.load(scales, *place), block.scale)
        if tensor_scale is not None:
            scale = tensor_scale * scale
        return (decode(codes, block.element) * scale).cast("truncf", result.element)

    walk.unpack(packed, result, dequantize)
    return [b.seal([result], op.result.type, shape)]


def _amax(numbers: Value, first: Value, count: Value) -> Value:
    """The bits of the largest finite magnitude."""
    b, lanes = numbers.builder, 32

    def take_in(chunk: Value, largest: Value) -> list[Value]:
        values = with_any_nan(b.load(numbers, first + chunk * lanes, lanes=lanes, clip=True))
        magnitudes = magnitude_bits(values)
        return [largest.max((magnitudes < F32_INF).select(magnitudes, 0))]

    zeros = b.constant(0, det.with_lanes(i32, lanes))
    return b.fold(count.ceil_div(lanes), [zeros], take_in)[0].reduce("maxsi")


def lower_amax_scale(b: Builder, op: mx.AmaxScaleOp) -> list[Value]:
    source = Value(b, op.input)
    count = product(b, b.shape(source))
    flat = b.view(b.open(source)[0], [count])
    stretches = count.ceil_div(_AMAX_STRETCH)
    partial = b.alloc(f32, [stretches])
    with b.parallel(stretches) as (stretch,):
        first = stretch * _AMAX_STRETCH
        b.store(
            _amax(flat, first, (count - first).min(_AMAX_STRETCH)).bits_as(f32), partial, stretch
        )
    amax = _amax(partial, b.index(0), stretches)
    nvfp4 = BLOCK_FORMATS["nvfp4"]
    assert isinstance(nvfp4.scale, FloatFormat)
    scale = amax.bits_as(f32) / (nvfp4.scale.max_value * nvfp4.element.max_value)
    return [amax.eq(0).select(1.0, scale.max(_LEAST_AMAX_SCALE))]
