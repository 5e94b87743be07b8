"""Fusion of neighbouring parallel loops."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass

from ..dialects import det
from ..dialects.walks import ops_in
from .builder import Builder, replace
from .dependence import Dependence
from .det_simplify import DetSimplify
from .indexing import Indexing

# Each fusion looks at the whole body again, so a limit keeps long chains linear.
_MAX_BODY_OPS = 400


class DetFuseLoops(ModulePass):
    """Fuses a parallel loop into the next one over the same grid, and passes values in registers.

    The fused iterations must be provably independent, and the first loop unable to fault, so
    that the first fault stays the first. A buffer that only linked the two then goes away: a
    quantize and dequantize in a row never store their codes.
    """

    name = "det-fuse-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        dependence, fused_any = Dependence(op), False
        for loop in ops_in(op, det.ParallelOp):
            fused_any |= _sink_into_next(loop, dependence)
        if fused_any:
            DetSimplify().apply(ctx, op)


def _sink_into_next(first: det.ParallelOp, dependence: Dependence) -> bool:
    seals: list[det.SealOp] = []
    second = first.next_op
    while second is not None and not isinstance(second, det.ParallelOp):
        is_local = isinstance(second, det.AllocOp) or (
            isinstance(second, det.DetOp) and not second.TOUCHES_MEMORY
        )
        if not is_local or any(operand.owner in seals for operand in second.operands):
            return False
        if isinstance(second, det.SealOp):
            seals.append(second)
        second = second.next_op
    if second is None or not _can_fuse(first, second, seals, dependence):
        return False

    block, body = first.parent_block(), second.body.block
    assert block is not None
    for seal in seals:
        seal.detach()
        block.insert_op_after(seal, second)
    for own, shared in zip(first.body.block.args, body.args, strict=True):
        own.replace_all_uses_with(shared)
    start = next(iter(body.ops))
    for op in list(first.body.block.ops)[:-1]:
        op.detach()
        body.insert_op_before(op, start)
    replace(first, [])
    _forward_stores(body, dependence)
    return True


def _can_fuse(
    first: det.ParallelOp, second: det.ParallelOp, seals: list[det.SealOp], dependence: Dependence
) -> bool:
    indexing = Indexing()
    moved: list[Operation] = [*ops_in(first), *seals]
    users = (use.operation for seal in seals for use in seal.result.uses)
    return (
        list(map(indexing.polynomial, first.counts))
        == list(map(indexing.polynomial, second.counts))
        and len(moved) <= _MAX_BODY_OPS
        and not any(indexing.may_fault(op) for op in moved)
        and not any(second.is_ancestor(user) for user in users)
        and dependence.is_independent([first, second], first.body.block.args)
    )


def _forward_stores(body: Block, dependence: Dependence) -> None:
    indexing = Indexing()
    stores: list[det.StoreOp] = []
    for op in list(body.ops):
        if isinstance(op, det.StoreOp):
            stores = [each for each in stores if not dependence.may_alias(each.buffer, op.buffer)]
            stores += [] if op.clip else [op]
        elif isinstance(op, det.LoadOp):
            place = [indexing.polynomial(index) for index in op.indices]
            for store in stores:
                is_same = store.buffer is op.buffer and store.value_type == op.value_type
                if is_same and place == [indexing.polynomial(index) for index in store.indices]:
                    replace(op, Builder(op).wrap([store.value]))
                    break
        elif op.regions or isinstance(op, det.WriterOp) or not isinstance(op, det.DetOp):
            stores = []
