"""Address spaces, and what is known of an address's alignment."""

import math
from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import BlockArgument, SSAValue

from ...dialects import det
from ...dialects.storage import shape_of
from ...passes.indexing import Indexing
from ..llvm.untyped import IRBuilder, IRType, IRValue, ir
from ..llvm.values import POINTER
from ..offload import ALIGNMENT

GLOBAL, SHARED = ir.PointerType(addrspace=1), ir.PointerType(addrspace=3)


def variable(b: IRBuilder, name: str, value_type: IRType, space: IRType) -> IRValue:
    """Zeros in global memory, or the start of a group's memory, as a generic address."""
    if (found := b.module.globals.get(name)) is None:
        found = ir.GlobalVariable(b.module, value_type, name, space.addrspace)
        found.type, found.align = space, ALIGNMENT
        if space is GLOBAL:
            found.initializer, found.linkage = value_type(None), "internal"
    return b.addrspacecast(found, POINTER)


def _multiple(indexing: Indexing, value: SSAValue) -> int:
    return math.gcd(*indexing.polynomial(value).terms.values())


def _of_buffer(indexing: Indexing, buffer: SSAValue) -> int:
    op = buffer.owner
    if isinstance(op, det.VIEWS):
        offset = _multiple(indexing, op.offset) if isinstance(op, det.WindowOp) else 0
        return math.gcd(_of_buffer(indexing, op.buffer), offset)
    is_shared = isinstance(buffer, BlockArgument) and isinstance(op.parent_op(), det.LaunchOp)
    return ALIGNMENT if is_shared or isinstance(op, det.AllocOp | det.UploadOp) else 1


def alignment_of(indexing: Indexing, buffer: SSAValue, indices: Sequence[SSAValue]) -> int:
    """A power of two, up to 16, that divides the address. Indices that are left out are 0."""
    shape, alignment = shape_of(buffer), _of_buffer(indexing, buffer)
    for dim, index in enumerate(indices):
        stride = math.prod(size for size in shape[dim + 1 :] if size != DYNAMIC_INDEX)
        step = stride * det.element_bytes(buffer.type) * _multiple(indexing, index)
        alignment = math.gcd(alignment, step)
    return alignment
