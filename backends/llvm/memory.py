"""Buffers: allocation, views, and the way to and from tensors."""

import math

from xdsl.dialects.builtin import DYNAMIC_INDEX

from ...dialects import det
from ...dialects.storage import shape_of
from .function import BORROWERS, FunctionEmitter, Rule, users_of
from .library import IRBuilder, IRValue, ir
from .support import ALIGNMENT, call, saturated_product
from .values import I1, I8, I64, NULL, POINTER, VOID, Buffer

_MAX_STACK_BUFFER = 32 << 10


def _sizes(f: FunctionEmitter, op: det.SizedOp) -> list[IRValue]:
    sizes = (op.size(dim) for dim in range(len(shape_of(op.result))))
    return [I64(size) if isinstance(size, int) else f[size] for size in sizes]


def _check_sizes(f: FunctionEmitter, op: det.SizedOp) -> None:
    for size in op.sizes:
        if not f.module.indexing.polynomial(size).is_size():
            message = "expected a size that is not negative, found {}"
            f.require(f.b.icmp_signed(">=", f[size], I64(0)), op, "shape", message, f[size])


def _zero(b: IRBuilder, data: IRValue, size: int) -> None:
    call(b, "llvm.memset.p0.i64", VOID, data, I8(0), I64(size), I1(0))


def _emit_alloc(f: FunctionEmitter, op: det.AllocOp) -> None:
    shape, element_bytes = shape_of(op.result), det.element_bytes(op.result.type)
    size, sizes = math.prod(shape) * element_bytes, _sizes(f, op)
    is_small = DYNAMIC_INDEX not in shape and size <= _MAX_STACK_BUFFER
    is_local = all(
        isinstance(user, (det.AccessOp, det.DimOp, *BORROWERS)) for user in users_of(op.result)
    )
    if is_small and is_local and f.module.take_stack(size):
        data = f.stack_slot(ir.ArrayType(I8, size))
        data.align = ALIGNMENT
        _zero(f.b, data, size)
        f.bind([op.result], Buffer(data, NULL, sizes).flat())
        return
    _check_sizes(f, op)
    support, total = f.module.support, saturated_product(f.b, [*sizes, I64(element_bytes)])
    owner = f.b.call(support.allocate, [total])
    message = "expected a buffer that fits in memory, found one of {} bytes or more"
    f.require(f.b.icmp_unsigned("!=", owner, NULL), op, "memory", message, total)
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
    buffer, sizes = Buffer.of(f.flat(op.buffer)), _sizes(f, op)
    if f.module.indexing.may_fault(op):
        _check_sizes(f, op)
        wanted, found = saturated_product(f.b, buffer.sizes), saturated_product(f.b, sizes)
        message = "expected a view of {} elements, found {}"
        f.require(f.b.icmp_unsigned("==", wanted, found), op, "shape", message, wanted, found)
    f.bind([op.result], buffer._replace(sizes=sizes).flat())


def _emit_dim(f: FunctionEmitter, op: det.DimOp) -> None:
    flat = f.flat(op.source)
    sizes = Buffer.of(flat).sizes if det.is_buffer_type(op.source.type) else flat
    f[op.result] = sizes[op.dim.data]


def _emit_open(f: FunctionEmitter, op: det.OpenOp) -> None:
    f.bind(op.parts, f.flat(op.value)[len(shape_of(op.value)) :])


def _emit_seal(f: FunctionEmitter, op: det.SealOp) -> None:
    f.bind([op.result], [*_sizes(f, op), *f.flat(*op.parts)])


RULES: dict[type, Rule] = {
    det.AllocOp: _emit_alloc,
    det.ViewOp: _emit_view,
    det.DimOp: _emit_dim,
    det.OpenOp: _emit_open,
    det.SealOp: _emit_seal,
}
