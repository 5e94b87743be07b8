"""Buffers and their elements. Each access is checked unless it is proved to be in bounds."""

import math
from collections.abc import Sequence
from functools import partial, reduce

from xdsl.dialects.builtin import DYNAMIC_INDEX, i1, i8
from xdsl.ir import Attribute

from ...dialects import det
from ...dialects.diagnostics import MAX_BUFFER_BYTES
from ...dialects.storage import part_types, shape_of
from ...passes.indexing import lanes_along
from ..checks import (
    BUFFER_FITS,
    SAME_ELEMENT_COUNT,
    SIZE_NOT_NEGATIVE,
    WINDOW_FITS,
    index_in_bounds,
)
from .function import Flat, FunctionEmitter, Rule, Typed, names_of
from .types import BYTES, in_memory, memref_type, shaped, type_of

_DESCRIPTOR = "!llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>"


def _product(f: FunctionEmitter, sizes: Flat) -> Typed:
    """It saturates."""
    factors = [size for size in sizes if size != f.index(1)] or [f.index(1)]
    return reduce(lambda left, right: f.call("product", left, right, gives="index")[0], factors)


def _byte_count(f: FunctionEmitter, buffer_type: Attribute, sizes: Flat) -> Typed:
    return _product(f, [*sizes, f.index(det.element_bytes(buffer_type))])


def _sizes(f: FunctionEmitter, op: det.SizedOp) -> Flat:
    sizes = (op.size(dim) for dim in range(len(shape_of(op.result))))
    return [f.index(size) if isinstance(size, int) else f[size] for size in sizes]


def _check_sizes(f: FunctionEmitter, op: det.SizedOp) -> None:
    for size in op.sizes:
        f.require(f.compare("sge", f[size], f.index(0)), op, SIZE_NOT_NEGATIVE)


def dynamic(buffer_type: Attribute, sizes: Flat) -> Flat:
    pairs = zip(shape_of(buffer_type), sizes, strict=True)
    return [size for declared, size in pairs if declared == DYNAMIC_INDEX]


def _typed(f: FunctionEmitter, room: Typed, offset: Typed, target: Attribute, sizes: Flat) -> Typed:
    text = f"memref.view {room}[{offset}][{names_of(dynamic(target, sizes))}]"
    return f.define(f"{text} : {room.type} to {type_of(target)}", type_of(target), "buffer")


def _emit_alloc(f: FunctionEmitter, op: det.AllocOp) -> None:
    sizes, target = _sizes(f, op), op.result.type
    if (size := f.module.stack.take(op)) is not None:
        slot_type = memref_type(i8, [size])
        slot = f.at_top(
            f"memref.alloca() {{alignment = 64}} : {slot_type}", slot_type, "slot", shared=False
        )
        f.call("clear", f.convert("memref.cast", slot, BYTES))
        f.bind([op.result], [_typed(f, slot, f.index(0), target, sizes), f.no_owner, *sizes])
        return
    _check_sizes(f, op)
    total = _byte_count(f, target, sizes)
    f.require(f.compare("ule", total, f.index(MAX_BUFFER_BYTES)), op, BUFFER_FITS)
    (owner,) = f.call("allocate", total, gives=BYTES)
    f.receive([op.result], [_typed(f, owner, f.index(0), target, sizes), owner, *f.flat(*op.sizes)])


def emit_tensor_constant(f: FunctionEmitter, op: det.ConstantOp) -> None:
    """It is held as bytes, since MLIR 21 turns a global whose floats are all −0 into +0."""
    shape, raw, (buffer_type,) = shape_of(op.result), op.data.data, part_types(op.result.type)
    length = math.prod(shape) * det.element_bytes(op.element)
    sizes, table_type = [f.index(size) for size in shape], memref_type(i8, [length])
    # One byte stands for all, as does one element in `raw`.
    raw = raw[:1] if len(set(raw)) <= 1 else raw * (length // len(raw))
    content = f'dense<"0x{raw.hex().upper()}">' if length else "dense<>"
    symbol = f.module.constant(table_type, content)
    table = f.at_top(f"memref.get_global {symbol} : {table_type}", table_type, "table")
    data = _typed(f, table, f.index(0), buffer_type, sizes)
    f.bind([op.result], [*sizes, data, f.no_owner, *sizes])


def _reshaped(f: FunctionEmitter, data: Typed, target: str, sizes: Sequence[Typed | int]) -> Typed:
    """Sizes and strides must be literals just where the type declares them."""
    strides: list[Typed | int] = [1] * len(sizes)
    for dim in reversed(range(len(sizes) - 1)):
        stride, size = strides[dim + 1], sizes[dim + 1]
        if isinstance(stride, int) and isinstance(size, int) and size:
            strides[dim] = stride * size
        else:
            factors = (f.index(each) if isinstance(each, int) else each for each in (stride, size))
            strides[dim] = f.arith("muli", *factors)
    layout = "sizes: [{}], strides: [{}]".format(
        *(", ".join(map(str, x)) for x in (sizes, strides))
    )
    text = f"memref.reinterpret_cast {data} to offset: [0], {layout} : {data.type} to {target}"
    return f.define(text, target, "view")


def _emit_view(f: FunctionEmitter, op: det.ViewOp) -> None:
    (data, owner, *old_sizes), sizes = f.flat(op.buffer), _sizes(f, op)
    if f.module.indexing.may_fault(op):
        _check_sizes(f, op)
        is_same = f.compare("eq", _product(f, old_sizes), _product(f, sizes))
        f.require(is_same, op, SAME_ELEMENT_COUNT)
    mixed = (op.size(dim) for dim in range(len(sizes)))
    declared = [size if isinstance(size, int) else f[size] for size in mixed]
    f.bind([op.result], [_reshaped(f, data, type_of(op.result.type), declared), owner, *sizes])


def _as_bytes(f: FunctionEmitter, data: Typed, size: Typed) -> Typed:
    """No op of `memref` does this, so it fills in the descriptor that a memref lowers to."""
    address = f.define(
        f"memref.extract_aligned_pointer_as_index {data} : {data.type} -> index", "index"
    )
    address, size, zero, one = (
        f.convert("arith.index_cast", each, "i64")
        for each in (address, size, f.index(0), f.index(1))
    )
    pointer = f.convert("llvm.inttoptr", address, "!llvm.ptr")
    record = f.define(f"llvm.mlir.zero : {_DESCRIPTOR}", _DESCRIPTOR)
    for place, field in {"0": pointer, "1": pointer, "2": zero, "3, 0": size, "4, 0": one}.items():
        record = f.define(
            f"llvm.insertvalue {field}, {record}[{place}] : {_DESCRIPTOR}", _DESCRIPTOR
        )
    return f.convert("builtin.unrealized_conversion_cast", record, BYTES)


def _emit_window(f: FunctionEmitter, op: det.WindowOp) -> None:
    (whole, owner, *whole_sizes), offset, sizes = f.flat(op.buffer), f[op.offset], _sizes(f, op)
    room = _byte_count(f, op.buffer.type, whole_sizes)
    if f.module.indexing.may_fault(op):
        _check_sizes(f, op)
        f.require(_fits(f, offset, _byte_count(f, op.result.type, sizes), room), op, WINDOW_FITS)
    holds_bytes = det.element_of(op.buffer.type) == i8
    flat = _reshaped(f, whole, BYTES, [room]) if holds_bytes else _as_bytes(f, whole, room)
    f.bind([op.result], [_typed(f, flat, offset, op.result.type, sizes), owner, *sizes])


def _emit_dim(f: FunctionEmitter, op: det.DimOp) -> None:
    first_size = 2 if det.is_buffer_type(op.source.type) else 0
    f[op.result] = f.flat(op.source)[first_size + op.dim.data]


def _emit_seal(f: FunctionEmitter, op: det.SealOp) -> None:
    f.bind([op.result], [*_sizes(f, op), *f.flat(*op.parts)])


def _fits(f: FunctionEmitter, at: Typed, count: Typed, size: Typed) -> Typed:
    if count == f.index(1):
        return f.compare("ult", at, size)
    is_room = f.compare("ule", count, size)
    return f.arith("andi", is_room, f.compare("ule", at, f.arith("subi", size, count)))


class _Access:
    """`mask` is set if some lanes may lie outside the buffer and be left out."""

    def __init__(self, f: FunctionEmitter, op: det.AccessOp) -> None:
        (data, _, *sizes), indices = f.flat(op.buffer), f.flat(*op.indices)
        self.place, self.buffer_type = f"{data}[{names_of(indices)}]", data.type
        self.element, self.lanes = (
            in_memory(det.element_of(op.value_type)),
            det.lanes_of(op.value_type),
        )
        self.type, self.vector = (
            shaped(self.element, self.lanes),
            shaped(self.element, self.lanes or 1),
        )
        spread, masks = partial(f.convert, "vector.broadcast"), list[Typed]()
        for dim, (index, size) in enumerate(zip(indices, sizes, strict=True)):
            if f.module.indexing.in_bounds(op, dim):
                continue
            lanes = lanes_along(op, dim)
            if not op.clip:
                f.require(_fits(f, index, f.index(lanes), size), op, index_in_bounds(dim))
                continue
            if lanes > 1:
                steps = f.constant(range(lanes), det.index, lanes)
                index, size = (
                    f.arith("addi", spread(index, steps.type), steps),
                    spread(size, steps.type),
                )
            masks.append(spread(f.compare("ult", index, size), shaped(i1, self.lanes or 1)))
        self.mask = reduce(partial(f.arith, "andi"), masks) if masks else None


def _emit_load(f: FunctionEmitter, op: det.LoadOp) -> None:
    access, hint = _Access(f, op), op.result.name_hint
    place, buffer_type, element, lanes = (
        access.place,
        access.buffer_type,
        access.element,
        access.lanes,
    )
    if (mask := access.mask) is not None:
        zeros = f.constant(0, element, lanes or 1)
        types = f"{buffer_type}, {mask.type}, {zeros.type} into {zeros.type}"
        value = f.define(f"vector.maskedload {place}, {mask}, {zeros} : {types}", zeros.type, hint)
        value = value if lanes else f.lane(value, 0, element)
    elif lanes:
        value = f.define(f"vector.load {place} : {buffer_type}, {access.type}", access.type, hint)
    else:
        value = f.define(f"memref.load {place} : {buffer_type}", access.type, hint)
    is_bool = det.element_of(op.value_type) == i1
    f[op.result] = f.compare("ne", value, f.constant(0, element, lanes)) if is_bool else value


def _emit_store(f: FunctionEmitter, op: det.StoreOp) -> None:
    access = _Access(f, op)
    place, buffer_type = access.place, access.buffer_type
    value = f.convert("arith.extui", f[op.value], access.type)
    if (mask := access.mask) is not None:
        value = f.convert("vector.broadcast", value, access.vector)
        types = f"{buffer_type}, {mask.type}, {value.type}"
        f.lines.add(f"vector.maskedstore {place}, {mask}, {value} : {types}")
    elif access.lanes:
        f.lines.add(f"vector.store {value}, {place} : {buffer_type}, {value.type}")
    else:
        f.lines.add(f"memref.store {value}, {place} : {buffer_type}")


RULES: dict[type, Rule] = {
    det.AllocOp: _emit_alloc,
    det.ViewOp: _emit_view,
    det.WindowOp: _emit_window,
    det.DimOp: _emit_dim,
    det.OpenOp: FunctionEmitter.emit_open,
    det.SealOp: _emit_seal,
    det.LoadOp: _emit_load,
    det.StoreOp: _emit_store,
}
