"""From `toy` to `mx` and `ace`."""

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp, TensorType, bf16
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.utils.hints import isa

from t81.dialects import ace, mx

from .dialect import DenseOp


def _narrowed(matrix: SSAValue) -> arith.TruncFOp:
    assert isa(matrix.type, TensorType)
    return arith.TruncFOp(matrix, TensorType(bf16, matrix.type.get_shape()))


def _in_bf16(op: DenseOp) -> list[Operation]:
    left, right = _narrowed(op.input), _narrowed(op.weight)
    return [left, right, ace.MatmulOp(left.result, right.result)]


def _in_blocks(op: DenseOp) -> list[Operation]:
    left = mx.QuantizeOp(op.input, op.precision.data, axis=1)
    right = mx.QuantizeOp(op.weight, op.precision.data, axis=0)
    return [left, right, mx.MatmulOp(left.result, right.result)]


class LowerDense(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: DenseOp, rewriter: PatternRewriter) -> None:
        lowered = _in_bf16(op) if op.precision.data == "bf16" else _in_blocks(op)
        for each in lowered:
            # A fault then names the line of the toy program.
            each.location = op.location
        rewriter.replace(op, lowered)


class LowerToy(ModulePass):
    name = "lower-toy"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PatternRewriteWalker(LowerDense()).rewrite_module(op)
