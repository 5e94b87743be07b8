"""The lowering of `mx.matmul` to the contraction."""

from xdsl.dialects.builtin import IntAttr, StringAttr, f32

from ...dialects import det, mx
from ...dialects.storage import part_types
from ..builder import Builder
from ..tensors import product
from ..value import Value


def lower_matmul(b: Builder, op: mx.MatmulOp) -> list[Value]:
    lhs, rhs = Value(b, op.lhs), Value(b, op.rhs)
    lhs_format, rhs_format = mx.tensor_type(op.lhs).format, mx.tensor_type(op.rhs).format
    *batch, rows, depth = b.shape(lhs)
    rhs_shape = *rhs_batch, rhs_depth, columns = b.shape(rhs)
    b.require_shape("a right side", [*(batch if rhs_batch else []), depth, columns], rhs_shape)
    # A right side without a batch serves every matrix, so their rows count as one matrix.
    lhs_grid = [product(b, batch), rows] if rhs_batch else [b.index(1), product(b, [*batch, rows])]
    rhs_grid = [product(b, rhs_batch), columns]

    lhs_parts, rhs_parts = b.open(lhs), b.open(rhs)
    operands: list[Value] = []
    for parts, grid, block in (
        (lhs_parts, [*lhs_grid, lhs_format.block_count(depth)], lhs_format),
        (rhs_parts, [*rhs_grid, rhs_format.block_count(rhs_depth)], rhs_format),
    ):
        operands += [b.view(parts[0], [*grid, block.block_bytes]), b.view(parts[1], grid)]
    (sums,) = b.emit(
        det.ContractOp,
        operands,
        [b.buffer_type(f32, [*lhs_grid, columns])],
        step=StringAttr("round"),
        group=IntAttr(lhs_format.block_size),
        lhs_format=StringAttr(lhs_format.name),
        rhs_format=StringAttr(rhs_format.name),
    )

    shape = [*batch, rows, columns]
    if lhs_format.has_tensor_scale:
        scale, count = b.load(lhs_parts[2]) * b.load(rhs_parts[2]), product(b, shape)
        flat = b.view(sums, [count])
        with b.parallel(count) as (position,):
            b.store(b.load(flat, position) * scale, flat, position)
    result = b.view_as(sums, part_types(op.result.type)[0], shape)
    return [b.seal([result], op.result.type, shape)]
