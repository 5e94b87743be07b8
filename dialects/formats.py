"""The one table of number formats. It holds facts, no arithmetic, and does not import xDSL."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

SCALE_RULES = ("floor", "ceil", "even", "rceil")
ROUNDINGS = ("even", "away", "ties_zero", "zero", "stochastic")
ACCUMULATIONS = ("block", "ace")
ACE_PROFILES = ("spec", "sde")


@dataclass(frozen=True)
class FloatFormat:
    """Sign, exponent field and fraction field, with subnormals and two zeros."""

    name: str
    mlir_type: str
    dtype: str
    """The name that NumPy or ml_dtypes gives it."""
    exponent_bits: int
    fraction_bits: int
    specials: Literal["none", "nan", "ieee"]
    """What lies above the largest finite code: nothing, one NaN, or Inf and then NaNs."""

    @property
    def bits(self) -> int:
        return 1 + self.exponent_bits + self.fraction_bits

    @property
    def bias(self) -> int:
        return (1 << (self.exponent_bits - 1)) - 1

    @property
    def magnitude_mask(self) -> int:
        return (1 << (self.bits - 1)) - 1

    @property
    def max_code(self) -> int:
        reserved = {"none": 0, "nan": 1, "ieee": 1 << self.fraction_bits}
        return self.magnitude_mask - reserved[self.specials]

    @property
    def nan_code(self) -> int | None:
        """The positive quiet NaN."""
        if self.specials == "ieee":
            return self.max_code + 1 + (1 << (self.fraction_bits - 1))
        return self.magnitude_mask if self.specials == "nan" else None

    @property
    def emin(self) -> int:
        return 1 - self.bias

    @property
    def emax(self) -> int:
        return (self.max_code >> self.fraction_bits) - self.bias

    @property
    def unit_exponent(self) -> int:
        """Every finite value is a whole multiple of two to this power."""
        return self.emin - self.fraction_bits

    def units(self, code: int) -> int:
        """The magnitude of a finite, positive code, in units."""
        one = 1 << self.fraction_bits
        return code if code < one else (one + code % one) << (code // one - 1)

    @property
    def max_units(self) -> int:
        """The largest finite magnitude, in units."""
        return self.units(self.max_code)

    @property
    def max_value(self) -> float:
        return math.ldexp(self.max_units, self.unit_exponent)


@dataclass(frozen=True)
class IntegerFormat:
    """An integer, counted in units of two to the power `-fraction_bits`."""

    name: str
    mlir_type: str
    dtype: str
    bits: int
    signed: bool
    fraction_bits: int = 0

    @property
    def unit_exponent(self) -> int:
        return -self.fraction_bits

    @property
    def max_code(self) -> int:
        return (1 << (self.bits - self.signed)) - 1

    @property
    def max_units(self) -> int:
        """The largest magnitude, in units. Encoders never emit it for a signed format."""
        return self.max_code + self.signed

    @property
    def max_value(self) -> float:
        return math.ldexp(self.max_code, self.unit_exponent)

    @property
    def emax(self) -> int:
        return self.max_code.bit_length() - 1 + self.unit_exponent


@dataclass(frozen=True)
class ExponentFormat:
    """An unsigned power of two with one NaN, and no zero or Inf."""

    name: str
    mlir_type: str
    dtype: str
    bits: int
    bias: int
    nan_code: int


ElementFormat = FloatFormat | IntegerFormat
NumberFormat = ElementFormat | ExponentFormat

F64 = FloatFormat("f64", "f64", "float64", 11, 52, "ieee")
F32 = FloatFormat("f32", "f32", "float32", 8, 23, "ieee")
F16 = FloatFormat("f16", "f16", "float16", 5, 10, "ieee")
BF16 = FloatFormat("bf16", "bf16", "bfloat16", 8, 7, "ieee")
E4M3 = FloatFormat("e4m3", "f8E4M3FN", "float8_e4m3fn", 4, 3, "nan")
E5M2 = FloatFormat("e5m2", "f8E5M2", "float8_e5m2", 5, 2, "ieee")
E3M2 = FloatFormat("e3m2", "f6E3M2FN", "float6_e3m2fn", 3, 2, "none")
E2M3 = FloatFormat("e2m3", "f6E2M3FN", "float6_e2m3fn", 2, 3, "none")
E2M1 = FloatFormat("e2m1", "f4E2M1FN", "float4_e2m1fn", 2, 1, "none")
INT8 = IntegerFormat("int8", "i8", "int8", 8, signed=True, fraction_bits=6)
E8M0 = ExponentFormat("e8m0", "f8E8M0FNU", "float8_e8m0fnu", 8, bias=127, nan_code=255)
I8 = IntegerFormat("i8", "i8", "int8", 8, signed=True)
U8 = IntegerFormat("u8", "ui8", "uint8", 8, signed=False)
I2 = IntegerFormat("i2", "i2", "int2", 2, signed=True)
"""Canonical trits are the codes of −1, 0 and +1."""

NARROW_FORMATS: dict[str, NumberFormat] = {
    number.name: number for number in (E4M3, E5M2, E3M2, E2M3, E2M1, INT8, E8M0)
}
"""The elements and scales of the block formats. Outside a block each takes a byte."""


@dataclass(frozen=True)
class BlockFormat:
    """Blocks of elements that share one scale."""

    name: str
    element: ElementFormat
    scale: FloatFormat | ExponentFormat = E8M0
    block_size: int = 32
    has_tensor_scale: bool = False

    @property
    def block_bytes(self) -> int:
        return self.block_size * self.element.bits // 8

    def block_count(self, length: Any) -> Any:
        """Blocks along an axis of this length, an integer or an index value in the IR."""
        return (length + (self.block_size - 1)) // self.block_size

    def part_shapes(self, shape: Sequence[Any], axis: int) -> list[tuple[Any, ...]]:
        """The shapes of the packed codes, the scales and, where there is one, the tensor scale.

        A line is the run of elements along the block axis. Lines follow one another in
        row-major order of the other axes.
        """
        lines = math.prod(size for dim, size in enumerate(shape) if dim != axis)
        blocks = self.block_count(shape[axis])
        tensor_scale: list[tuple[Any, ...]] = [()] if self.has_tensor_scale else []
        return [(lines, blocks, self.block_bytes), (lines, blocks), *tensor_scale]


BLOCK_FORMATS: dict[str, BlockFormat] = {
    block.name: block
    for block in (
        BlockFormat("mxfp8_e4m3", E4M3),
        BlockFormat("mxfp8_e5m2", E5M2),
        BlockFormat("mxfp6_e3m2", E3M2),
        BlockFormat("mxfp6_e2m3", E2M3),
        BlockFormat("mxfp4", E2M1),
        BlockFormat("mxint8", INT8),
        BlockFormat("nvfp4", E2M1, scale=E4M3, block_size=16, has_tensor_scale=True),
    )
}

_ACE_FLOATS = {E4M3, E5M2, E3M2, E2M3, E2M1}


def without_specials(number: ElementFormat) -> ElementFormat:
    """The format as ACE's outer products read it, where Inf and NaN codes are larger numbers."""
    return replace(number, specials="none") if isinstance(number, FloatFormat) else number


def pairing_conflict(lhs: BlockFormat, rhs: BlockFormat, accumulate: str) -> str | None:
    """What a matmul would need of these formats and does not find, if anything."""
    if lhs.block_size != rhs.block_size:
        return f"blocks of {lhs.block_size} on both sides"
    elements = {lhs.element, rhs.element}
    has_instruction = lhs.scale is E8M0 and (elements <= _ACE_FLOATS or elements == {INT8})
    if accumulate == "ace" and not has_instruction:
        return "a pairing that ACE can express: two of MXFP8, MXFP6 and MXFP4, or MXINT8 twice"
    return None
