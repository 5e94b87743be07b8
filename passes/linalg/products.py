"""Any product of two tensors as one batch of matrix products."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, FloatAttr, TensorType, f32
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.dialects.linalg.ops import FillOp, TransposeOp
from xdsl.ir import Operation, SSAValue
from xdsl.utils.hints import isa

from ...dialects import mx
from ...dialects.mx.ops import WIDE_FLOATS
from ...dialects.storage import shape_of
from ...dialects.verification import expect
from ..builder import Builder
from ..tensors import product
from ..value import Value
from .indexed import Indexed, indexed_operands, loop_sizes, permuted, reshaped, tensor_of

_Loops = tuple[int | None, ...]


class Recipe(NamedTuple):
    formats: tuple[str, str]
    scale_rule: str
    rounding: str
    accumulate: str


def lower_product(b: Builder, op: Operation, recipe: Recipe) -> Value:
    lhs, rhs, outs = _operands(b, op)
    starts_at_zero = _is_zero(outs.value.ssa)
    sizes = loop_sizes(b, [lhs, rhs, outs._replace(value=_shape_source(b, outs.value))])
    for loop in {*lhs.loops} ^ {*rhs.loops}:
        expect(loop in outs.loops, f"both inputs to use the summed loop d{loop}", "one")
    batch = tuple(loop for loop in outs.loops if loop in lhs.loops and loop in rhs.loops)
    rows = tuple(loop for loop in lhs.loops if loop not in rhs.loops)
    columns = tuple(loop for loop in rhs.loops if loop not in lhs.loops)
    depth = tuple(loop for loop in lhs.loops if loop not in outs.loops)

    def blocked(side: Indexed, format: str, groups: Sequence[_Loops], axis: int) -> Value:
        """The side as [batch, groups], blocked on the group `axis`."""
        is_swapped = all(groups) and side.loops == (*batch, *groups[1], *groups[0])
        stored = [*((loop,) for loop in batch), *(groups[::-1] if is_swapped else groups)]
        dense = permuted(b, side, [loop for group in stored for loop in group], sizes)
        if any(len(group) != 1 for group in groups):
            shape = [product(b, [sizes[loop] for loop in group]) for group in stored]
            dense = reshaped(b, dense, tensor_of(dense.element, shape), shape)
        axis = len(batch) + (axis ^ is_swapped)
        quantize = mx.QuantizeOp(
            dense.ssa, format, axis, scale_rule=recipe.scale_rule, rounding=recipe.rounding
        )
        quantized = _add(b, quantize)
        return _add(b, mx.TransposeOp(quantized.ssa)) if is_swapped else quantized

    left = blocked(lhs, recipe.formats[0], (rows, depth), 1)
    right = blocked(rhs, recipe.formats[1], (depth, columns), 0)
    result = _add(b, mx.MatmulOp(left.ssa, right.ssa, accumulate=recipe.accumulate))

    order = (*batch, *rows, *columns)
    if (len(rows), len(columns)) != (1, 1):
        shape = [sizes[loop] for loop in order]
        result = reshaped(b, result, tensor_of(f32, shape), shape)
    result = permuted(b, Indexed(result, order), outs.loops, sizes)
    if result.type != (wide := TensorType(f32, shape_of(outs.value.ssa))):
        result = reshaped(b, result, wide, [sizes[loop] for loop in outs.loops])
    if not starts_at_zero:
        start = outs.value
        start = start if start.type == wide else _add(b, arith.ExtFOp(start.ssa, wide))
        result = _add(b, arith.AddfOp(start.ssa, result.ssa))
    if outs.value.type == wide:
        return result
    return _add(b, arith.TruncFOp.build(operands=[result.ssa], result_types=[outs.value.type]))


def _operands(b: Builder, op: Operation) -> list[Indexed]:
    assert isinstance(op, LinalgStructuredOperation)
    for value in op.operands:
        is_wide = isa(value.type, TensorType) and value.type.element_type in WIDE_FLOATS
        expect(is_wide, "tensors of f32, bf16 or f16", value.type)
    found = [*op.result_types]
    expect(found == [op.operands[-1].type], f"one result, of {op.operands[-1].type}", "another")
    operands = indexed_operands(b, op) or []
    are_plain = all(len({*each.loops} - {None}) == len(each.loops) for each in operands)
    maps = op.get_indexing_maps()
    expect(len(operands) == 3 and are_plain, "maps that only permute or leave out loops", maps)
    return [*(_untransposed(b, side) for side in operands[:2]), operands[2]]


def _untransposed(b: Builder, side: Indexed) -> Indexed:
    while isinstance(transpose := side.value.ssa.owner, TransposeOp):
        by_source_dim = sorted(zip(transpose.permutation.get_values(), side.loops, strict=True))
        side = Indexed(Value(b, transpose.inputs[0]), tuple(loop for _, loop in by_source_dim))
    return side


def _is_zero(value: SSAValue) -> bool:
    if isinstance(op := value.owner, FillOp):
        return _is_zero(op.inputs[0])
    if isinstance(op, arith.ConstantOp):
        if isa(op.value, DenseIntOrFPElementsAttr):
            return not any(op.value.data.data)
        return isa(op.value, FloatAttr) and op.value.value.data == 0
    return isinstance(op, tensor.EmptyOp)


def _shape_source(b: Builder, value: Value) -> Value:
    """Asking a fill for its sizes would keep it from being dropped."""
    fill = value.ssa.owner
    return Value(b, fill.outputs[0]) if isinstance(fill, FillOp) else value


def _add(b: Builder, op: Operation) -> Value:
    op.location = b.location
    return b.place(op)[0]
