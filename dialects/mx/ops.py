"""Ops on block-scaled tensors and their elements."""

from collections.abc import Sequence

from xdsl.dialects.builtin import IntegerType, StringAttr, TensorType, bf16, f16, f32, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import NoMemoryEffect
from xdsl.utils.hints import isa

from ..formats import (
    ACCUMULATIONS,
    ACE_PROFILES,
    E8M0,
    ROUNDINGS,
    SCALE_RULES,
    NumberFormat,
    pairing_conflict,
)
from ..storage import format_shape, may_equal, narrow_format, shape_of
from ..verification import (
    NoStrayOptions,
    expect,
    expect_one_of,
    expect_product_shapes,
    product_type,
)
from .types import MXTensorType

WIDE_FLOATS = (f32, bf16, f16)

_RANDOM_FORM = "(`seed` $seed^)? (`random_bits` `(` $random_bits^ `:` type($random_bits) `)`)?"


class MXOp(IRDLOperation):
    traits = traits_def(NoStrayOptions())


def _element(value: SSAValue) -> Attribute:
    return value.type.element_type if isa(value.type, TensorType) else value.type


def _expect_wide_floats(value: SSAValue) -> None:
    expect(_element(value) in WIDE_FLOATS, "elements of f32, bf16 or f16", value.type)


def _expect_shape(value: SSAValue, shape: Sequence[int]) -> None:
    expect(shape_of(value) == tuple(shape), f"the shape {format_shape(shape)}", value.type)


def _expect_bytes(value: SSAValue, number: NumberFormat) -> None:
    spellings = dict.fromkeys(("i8", "ui8", number.mlir_type))
    expect(str(_element(value)) in spellings, f"elements of {' or '.join(spellings)}", value.type)


def _expect_tensor_scale_allowed(tensor_scale: SSAValue | None, tensor: MXTensorType) -> None:
    allowed = tensor_scale is None or tensor.format.has_tensor_scale
    expect(allowed, f"no tensor scale for {tensor.format.name}", "one")


def _verify_rounding(op: CastOp | QuantizeOp) -> None:
    expect_one_of("a rounding", ROUNDINGS, op.rounding.data)
    sources = (op.seed is not None) + (op.random_bits is not None)
    if op.rounding.data == "stochastic":
        expect(sources == 1, "either a seed or random bits", "both" if sources else "neither")
    else:
        expect(not sources, 'rounding = "stochastic" with a seed or random bits', op.rounding)
    if (bits := op.random_bits) is not None:
        element = _element(bits)
        expect(isa(element, IntegerType) and element.bitwidth == 16, "16-bit integers", bits.type)
        fits = may_equal(shape_of(bits), shape_of(op.input))
        expect(fits, f"random bits of shape {format_shape(shape_of(op.input))}", bits.type)


@irdl_op_definition
class CastOp(MXOp):
    """Converts each element, with no scale, between f32, bf16 or f16 and an MX element type.

    `i8` stands for INT8, whose code n is worth n / 64. Narrowing rounds as `mx.quantize` does and
    saturates, Inf included. NaN becomes the positive NaN code, and is a `value` fault where the
    type has none. Widening is exact in f32, and then rounds to nearest even; it reads only a
    code's own bits, so the top bits of an FP4 or FP6 byte do not count.

    `f8E8M0FNU` takes the roundings `even` (ties go to the even code) and `zero`. Zeros and tiny
    values give code 0, large ones and +Inf 254, and negative ones NaN. A block's scale is never
    chosen by this cast.

    ```mlir
    %codes = mx.cast %x {rounding = "zero"} : tensor<?xf32> to tensor<?xf4E2M1FN>
    ```
    """

    name = "mx.cast"
    input = operand_def(TensorType)
    seed = opt_operand_def(i64)
    random_bits = opt_operand_def(TensorType)
    rounding = prop_def(StringAttr, default_value=StringAttr("even"))
    result = result_def(TensorType)
    irdl_options = (AttrSizedOperandSegments(), ParsePropInAttrDict())
    assembly_format = f"$input {_RANDOM_FORM} attr-dict `:` type($input) `to` type($result)"

    @property
    def narrows(self) -> bool:
        return _element(self.input) in WIDE_FLOATS

    @property
    def narrow_format(self) -> NumberFormat:
        narrow = self.result if self.narrows else self.input
        number = narrow_format(_element(narrow))
        expect(number is not None, "an MX element or scale type", narrow.type)
        assert number is not None
        return number

    def verify_(self) -> None:
        _expect_wide_floats(self.input if self.narrows else self.result)
        _expect_shape(self.result, shape_of(self.input))
        _verify_rounding(self)
        if self.narrow_format is E8M0:
            expect_one_of("a rounding to E8M0", ("even", "zero"), self.rounding.data)
        if not self.narrows:
            expect_one_of("a rounding when widening", ("even",), self.rounding.data)


@irdl_op_definition
class QuantizeOp(MXOp):
    """Chooses a scale for each block and rounds its elements (OCP MX 1.0, section 6.3).

    With amax = f × 2^p the block's largest magnitude and 1 ≤ f < 2, the scale is
    2^(p − emax + up), clamped to 2^±127. `scale_rule` says when up is 1: never (`floor`), when
    f > 1 (`ceil`), when amax would round up to 2^(p+1) at the element's precision (`even`), or
    when amax would be clipped (`rceil`). A block of zeros gets code 0.

    Each element is divided by the scale exactly, rounded once, and saturates; signs of zeros are
    kept, and INT8 never gives −128. `rounding` is to nearest with ties to `even`, `away` from zero
    or `ties_zero`; toward `zero`; or `stochastic`, which rounds up when the remainder plus
    U / 2^16 reaches 1. U comes from `random_bits`, or else is 16-bit number i, lowest first, of
    the Philox4x32-10 stream that `seed` keys, with i the element's row-major index.

    A block with NaN or Inf gets the NaN scale and codes of 0.

    NVFP4 takes no scale rule. With g its tensor scale (1 unless given; a `value` fault unless
    positive and finite) and every step rounded to f32, the scale is
    S = E4M3(clamp((amax / 6) / g, 2^−6, 448)), and x is rounded from x × ((1 / g) / S), where a
    zero stays a zero.

    ```mlir
    %q = mx.quantize %x seed %seed {scale_rule = "rceil", rounding = "stochastic"}
        : tensor<?x?xf32> -> !mx.tensor<?x?xmxfp4, axis = 1>
    ```
    """

    name = "mx.quantize"
    input = operand_def(TensorType)
    seed = opt_operand_def(i64)
    random_bits = opt_operand_def(TensorType)
    tensor_scale = opt_operand_def(f32)
    scale_rule = prop_def(StringAttr, default_value=StringAttr("floor"))
    rounding = prop_def(StringAttr, default_value=StringAttr("even"))
    result = result_def(MXTensorType)
    irdl_options = (AttrSizedOperandSegments(), ParsePropInAttrDict())
    assembly_format = (
        f"$input {_RANDOM_FORM} (`tensor_scale` $tensor_scale^)? "
        "attr-dict `:` type($input) `->` qualified(type($result))"
    )

    def __init__(
        self,
        input: SSAValue,
        format: str,
        axis: int,
        *,
        scale_rule: str = "floor",
        rounding: str = "even",
        seed: SSAValue | None = None,
        random_bits: SSAValue | None = None,
        tensor_scale: SSAValue | None = None,
    ) -> None:
        shape = shape_of(input)
        super().__init__(
            operands=[input, seed, random_bits, tensor_scale],
            result_types=[MXTensorType(shape, format, axis + len(shape) if axis < 0 else axis)],
            properties={"scale_rule": StringAttr(scale_rule), "rounding": StringAttr(rounding)},
        )

    def verify_(self) -> None:
        tensor = self.result.type
        _expect_wide_floats(self.input)
        _expect_shape(self.result, shape_of(self.input))
        _verify_rounding(self)
        _expect_tensor_scale_allowed(self.tensor_scale, tensor)
        expect_one_of("a scale rule", SCALE_RULES, self.scale_rule.data)
        has_rules = tensor.format.scale is E8M0 or self.scale_rule.data == "floor"
        expect(has_rules, f"no scale rule for {tensor.format.name}", self.scale_rule)


@irdl_op_definition
class DequantizeOp(MXOp):
    """Multiplies each element by its block's scale, in f32, and rounds to the result's type.

    The product is exact unless it overflows to Inf. A NaN scale makes the whole block NaN.
    For NVFP4 the scale is the tensor scale times the block's, rounded to f32.

    ```mlir
    %y = mx.dequantize %q : !mx.tensor<?x?xmxfp4, axis = 1> -> tensor<?x?xf32>
    ```
    """

    name = "mx.dequantize"
    input = operand_def(MXTensorType)
    result = result_def(TensorType)
    traits = traits_def(NoMemoryEffect())
    assembly_format = "$input attr-dict `:` qualified(type($input)) `->` type($result)"

    def __init__(self, input: SSAValue, element: Attribute = f32) -> None:
        super().__init__(operands=[input], result_types=[TensorType(element, shape_of(input))])

    def verify_(self) -> None:
        _expect_wide_floats(self.result)
        _expect_shape(self.result, shape_of(self.input))


@irdl_op_definition
class FromCodesOp(MXOp):
    """Builds a tensor from one code per element and one scale byte per block.

    Scales of another shape are a `shape` fault. A code that does not fit the element's bits is a
    `value` fault, and so is a tensor scale that is not positive and finite.

    ```mlir
    %q = mx.from_codes %codes, %scales
        : tensor<4x64xui8>, tensor<4x2xui8> -> !mx.tensor<4x64xmxfp4, axis = 1>
    ```
    """

    name = "mx.from_codes"
    codes = operand_def(TensorType)
    scales = operand_def(TensorType)
    tensor_scale = opt_operand_def(f32)
    result = result_def(MXTensorType)
    assembly_format = (
        "$codes `,` $scales (`tensor_scale` $tensor_scale^)? "
        "attr-dict `:` type($codes) `,` type($scales) `->` qualified(type($result))"
    )

    def verify_(self) -> None:
        tensor = self.result.type
        _expect_bytes(self.codes, tensor.format.element)
        _expect_bytes(self.scales, tensor.format.scale)
        _expect_shape(self.result, shape_of(self.codes))
        wanted = tensor.scales_shape()
        fits = may_equal(shape_of(self.scales), wanted)
        expect(fits, f"scales of shape {format_shape(wanted)}", self.scales.type)
        _expect_tensor_scale_allowed(self.tensor_scale, tensor)


@irdl_op_definition
class ToCodesOp(MXOp):
    """Splits a tensor into one code per element, in the low bits of a byte, and its scale bytes.

    ```mlir
    %codes, %scales = mx.to_codes %q
        : !mx.tensor<4x64xmxfp4, axis = 1> -> tensor<4x64xui8>, tensor<4x2xui8>
    ```
    """

    name = "mx.to_codes"
    input = operand_def(MXTensorType)
    codes = result_def(TensorType)
    scales = result_def(TensorType)
    traits = traits_def(NoMemoryEffect())
    assembly_format = (
        "$input attr-dict `:` qualified(type($input)) `->` type($codes) `,` type($scales)"
    )

    def verify_(self) -> None:
        tensor = tensor_type(self.input)
        _expect_bytes(self.codes, tensor.format.element)
        _expect_bytes(self.scales, tensor.format.scale)
        _expect_shape(self.codes, tensor.get_shape())
        _expect_shape(self.scales, tensor.scales_shape())


@irdl_op_definition
class TensorScaleOp(MXOp):
    """The scale of a whole NVFP4 tensor.

    ```mlir
    %g = mx.tensor_scale %q : !mx.tensor<?x?xnvfp4, axis = 1>
    ```
    """

    name = "mx.tensor_scale"
    input = operand_def(MXTensorType)
    result = result_def(f32)
    traits = traits_def(NoMemoryEffect())
    assembly_format = "$input attr-dict `:` qualified(type($input))"

    def verify_(self) -> None:
        has_one = tensor_type(self.input).format.has_tensor_scale
        expect(has_one, "a format with a tensor scale", self.input.type)


@irdl_op_definition
class AmaxScaleOp(MXOp):
    """The NVFP4 tensor scale that fits the data: the largest finite magnitude over 2688, in f32.

    It is 1 if that magnitude is zero, and never below 2^−121, under which the reciprocals in
    `mx.quantize` would overflow. A scale taken from the data ties each row to its batch.

    ```mlir
    %g = mx.amax_scale %x : tensor<?x?xf32>
    ```
    """

    name = "mx.amax_scale"
    input = operand_def(TensorType)
    result = result_def(f32)
    traits = traits_def(NoMemoryEffect())
    assembly_format = "$input attr-dict `:` qualified(type($input))"

    def verify_(self) -> None:
        _expect_wide_floats(self.input)


@irdl_op_definition
class TransposeOp(MXOp):
    """Swaps the last two axes, of which one is the block axis. It moves no data.

    This turns a weight stored as [N, K] into the right side of `mx.matmul`.

    ```mlir
    %b = mx.transpose %w : !mx.tensor<8x64xmxfp4, axis = 1> -> !mx.tensor<64x8xmxfp4, axis = 0>
    ```
    """

    name = "mx.transpose"
    input = operand_def(MXTensorType)
    result = result_def(MXTensorType)
    traits = traits_def(NoMemoryEffect())
    assembly_format = "$input attr-dict `:` qualified(type($input)) `->` qualified(type($result))"

    def __init__(self, input: SSAValue) -> None:
        super().__init__(operands=[input], result_types=[_swapped(tensor_type(input))])

    def verify_(self) -> None:
        swapped = _swapped(tensor_type(self.input))
        expect(self.result.type == swapped, swapped, self.result.type)


def _swapped(source: MXTensorType) -> MXTensorType:
    rank = source.get_num_dims()
    expect(0 <= rank - 2 <= source.axis, "blocks along one of the last two axes", source)
    *batch, rows, columns = source.get_shape()
    return MXTensorType([*batch, columns, rows], source.format.name, 2 * rank - 3 - source.axis)


@irdl_op_definition
class MatmulOp(MXOp):
    """Multiplies [..., M, K] by [K, N] or [..., K, N], both blocked along K, giving f32.

    Any two formats of one block size may meet. Under the accumulation `block`, each output starts
    from +0. For each block along K, ascending, t is the exact dot product of the two blocks times
    both scales, rounded once to f32 (an exact zero is +0), and then acc = acc + t in f32. NaN and
    Inf elements follow IEEE, and a NaN scale gives NaN even against zeros. NVFP4's two tensor
    scales are multiplied together in f32, and the result by that.

    Under `ace`, the bits are those of a zero tile that takes one ACE outer product for each four
    elements of whole blocks, ascending, in the given `profile`. FP4 and FP6 are widened to E4M3.
    ACE cannot express NVFP4, or MXINT8 against a float format.

    Sizes that disagree are a `shape` fault.

    ```mlir
    %c = mx.matmul %a, %b {accumulate = "block"}
        : !mx.tensor<?x?xmxint8, axis = 1>, !mx.tensor<?x?xmxfp4, axis = 0> -> tensor<?x?xf32>
    ```
    """

    name = "mx.matmul"
    lhs = operand_def(MXTensorType)
    rhs = operand_def(MXTensorType)
    accumulate = prop_def(StringAttr, default_value=StringAttr("block"))
    profile = opt_prop_def(StringAttr)
    result = result_def(TensorType)
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = (
        "$lhs `,` $rhs attr-dict "
        "`:` qualified(type($lhs)) `,` qualified(type($rhs)) `->` type($result)"
    )

    def __init__(
        self, lhs: SSAValue, rhs: SSAValue, *, accumulate: str = "block", profile: str | None = None
    ) -> None:
        super().__init__(
            operands=[lhs, rhs],
            result_types=[product_type(lhs, rhs, f32)],
            properties={
                "accumulate": StringAttr(accumulate),
                "profile": None if profile is None else StringAttr(profile),
            },
        )

    def verify_(self) -> None:
        expect_one_of("an accumulation", ACCUMULATIONS, self.accumulate.data)
        lhs, rhs = tensor_type(self.lhs), tensor_type(self.rhs)
        expect_product_shapes(self.lhs, self.rhs, self.result, f32)
        for side, tensor, axis in (("left", lhs, -1), ("right", rhs, -2)):
            axis += tensor.get_num_dims()
            expect(tensor.axis == axis, f"a {side} side blocked along K, axis {axis}", tensor)
        conflict = pairing_conflict(lhs.format, rhs.format, self.accumulate.data)
        expect(conflict is None, conflict, f"{lhs.format.name} and {rhs.format.name}")
        if self.profile is not None:
            expect(self.accumulate.data == "ace", "a profile only with 'ace'", self.accumulate)
            expect_one_of("a profile", ACE_PROFILES, self.profile.data)


def tensor_type(value: SSAValue) -> MXTensorType:
    """The type of a value that is known to be a block-scaled tensor."""
    assert isinstance(value.type, MXTensorType)
    return value.type
