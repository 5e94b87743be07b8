"""Buffers: allocation, views, and the way to and from tensors."""

import math
from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import SSAValue

from ...dialects import det
from ...dialects.diagnostics import MAX_BUFFER_BYTES
from ...dialects.storage import shape_of
from ...passes.overwriting import OVERWRITTEN
from ..checks import BUFFER_FITS, SAME_ELEMENT_COUNT, SIZE_NOT_NEGATIVE, WINDOW_FITS
from .function import FunctionEmitter, Rule
from .support import ALIGNMENT, call, saturated_product
from .untyped import IRBuilder, IRValue, ir
from .values import I1, I8, I64, NULL, POINTER, VOID, Buffer


def sizes_of(f: FunctionEmitter, op: det.SizedOp) -> list[IRValue]:
    sizes = (op.size(dim) for dim in range(len(shape_of(op.result))))
    return [I64(size) if isinstance(size, int) else f[size] for size in sizes]


def check_sizes(f: FunctionEmitter, op: det.SizedOp) -> None:
    for size in op.sizes:
        f.require(f.b.icmp_signed(">=", f[size], I64(0)), op, SIZE_NOT_NEGATIVE, f[size])


def byte_count(b: IRBuilder, buffer: SSAValue, sizes: Sequence[IRValue]) -> IRValue:
    width, shape = det.element_bytes(buffer.type), shape_of(buffer)
    if DYNAMIC_INDEX not in shape and (total := math.prod(shape) * width) <= MAX_BUFFER_BYTES:
        return I64(total)
    return saturated_product(b, [*sizes, I64(width)])


def emit_stack_alloc(f: FunctionEmitter, op: det.AllocOp, size: int) -> None:
    data = f.stack_slot(ir.ArrayType(I8, size))
    data.align = ALIGNMENT
    if OVERWRITTEN not in op.attributes:
        call(f.b, "llvm.memset.p0.i64", VOID, data, I8(0), I64(size), I1(0))
    f.bind([op.result], Buffer(data, NULL, sizes_of(f, op)).flat())


def _emit_alloc(f: FunctionEmitter, op: det.AllocOp) -> None:
    if (size := f.module.stack.take(op)) is not None:
        emit_stack_alloc(f, op, size)
        return
    sizes = sizes_of(f, op)
    check_sizes(f, op)
    support, total = f.module.support, byte_count(f.b, op.result, sizes)
    owner = f.b.call(support.allocate, [total, I1(int(OVERWRITTEN not in op.attributes))])
    f.require(f.b.icmp_unsigned("!=", owner, NULL), op, BUFFER_FITS, total)
    f.own([op.result], Buffer(support.data_of(f.b, owner), owner, sizes).flat())


def emit_tensor_constant(f: FunctionEmitter, op: det.ConstantOp) -> None:
    shape = shape_of(op.result)
    size = math.prod(shape) * det.element_bytes(op.element)
    content = bytearray(op.data.data * (size // max(len(op.data.data), 1)))
    module = f.b.module
    data = ir.GlobalVariable(module, ir.ArrayType(I8, size), module.get_unique_name("t81.data"))
    data.initializer, data.global_constant, data.linkage = data.value_type(content), True, "private"
    sizes = [I64(each) for each in shape]
    f.bind([op.result], [*sizes, *Buffer(f.b.bitcast(data, POINTER), NULL, sizes).flat()])


def _emit_view(f: FunctionEmitter, op: det.ViewOp) -> None:
    buffer, sizes = Buffer.of(f.flat(op.buffer)), sizes_of(f, op)
    if f.module.indexing.may_fault(op):
        check_sizes(f, op)
        wanted, found = saturated_product(f.b, buffer.sizes), saturated_product(f.b, sizes)
        f.require(f.b.icmp_unsigned("==", wanted, found), op, SAME_ELEMENT_COUNT, wanted, found)
    f.bind([op.result], buffer._replace(sizes=sizes).flat())


def _emit_window(f: FunctionEmitter, op: det.WindowOp) -> None:
    b, buffer, offset, sizes = f.b, Buffer.of(f.flat(op.buffer)), f[op.offset], sizes_of(f, op)
    if f.module.indexing.may_fault(op):
        check_sizes(f, op)
        room, size = byte_count(b, op.buffer, buffer.sizes), byte_count(b, op.result, sizes)
        fits = b.and_(
            b.icmp_unsigned("<=", size, room), b.icmp_unsigned("<=", offset, b.sub(room, size))
        )
        f.require(fits, op, WINDOW_FITS, room, size, offset)
    data = b.gep(buffer.data, [offset], source_etype=I8)
    f.bind([op.result], Buffer(data, buffer.owner, sizes).flat())


def _emit_dim(f: FunctionEmitter, op: det.DimOp) -> None:
    flat = f.flat(op.source)
    sizes = Buffer.of(flat).sizes if det.is_buffer_type(op.source.type) else flat
    f[op.result] = sizes[op.dim.data]


def _emit_seal(f: FunctionEmitter, op: det.SealOp) -> None:
    f.bind([op.result], [*sizes_of(f, op), *f.flat(*op.parts)])


RULES: dict[type, Rule] = {
    det.AllocOp: _emit_alloc,
    det.ViewOp: _emit_view,
    det.WindowOp: _emit_window,
    det.DimOp: _emit_dim,
    det.OpenOp: FunctionEmitter.emit_open,
    det.SealOp: _emit_seal,
}
