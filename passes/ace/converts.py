"""ACE's converts, as branch-free code on the lanes' bits.

Magnitudes go through f32, which holds every source exactly. Signs and NaN payloads go around it,
since float arithmetic keeps neither.
"""

from xdsl.dialects.builtin import IntegerType, bf16, f16, f32, i16, i32

from ...dialects import det
from ...dialects.ace import InstructionOp
from ...dialects.ace_isa import Convert, RowConvert
from ...dialects.formats import BF16, E4M3, F16, F32, FloatFormat, without_specials
from ..codes import decode, exponent_bits, pack_codes, unpack_codes
from ..mx.rounding import magnitude_bits, round_magnitudes
from ..value import Value

_FLOAT_TYPES = {F32: f32, F16: f16, BF16: bf16}


def lower_convert(op: InstructionOp, *operands: Value) -> Value:
    instruction = op.INSTRUCTION
    assert isinstance(instruction, Convert)
    source, target = instruction.source, instruction.target
    named = dict(zip(instruction.operands, operands, strict=True))
    packed = named["src"] if "src" in named else named["src2"].joined(named["src1"])
    codes = unpack_codes(packed, source.bits)
    magnitudes = _magnitudes(codes, source)
    if target in _FLOAT_TYPES:
        rounded = _to_wide_format(magnitudes, target)
    elif op.options.get("profile") == "spec":
        rounded = _round_by_f32_bias(magnitudes, named["bias"], instruction)
    else:
        rounded = _to_narrow_format(magnitudes, named.get("bias"), instruction)
    result = _with_signs_and_nans(rounded, target, codes, source)
    return (pack_codes(result, target.bits) if target.bits < 8 else result).bitcast(op.result.type)


def convert_row(instruction: RowConvert, row: Value) -> Value:
    """What a row convert makes of a row's raw bits."""
    target = instruction.target
    if target is F32:
        return row.cast("sitofp", f32)
    rounded = _to_wide_format(_magnitudes(row, F32), target)
    halves = _with_signs_and_nans(rounded, target, row, F32).resize(i32)
    return halves << 16 if instruction.in_high_half else halves


def _magnitudes(codes: Value, source: FloatFormat) -> Value:
    """As f32 bits. No convert tells an f32 subnormal from zero."""
    if source is F32:
        magnitudes = magnitude_bits(codes)
        return (magnitudes < exponent_bits(F32.emin)).select(0, magnitudes)
    numbers = codes.bits_as(f16).cast("extf", f32) if source is F16 else decode(codes, source)
    return magnitude_bits(numbers)


def _to_wide_format(magnitudes: Value, target: FloatFormat) -> Value:
    numbers = magnitudes.bits_as(f32).cast("truncf", _FLOAT_TYPES[target])
    return numbers.bits_as(IntegerType(target.bits))


def _to_narrow_format(magnitudes: Value, bias: Value | None, instruction: Convert) -> Value:
    target, saturates = instruction.target, instruction.saturates
    if bias is not None:
        fraction_of_step = bias.resize(i16) << 8
        return round_magnitudes(magnitudes, target, "stochastic", fraction_of_step, saturates)
    if instruction.rounding == "odd":
        truncated = round_magnitudes(magnitudes, target, "zero", None, saturates)
        is_exact = decode(truncated, target).bits_as(i32).eq(magnitudes)
        odd = is_exact.select(truncated, truncated | 1)
        return odd.min(target.max_code) if saturates else odd
    return round_magnitudes(magnitudes, target, "even", None, saturates)


def _round_by_f32_bias(magnitudes: Value, bias: Value, instruction: Convert) -> Value:
    """The specification's pseudocode, with both of its quirks for E4M3."""
    target = instruction.target
    biased = magnitudes + (bias & ((1 << (F32.fraction_bits - target.fraction_bits)) - 1))
    codes = round_magnitudes(biased, target, "zero", None, instruction.saturates)
    if target is not E4M3:
        return codes
    nan_as_number = det.number_to_bits(without_specials(E4M3).max_value, f32)
    lands_on_nan = (biased > nan_as_number - 1) & (biased < exponent_bits(E4M3.emax + 1))
    codes = lands_on_nan.select(E4M3.magnitude_mask, codes)
    return (biased < exponent_bits(E4M3.emin)).select(0, codes)


def _with_signs_and_nans(
    rounded: Value, target: FloatFormat, codes: Value, source: FloatFormat
) -> Value:
    """Copies each source's sign. A NaN is made quiet, and keeps what fits of its fraction."""

    def moved(field: Value, places: int) -> Value:
        if places < 0:
            return (field >> -places).resize(rounded.element)
        return field.resize(rounded.element) << places

    if source.nan_code is not None and target.nan_code is not None:
        last_number = source.max_code + (source.specials == "ieee")
        fraction = codes & ((1 << source.fraction_bits) - 1)
        nans = moved(fraction, target.fraction_bits - source.fraction_bits) | target.nan_code
        rounded = ((codes & source.magnitude_mask) > last_number).select(nans, rounded)
    return rounded | moved(codes & (1 << (source.bits - 1)), target.bits - source.bits)
