"""Lowerings of the ops that only rearrange what a tensor holds."""

from collections.abc import Sequence

from xdsl.dialects.builtin import i32

from ...dialects import det, mx
from ..builder import Builder
from ..codes import pack_codes, unpack_codes
from ..tensors import alloc_parts
from ..value import Value
from .blocks import BlockWalk, Place
from .quantize import store_tensor_scale


def _scales_shape(shape: Sequence[Value], tensor: mx.MXTensorType) -> list[Value]:
    axis = tensor.axis
    return [*shape[:axis], tensor.format.block_count(shape[axis]), *shape[axis + 1 :]]


def lower_from_codes(b: Builder, op: mx.FromCodesOp) -> list[Value]:
    tensor, codes, scales = op.result.type, Value(b, op.codes), Value(b, op.scales)
    bits, shape = tensor.format.element.bits, b.shape(codes)
    walk = BlockWalk(b, tensor, shape)
    b.require_shape("scales", _scales_shape(shape, tensor), b.shape(scales))
    parts = alloc_parts(b, tensor, shape)
    if tensor.format.has_tensor_scale:
        store_tensor_scale(b, op, parts[2])
    packed, stored_scales = walk.stored(parts)
    dense_scales = walk.dense_scales(b.open(scales)[0])

    def pack_block(place: Place, block: Value) -> Sequence[Value]:
        if bits < 8:
            largest = block.reduce("maxui").resize(i32).cast("index_cast", det.index)
            message = f"expected codes below {1 << bits} for {tensor.format.name}, found {{}}"
            b.require(largest < 1 << bits, "value", message, largest)
        b.store(pack_codes(block, bits), packed, *place, 0)
        b.store(b.load(dense_scales, *walk.in_dense_scales(place)), stored_scales, *place)
        return ()

    walk.run(b.open(codes), [], pack_block)
    return [b.seal(parts, tensor, shape)]


def lower_to_codes(b: Builder, op: mx.ToCodesOp) -> list[Value]:
    tensor, source = mx.tensor_type(op.input), Value(b, op.input)
    block, shape = tensor.format, b.shape(source)
    walk = BlockWalk(b, tensor, shape)
    scales_shape = _scales_shape(shape, tensor)
    (codes,) = alloc_parts(b, op.codes.type, shape)
    (scales,) = alloc_parts(b, op.scales.type, scales_shape)
    packed, stored_scales = walk.stored(b.open(source))
    dense_scales = walk.dense_scales(scales)

    def unpack_block(place: Place) -> Sequence[Value]:
        b.store(b.load(stored_scales, *place), dense_scales, *walk.in_dense_scales(place))
        return [
            unpack_codes(b.load(packed, *place, 0, lanes=block.block_bytes), block.element.bits)
        ]

    walk.run([], [codes], unpack_block)
    return [b.seal([codes], op.codes.type, shape), b.seal([scales], op.scales.type, scales_shape)]


def lower_tensor_scale(b: Builder, op: mx.TensorScaleOp) -> list[Value]:
    return [b.load(b.open(Value(b, op.input))[2])]


def lower_transpose(b: Builder, op: mx.TransposeOp) -> list[Value]:
    source = Value(b, op.input)
    *batch, rows, columns = b.shape(source)
    return [b.seal(b.open(source), op.result.type, [*batch, columns, rows])]
