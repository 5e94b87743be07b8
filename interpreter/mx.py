"""The `mx` ops. Each checks shapes first, then its tensor scale, then its elements."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.interpreter import Interpreter, InterpreterFunctions, PythonValues, impl, register_impls
from xdsl.ir import Operation, SSAValue

from ..dialects import mx
from ..dialects.diagnostics import Fault
from ..dialects.formats import BlockFormat, ExponentFormat, FloatFormat
from ..dialects.values import Stored
from .ace.products import chain
from .buffers import as_tensor, expect_shape
from .codes import Codes, Numbers, decode, encode, encode_exponent, pack, unpack
from .contraction import Side, block_side, contract, product_sizes
from .floats import round_to, widen, with_one_nan
from .lanewise import dtype_of
from .layout import from_blocks, from_lines, to_blocks, to_lines
from .philox import random_stream
from .quantization import amax_scale, dequantize, quantize


@register_impls
class MXFunctions(InterpreterFunctions):
    @impl(mx.CastOp)
    def run_cast(self, _: Interpreter, op: mx.CastOp, args: PythonValues) -> PythonValues:
        shape, (elements,) = args[0]
        if op.narrows:
            x = widen(elements.reshape(-1)).astype(np.float64)
            result = _narrow(op, x, _random_bits(op, args)).view(np.int8)
        else:
            exact = decode(elements.reshape(-1), op.narrow_format).astype(np.float32)
            result = round_to(dtype_of(op.result.type), exact)
        return (as_tensor(result.reshape(shape)),)

    @impl(mx.QuantizeOp)
    def run_quantize(self, _: Interpreter, op: mx.QuantizeOp, args: PythonValues) -> PythonValues:
        tensor, (shape, (elements,)) = op.result.type, args[0]
        random = _random_bits(op, args)
        tensor_scale = _given_tensor_scale(op, args)
        codes, scales = quantize(
            to_blocks(widen(elements), tensor),
            tensor.format,
            op.scale_rule.data,
            op.rounding.data,
            None if random is None else to_blocks(random.reshape(shape), tensor),
            tensor_scale,
        )
        return (_block_tensor(shape, tensor.format, codes, scales, tensor_scale),)

    @impl(mx.DequantizeOp)
    def run_dequantize(
        self, _: Interpreter, op: mx.DequantizeOp, args: PythonValues
    ) -> PythonValues:
        tensor, (shape, (packed, scales, *_rest)) = mx.tensor_type(op.input), args[0]
        codes = unpack(packed, tensor.format.element.bits)
        blocks = dequantize(codes, scales, tensor.format, _tensor_scale_of(args[0]))
        x = from_blocks(blocks, shape, tensor.axis)
        return (as_tensor(round_to(dtype_of(op.result.type), x)),)

    @impl(mx.FromCodesOp)
    def run_from_codes(
        self, _: Interpreter, op: mx.FromCodesOp, args: PythonValues
    ) -> PythonValues:
        tensor = op.result.type
        codes, scales = (value.parts[0].view(np.uint8) for value in args[:2])
        scales_shape = list(codes.shape)
        scales_shape[tensor.axis] = tensor.format.block_count(codes.shape[tensor.axis])
        expect_shape("scales", scales_shape, scales.shape)
        tensor_scale = _given_tensor_scale(op, args)
        limit = 1 << tensor.format.element.bits
        if (too_wide := codes[codes >= limit]).size:
            raise Fault("value", f"expected a code below {limit}, found {too_wide[0]}")
        blocks, lines = to_blocks(codes, tensor), to_lines(scales, tensor.axis)
        return (_block_tensor(codes.shape, tensor.format, blocks, lines, tensor_scale),)

    @impl(mx.ToCodesOp)
    def run_to_codes(self, _: Interpreter, op: mx.ToCodesOp, args: PythonValues) -> PythonValues:
        tensor, (shape, (packed, scales, *_rest)) = mx.tensor_type(op.input), args[0]
        codes = from_blocks(unpack(packed, tensor.format.element.bits), shape, tensor.axis)
        return as_tensor(codes.view(np.int8)), as_tensor(from_lines(scales, shape, tensor.axis))

    @impl(mx.TensorScaleOp)
    def run_tensor_scale(
        self, _: Interpreter, op: mx.TensorScaleOp, args: PythonValues
    ) -> PythonValues:
        return (_tensor_scale_of(args[0]),)

    @impl(mx.AmaxScaleOp)
    def run_amax_scale(
        self, _: Interpreter, op: mx.AmaxScaleOp, args: PythonValues
    ) -> PythonValues:
        return (amax_scale(widen(args[0].parts[0].reshape(-1))),)

    @impl(mx.TransposeOp)
    def run_transpose(self, _: Interpreter, op: mx.TransposeOp, args: PythonValues) -> PythonValues:
        (*batch, rows, columns), parts = args[0]
        return (Stored((*batch, columns, rows), parts),)

    @impl(mx.MatmulOp)
    def run_matmul(self, _: Interpreter, op: mx.MatmulOp, args: PythonValues) -> PythonValues:
        lhs, rhs = args
        shape, matrices, rows, columns = product_sizes(lhs.shape, rhs.shape)
        lhs_format, rhs_format = mx.tensor_type(op.lhs).format, mx.tensor_type(op.rhs).format
        a, b = _side(lhs, lhs_format, matrices, rows), _side(rhs, rhs_format, matrices, columns)
        if op.accumulate.data == "ace":
            product = chain(a, b, op.profile.data if op.profile else "spec")
        else:
            product = contract("round", lhs_format.block_size, a, b)
            product = with_one_nan(product * (_tensor_scale_of(lhs) * _tensor_scale_of(rhs)))
        return (as_tensor(product.reshape(shape)),)


def _optional(op: Operation, args: PythonValues, operand: SSAValue | None) -> Any:
    return None if operand is None else args[op.operands.index(operand)]


def _random_bits(op: mx.CastOp | mx.QuantizeOp, args: PythonValues) -> NDArray[np.uint16] | None:
    """One number for each element of the input, flat and in row-major order."""
    shape = args[0].shape
    if (seed := _optional(op, args, op.seed)) is not None:
        return random_stream(int(seed), math.prod(shape))
    if (given := _optional(op, args, op.random_bits)) is not None:
        expect_shape("random bits", shape, given.shape)
        return given.parts[0].reshape(-1).view(np.uint16)
    return None


def _narrow(op: mx.CastOp, x: Numbers, random: NDArray[np.uint16] | None) -> Codes:
    number, is_nan = op.narrow_format, np.isnan(x)
    if isinstance(number, ExponentFormat):
        return encode_exponent(x, number, op.rounding.data)
    codes = encode(np.where(is_nan, 0, x), number, op.rounding.data, random)
    if isinstance(number, FloatFormat) and number.nan_code is not None:
        codes[is_nan] = number.nan_code
    elif is_nan.any():
        raise Fault("value", f"expected a number that {number.mlir_type} can hold, found NaN")
    return codes


def _given_tensor_scale(op: mx.QuantizeOp | mx.FromCodesOp, args: PythonValues) -> np.float32:
    scale = _optional(op, args, op.tensor_scale)
    if scale is None:
        return np.float32(1)
    if not 0 < scale < np.inf:
        raise Fault("value", f"expected a positive and finite tensor scale, found {scale!s}")
    return scale


def _tensor_scale_of(value: Stored) -> np.float32:
    """A format without one acts as if it were 1."""
    return value.parts[2].flat[0] if len(value.parts) > 2 else np.float32(1)


def _block_tensor(
    shape: tuple[int, ...],
    block_format: BlockFormat,
    codes: Codes,
    scales: Codes,
    tensor_scale: np.float32,
) -> Stored:
    parts = [pack(codes, block_format.element.bits), scales.view(np.int8)]
    extra = [tensor_scale] if block_format.has_tensor_scale else []
    return Stored(shape, tuple(np.array(part, order="C") for part in (*parts, *extra)))


def _side(value: Stored, block_format: BlockFormat, matrices: int, lines: int) -> Side:
    codes, scales = (part.reshape(matrices, lines, *part.shape[1:]) for part in value.parts[:2])
    return block_side(block_format.element, codes, block_format.scale, scales)
