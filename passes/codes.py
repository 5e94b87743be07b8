"""From narrow codes to numbers, and between packed and unpacked codes, as `det` ops."""

from xdsl.dialects.builtin import bf16, f16, f32, f64, i8, i16, i32, i64

from ..dialects.formats import (
    F16,
    F32,
    ElementFormat,
    ExponentFormat,
    FloatFormat,
    IntegerFormat,
    NumberFormat,
)
from .value import Value

F32_SIGN = 1 << 31
F32_INF = 0x7F800000
F32_QUIET = 1 << 22
_F16_INF = 0x7C00


def exponent_bits(exponent: int) -> int:
    """The bits of the f32 that is two to this power."""
    return (exponent + F32.bias) << F32.fraction_bits


def with_any_nan(numbers: Value) -> Value:
    """As f32. Unlike `extf`, it spends nothing on giving a bf16 the one NaN."""
    if numbers.element != bf16:
        return numbers.cast("extf", f32)
    return (numbers.bits_as(i16).resize(i32) << 16).bits_as(f32)


def pack_codes(codes: Value, bits: int) -> Value:
    """A vector of codes, one to a byte, as a stream of `bits`-bit fields."""
    if bits == 8:
        return codes
    pairs = codes.bits_as(i16)
    if bits == 4:
        return (pairs | (pairs >> 4)).resize(i8)
    quads = ((pairs & 0x3F) | ((pairs >> 2) & 0xFC0)).bits_as(i32)
    triples = ((quads & 0xFFF) | ((quads >> 4) & 0xFFF000)).bits_as(i8)
    return triples.shuffle(byte for byte in range(triples.lanes or 0) if byte % 4 != 3)


def unpack_codes(packed: Value, bits: int) -> Value:
    """The reverse of `pack_codes`. Codes of 16 or 32 bits come in lanes of that width."""
    if bits >= 8:
        return packed.bits_as({8: i8, 16: i16, 32: i32}[bits])
    if bits == 4:
        pairs = packed.resize(i16)
        return ((pairs | (pairs << 4)) & 0x0F0F).bits_as(i8)
    starts = range(0, packed.lanes or 0, 3)
    # Each 16-bit lane takes the two bytes that hold a pair of codes, the odd pairs 4 bits up.
    quads = packed.shuffle(start + byte for start in starts for byte in (0, 1, 1, 2)).bits_as(i32)
    pairs = ((quads & 0xFFF) | ((quads >> 4) & 0xFFF0000)).bits_as(i16)
    return ((pairs & 0x3F) | ((pairs << 2) & 0x3F00)).bits_as(i8)


def decode(codes: Value, number: NumberFormat) -> Value:
    """The f32 value of each byte."""
    if isinstance(number, IntegerFormat):
        return codes.cast("extsi", i32).cast("sitofp", f32) * 2.0**number.unit_exponent
    if isinstance(number, ExponentFormat):
        wide = codes.resize(i32)
        # One fraction bit turns the least code into 2^-127 and the greatest into NaN.
        at_either_end = ((wide + 1) & 0xFE).eq(0)
        bits = wide << F32.fraction_bits
        return at_either_end.select(bits | F32_QUIET, bits).bits_as(f32)
    # Every narrow float fits in an f16's fields, where only its exponent's bias differs.
    on_top = codes.resize(i16) << (F16.bits - number.bits)
    shift = F16.fraction_bits - number.fraction_bits
    bits = on_top.apply("shrsi", F16.exponent_bits - number.exponent_bits)
    magnitude = bits & (number.magnitude_mask << shift)
    bits = magnitude | (on_top & 0x8000)
    if number.specials != "none" and number.exponent_bits < F16.exponent_bits:
        bits = (magnitude > number.max_code << shift).select(bits | _F16_INF, bits)
    return bits.bits_as(f16).cast("extf", f32) * 2.0 ** (F16.bias - number.bias)


def read_cell(
    word: Value, lowest_bit: int, element: ElementFormat, wide: FloatFormat = F32
) -> Value:
    """An element as an f32 or an f64, short of the factor `missing_factor`.

    A float's fields are only moved into the wide type's, which takes three instructions.
    """
    on_top, target = word << (32 - element.bits - lowest_bit), f32 if wide is F32 else f64
    if isinstance(element, IntegerFormat):
        return on_top.apply("shrsi", 32 - element.bits).cast("sitofp", target)
    fraction_bits = 31 - wide.exponent_bits
    shift = fraction_bits - element.fraction_bits
    bits = on_top.apply("shrsi", wide.exponent_bits - element.exponent_bits)
    bits = bits & (F32_SIGN | element.magnitude_mask << shift)
    if element.specials == "ieee":
        infinity = (element.max_code + 1) << shift
        bits = (bits & infinity).eq(infinity).select(bits | F32_SIGN - (1 << fraction_bits), bits)
    return (bits if wide is F32 else bits.resize(i64) << 32).bits_as(target)


def missing_factor(element: ElementFormat, wide: FloatFormat = F32) -> float:
    is_integer = isinstance(element, IntegerFormat)
    return 2.0 ** (element.unit_exponent if is_integer else wide.bias - element.bias)
