"""Barriers, group copies and subgroup dots."""

import math

from ...dialects import det
from ...dialects.storage import shape_of
from ..checks import index_in_bounds
from ..llvm.function import FunctionEmitter, Rule
from ..llvm.support import call, counting, overloaded
from ..llvm.untyped import IRValue, ir
from ..llvm.values import I8, I32, I64, VOID, Buffer
from .item import ItemEmitter
from .spaces import GLOBAL, SHARED, alignment_of

_ASYNCHRONOUS_COPIES = {16: "cg", 8: "ca", 4: "ca"}
_MAX_SPELLED_OUT = 32


def _emit_barrier(f: FunctionEmitter, op: det.BarrierOp) -> None:
    assert isinstance(f, ItemEmitter)
    f.synchronize()
    f.end_stretch()


def _corner(f: FunctionEmitter, op: det.GroupCopyOp, *, in_tile: bool) -> IRValue:
    """The address of one side's first element, once the whole box is known to fit."""
    value, indices = (op.tile, op.tile_indices) if in_tile else (op.outer, op.outer_indices)
    b, buffer, offset = f.b, Buffer.of(f.flat(value)), I64(0)
    box = [*[1] * (len(buffer.sizes) - len(op.tile_shape)), *op.tile_shape]
    for dim, (size, length) in enumerate(zip(buffer.sizes, box, strict=True)):
        offset = b.mul(offset, size)
        if dim < len(indices):
            index = f[indices[dim]]
            fits = b.icmp_unsigned("<", index, overloaded(b, "usub.sat", size, I64(length - 1)))
            f.require(fits, op, index_in_bounds(dim), size, overloaded(b, "umax", index, size))
            offset = b.add(offset, index)
    return b.gep(buffer.data, [b.mul(offset, I64(det.element_bytes(value.type)))], source_etype=I8)


def _emit_group_copy(f: FunctionEmitter, op: det.GroupCopyOp) -> None:
    """Neighbouring items take neighbouring pieces."""
    assert isinstance(f, ItemEmitter)
    b, indexing, items = f.b, f.module.indexing, op.launch.group_size
    outer, tile = _corner(f, op, in_tile=False), _corner(f, op, in_tile=True)
    size = math.prod(op.tile_shape) * det.element_bytes(op.tile.type)
    leading = op.outer_indices[: len(shape_of(op.outer)) - _filled_dimensions(op)]
    outer_alignment = alignment_of(indexing, op.outer, leading)
    width = math.gcd(size, outer_alignment, alignment_of(indexing, op.tile, op.tile_indices))
    is_load = isinstance(op, det.GroupLoadOp)

    def copy(step: IRValue) -> None:
        offset = b.mul(b.add(b.mul(step, I64(items)), f.item), I64(width))
        ends = [b.gep(each, [offset], source_etype=I8) for each in (outer, tile)]
        if is_load and width in _ASYNCHRONOUS_COPIES:
            name = f"llvm.nvvm.cp.async.{_ASYNCHRONOUS_COPIES[width]}.shared.global.{width}"
            call(b, name, VOID, b.addrspacecast(ends[1], SHARED), b.addrspacecast(ends[0], GLOBAL))
            return
        source, target = ends if is_load else ends[::-1]
        piece = ir.VectorType(I32, width // 4) if width > 4 else ir.IntType(8 * width)
        b.store(b.load(source, typ=piece, align=width), target, align=width)

    steps, left_over = divmod(size // width, items)
    if steps > _MAX_SPELLED_OUT:
        with counting(b, I64(0), I64(steps)) as step:
            copy(step)
    for step in range(steps if steps <= _MAX_SPELLED_OUT else 0):
        copy(I64(step))
    with b.if_then(b.icmp_unsigned("<", f.item, I64(left_over))):
        copy(I64(steps))


def _filled_dimensions(op: det.GroupCopyOp) -> int:
    """How many of the last dimensions the box fills. If it fits, their indices are 0."""
    pairs = zip(reversed(op.tile_shape), reversed(shape_of(op.outer)), strict=False)
    return next((n for n, (box, size) in enumerate(pairs) if box != size), len(op.tile_shape))


def _emit_subgroup_dot(f: FunctionEmitter, op: det.SubgroupDotOp) -> None:
    assert isinstance(f, ItemEmitter)
    b, kinds = f.b, ["u8" if each else "s8" for each in (op.lhs_unsigned, op.rhs_unsigned)]
    words = [
        b.extract_element(each, I32(lane))
        for each in f.flat(op.lhs, op.rhs, op.start)
        for lane in range(each.type.count)
    ]
    name = ".".join(["llvm.nvvm.mma.m16n8k32.row.col", *dict.fromkeys(kinds)])
    sums, vector = call(b, name, ir.LiteralStructType([I32] * 4), *words), f[op.start].type(None)
    for lane in range(4):
        vector = b.insert_element(vector, b.extract_value(sums, lane), I32(lane))
    f[op.result] = vector
    f.end_stretch()


RULES: dict[type, Rule] = {
    det.BarrierOp: _emit_barrier,
    det.GroupLoadOp: _emit_group_copy,
    det.GroupStoreOp: _emit_group_copy,
    det.SubgroupDotOp: _emit_subgroup_dot,
}
