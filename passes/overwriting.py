"""`det-mark-overwritten`: the buffers whose zeros nothing can see."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ..dialects import det
from ..dialects.walks import ops_in
from .indexing import Indexing, lanes_along
from .polynomials import Polynomial
from .value import Value

OVERWRITTEN = "det.overwritten"


class DetMarkOverwritten(ModulePass):
    """Marks each `det.alloc` that a parallel loop is proved to fill before anything reads it.

    Those need no clearing. Any other loses the mark, so no program can read stale memory.
    """

    name = "det-mark-overwritten"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        indexing = Indexing()
        for alloc in ops_in(op, det.AllocOp):
            alloc.attributes.pop(OVERWRITTEN, None)
            if _is_filled_first(alloc, indexing):
                alloc.attributes[OVERWRITTEN] = UnitAttr()


def overwritten(buffer: Value) -> Value:
    """For a pass that allocates a buffer and fills all of it that is ever read."""
    assert isinstance(buffer.ssa.owner, det.AllocOp)
    buffer.ssa.owner.attributes[OVERWRITTEN] = UnitAttr()
    return buffer


def _is_filled_first(alloc: det.AllocOp, indexing: Indexing) -> bool:
    block, users = alloc.parent_block(), list(det.users_through_views(alloc.result))
    if block is None or any(isinstance(user, det.WindowOp) for user in users):
        return False
    by_holder: dict[Operation | None, list[Operation]] = {}
    for user in users:
        if not isinstance(user, det.ViewOp | det.DimOp):
            by_holder.setdefault(block.find_ancestor_op_in_block(user), []).append(user)
    first: Operation | None = alloc
    while first is not None and first not in by_holder:
        first = first.next_op
    if not isinstance(first, det.ParallelOp):
        return False
    stores = [user for user in by_holder[first] if isinstance(user, det.StoreOp)]
    return len(stores) == len(by_holder[first]) and any(
        store.parent_op() is first and _covers(store, first, indexing) for store in stores
    )


def _covers(store: det.StoreOp, loop: det.ParallelOp, indexing: Indexing) -> bool:
    """Whether each variable steps through one dimension, and one access spans the others."""
    unused = dict[SSAValue, SSAValue](zip(loop.body.block.args, loop.counts, strict=True))
    for dim, size in enumerate(indexing.shape(store.buffer)):
        index, lanes = indexing.polynomial(store.indices[dim]), lanes_along(store, dim)
        if index == 0 and size == lanes:
            continue
        steps = size if lanes == 1 else (size + (lanes - 1)) // lanes
        variable = next((each for each in unused if index == Polynomial.of(each) * lanes), None)
        if variable is None or indexing.polynomial(unused.pop(variable)) != steps:
            return False
    return not unused
