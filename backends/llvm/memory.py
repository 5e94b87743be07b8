"""Buffers: allocation, views and checked access."""

import math
from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, i1

from ...dialects import det
from ...dialects.storage import shape_of
from ...passes.indexing import lanes_along
from .function import BORROWERS, FunctionEmitter, Rule, users_of
from .library import IRBuilder, IRType, IRValue, ir
from .support import ALIGNMENT, call, overloaded, saturated_product
from .values import I1, I8, I64, NULL, POINTER, VOID, Buffer, lane_type, shaped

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


class _Access:
    def __init__(self, f: FunctionEmitter, op: det.AccessOp) -> None:
        self.f, self.b, self.op = f, f.b, op
        self.buffer, self.indices = Buffer.of(f.flat(op.buffer)), f.flat(*op.indices)
        self.is_bool = det.element_of(op.value_type) == i1
        self.element = I8 if self.is_bool else lane_type(det.element_of(op.value_type))
        self.type: IRType = shaped(self.element, det.lanes_of(op.value_type))
        dims = range(len(self.indices))
        self.doubtful = [dim for dim in dims if not f.module.indexing.in_bounds(op, dim)]

    def _fits(self, dim: int) -> IRValue:
        b, index, size = self.b, self.indices[dim], self.buffer.sizes[dim]
        if (lanes := lanes_along(self.op, dim)) > 1:
            size = overloaded(b, "usub.sat", size, I64(lanes - 1))
        return b.icmp_unsigned("<", index, size)

    def all_fit(self, dims: Sequence[int]) -> IRValue:
        holds = I1(1)
        for dim in dims:
            holds = self.b.and_(holds, self._fits(dim))
        return holds

    def check(self) -> None:
        for dim in self.doubtful:
            index, size, lanes = (
                self.indices[dim],
                self.buffer.sizes[dim],
                lanes_along(self.op, dim),
            )
            if self.f.is_new_check((self.op.indices[dim], size.get_reference(), lanes)):
                found = overloaded(self.b, "umax", index, size) if lanes > 1 else index
                message = f"expected an index below {{}} in dimension {dim}, found {{}}"
                self.f.require(self._fits(dim), self.op, "bounds", message, size, found)

    def address(self) -> IRValue:
        b, offset = self.b, self.indices[0] if self.indices else I64(0)
        for index, size in zip(self.indices[1:], self.buffer.sizes[1:], strict=True):
            offset = b.add(b.mul(offset, size), index)
        return b.gep(self.buffer.data, [offset], source_etype=self.element)

    def copy_what_fits(self, slot: IRValue, *, outward: bool) -> None:
        """Between a whole value on the stack and the part of its place that is in the buffer."""
        b, last = self.b, len(self.indices) - 1
        index, size, lanes = self.indices[last], self.buffer.sizes[last], lanes_along(self.op, last)
        first, end = (
            overloaded(
                b,
                "smin",
                overloaded(b, "smax", overloaded(b, "ssub.sat", edge, index), I64(0)),
                I64(lanes),
            )
            for edge in (I64(0), size)
        )
        count = b.select(self.all_fit(range(last)), b.sub(end, first), I64(0))
        ends = [b.gep(base, [first], source_etype=self.element) for base in (slot, self.address())]
        size_in_bytes = b.mul(count, I64(det.element_bytes(self.op.value_type)))
        call(
            b,
            "llvm.memcpy.p0.p0.i64",
            VOID,
            *(ends[::-1] if outward else ends),
            size_in_bytes,
            I1(0),
        )


def _emit_load(f: FunctionEmitter, op: det.LoadOp) -> None:
    access, b = _Access(f, op), f.b
    if op.clip and access.doubtful:
        with b.if_else(access.all_fit(access.doubtful), likely=True) as (whole, partial):
            with whole:
                inside, inside_block = b.load(access.address(), typ=access.type, align=1), b.block
            with partial:
                slot = f.stack_slot(access.type)
                b.store(access.type(None), slot)
                access.copy_what_fits(slot, outward=False)
                clipped, clipped_block = b.load(slot, typ=access.type), b.block
        value = b.phi(access.type)
        value.add_incoming(inside, inside_block)
        value.add_incoming(clipped, clipped_block)
    else:
        access.check()
        value = b.load(access.address(), typ=access.type, align=1)
    f[op.result] = b.icmp_unsigned("!=", value, access.type(None)) if access.is_bool else value


def _emit_store(f: FunctionEmitter, op: det.StoreOp) -> None:
    access, b, value = _Access(f, op), f.b, f[op.value]
    value = b.zext(value, access.type) if access.is_bool else value
    if op.clip and access.doubtful:
        with b.if_else(access.all_fit(access.doubtful), likely=True) as (whole, partial):
            with whole:
                b.store(value, access.address(), align=1)
            with partial:
                slot = f.stack_slot(access.type)
                b.store(value, slot)
                access.copy_what_fits(slot, outward=True)
    else:
        access.check()
        b.store(value, access.address(), align=1)


RULES: dict[type, Rule] = {
    det.AllocOp: _emit_alloc,
    det.ViewOp: _emit_view,
    det.DimOp: _emit_dim,
    det.OpenOp: _emit_open,
    det.SealOp: _emit_seal,
    det.LoadOp: _emit_load,
    det.StoreOp: _emit_store,
}
