"""The lowering of `mx.matmul` to the contraction."""

from ...dialects import mx
from ...dialects.diagnostics import ProgramError
from ...dialects.locations import position_of
from ..builder import Builder
from ..products import contract, product_shape, seal_result, update, with_indefinite_nan
from ..value import Value

_ACE_STEP = ("flush", 4)


def lower_matmul(b: Builder, op: mx.MatmulOp) -> list[Value]:
    if op.profile is not None and op.profile.data != "spec":
        message = f"expected convert-mx-to-ace to have run, found the profile {op.profile}"
        raise ProgramError(message, position_of(op))
    lhs, rhs = Value(b, op.lhs), Value(b, op.rhs)
    lhs_format, rhs_format = mx.tensor_type(op.lhs).format, mx.tensor_type(op.rhs).format
    shape = product_shape(b, lhs, rhs)
    lhs_parts, rhs_parts = b.open(lhs), b.open(rhs)
    operands: list[Value] = []
    for parts, (batches, lines, depth), block in (
        (lhs_parts, shape.lhs, lhs_format),
        (rhs_parts, (shape.rhs[0], shape.rhs[2], shape.rhs[1]), rhs_format),
    ):
        grid = [batches, lines, block.block_count(depth)]
        operands += [b.view(parts[0], [*grid, block.block_bytes]), b.view(parts[1], grid)]

    is_ace = op.accumulate.data == "ace"
    step = _ACE_STEP if is_ace else ("round", lhs_format.block_size)
    sums = contract(b, step, (lhs_format.name, rhs_format.name), operands, shape)
    if is_ace:
        update(b, sums, with_indefinite_nan)
    elif lhs_format.has_tensor_scale:
        scale = b.load(lhs_parts[2]) * b.load(rhs_parts[2])
        update(b, sums, lambda total: total * scale)
    return [seal_result(b, sums, op.result.type, shape)]
