"""Clean-up that keeps every bit and every fault."""

import math
from collections import ChainMap
from collections.abc import Hashable, Sequence

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.traits import IsolatedFromAbove

from ..dialects import det
from ..dialects.diagnostics import MAX_BUFFER_BYTES, NEGATIVE_SIZE
from ..dialects.storage import shape_of
from ..dialects.walks import ops_in
from .builder import Builder, replace
from .indexing import Indexing
from .value import Value


class DetSimplify(ModulePass):
    """Shares equal ops, sees through seals and views, and removes what nothing reads.

    Unlike general CSE and DCE, it uses proofs that accesses are in bounds and sizes agree, so a
    buffer that is only written goes away together with its stores. The check of its sizes stays.
    """

    name = "det-simplify"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _share(op.body.block, ChainMap(), Indexing())
        indexing = Indexing()
        for each in ops_in(op, det.SealOp):
            _erase_if_dead(each, indexing)
        for each in ops_in(op, det.AllocOp):
            _erase_stores_if_unread(each, indexing)
        for each in reversed(ops_in(op)):
            _erase_if_dead(each, indexing)


def _share(block: Block, seen: ChainMap[Hashable, Operation], indexing: Indexing) -> None:
    for op in list(block.ops):
        for inner in (inner for region in op.regions for inner in region.blocks):
            # A kept body must go on using only what follows from its argument.
            is_apart = isinstance(op, det.KeepOp) or op.has_trait(IsolatedFromAbove)
            _share(inner, ChainMap() if is_apart else seen.new_child(), indexing)
        if isinstance(op, det.ForOp | scf.IfOp):
            _drop_unchanged_results(op)
        if not isinstance(op, det.DetOp) or op.TOUCHES_MEMORY or not op.results:
            continue
        known = _known_results(op, indexing)
        if known is None:
            key = (op.name, *op.operands, *op.result_types, *op.properties.values())
            known = earlier.results if (earlier := seen.setdefault(key, op)) is not op else None
        if known is not None:
            replace(op, Builder(op).wrap(known))


def _drop_unchanged_results(op: det.ForOp | scf.IfOp) -> None:
    """A loop need not carry what it never changes, nor a branch yield the same from both arms."""
    yields = [block.last_op for region in op.regions for block in region.blocks if block.last_op]
    carried = op.body.block.args[1:] if isinstance(op, det.ForOp) else None
    known: dict[int, SSAValue] = {}
    for number, yielded in enumerate(yields[0].operands):
        if yielded is (yields[-1].operands if carried is None else carried)[number]:
            known[number] = yielded if carried is None else op.operands[1 + number]
    if not known:
        return

    def others(values: Sequence[SSAValue]) -> list[SSAValue]:
        return [value for number, value in enumerate(values) if number not in known]

    for terminator in yields:
        terminator.set_operands(others(terminator.operands))
    for number, value in known.items() if carried else ():
        assert carried is not None
        carried[number].replace_all_uses_with(value)
        carried[number].block.erase_arg(carried[number])
    b = Builder(op)
    fewer = op.create(
        operands=[op.operands[0], *others(op.operands[1:])],
        result_types=[result.type for result in others(op.results)],
        properties=op.properties,
        attributes=op.attributes,
        location=op.location,
        regions=[op.detach_region(region) for region in op.regions],
    )
    results = iter(b.place(fewer))
    replace(
        op, [Value(b, known[n]) if n in known else next(results) for n in range(len(op.results))]
    )


def _known_results(op: det.DetOp, indexing: Indexing) -> Sequence[SSAValue] | None:
    if isinstance(op, det.OpenOp) and isinstance(seal := op.value.owner, det.SealOp):
        return seal.parts
    if isinstance(op, det.DimOp) and isinstance(maker := op.source.owner, det.SizedOp):
        size = maker.size(op.dim.data)
        return None if isinstance(size, int) else [size]
    if isinstance(op, det.ViewOp) and op.buffer.type == op.result.type:
        return [op.buffer] if indexing.shape(op.buffer) == indexing.shape(op.result) else None
    return None


def _erase_stores_if_unread(alloc: det.AllocOp, indexing: Indexing) -> None:
    users = list(det.users_through_views(alloc.result))
    if all(isinstance(user, (det.StoreOp, det.DimOp, *det.VIEWS)) for user in users):
        for user in users:
            if isinstance(user, det.StoreOp) and not indexing.may_fault(user):
                replace(user, [])


def _is_too_large(alloc: det.AllocOp) -> bool:
    """Whether its constant sizes alone make it a fault, however much memory there is."""
    sizes = (alloc.size(dim) for dim in range(len(shape_of(alloc.result))))
    known = (size if isinstance(size, int) else det.constant_integer(size) or 1 for size in sizes)
    return math.prod(known) * det.element_bytes(alloc.result.type) > MAX_BUFFER_BYTES


def _erase_if_dead(op: Operation, indexing: Indexing) -> None:
    is_unused = bool(op.results) and all(result.first_use is None for result in op.results)
    if isinstance(op, det.CollectiveOp) or (isinstance(op, det.AllocOp) and _is_too_large(op)):
        return
    if not is_unused or not isinstance(op, det.DetOp) or op.regions:
        return
    if indexing.may_fault(op):
        if not isinstance(op, det.AllocOp):
            return
        b = Builder(op)
        for size in b.wrap(op.sizes):
            b.require(size > -1, "shape", NEGATIVE_SIZE, size)
    op.detach()
    op.erase()
