"""Fission of a loop at its reduction across lanes."""

from collections.abc import Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from ..dialects import det
from ..dialects.walks import ops_in
from .builder import Builder, replace
from .dependence import Dependence, is_inside
from .indexing import Indexing
from .value import Value

_GROUP = 32


class DetSplitLoops(ModulePass):
    """Splits a parallel loop that reduces a vector and then uses the result.

    Such a body is one long chain, of which a processor can overlap little. For each group of
    iterations, one loop now reduces, a second does the scalar work that follows from that, where
    it can be vectorized, and a third does the rest. This is how quantization finds its scales.
    The loop must be provably independent and unable to fault.
    """

    name = "det-split-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        dependence = Dependence(op)
        for reduction in ops_in(op, det.ReduceOp):
            loop = reduction.parent_op()
            if isinstance(loop, det.ParallelOp) and _can_split(loop, dependence):
                _split(loop, reduction)


def _can_split(loop: det.ParallelOp, dependence: Dependence) -> bool:
    ops, indexing = list(loop.body.block.ops), Indexing()
    loads = [op for op in ops if isinstance(op, det.LoadOp)]
    stores = [op for op in ops if isinstance(op, det.StoreOp)]
    return (
        sum(isinstance(op, det.ReduceOp) for op in ops) == 1
        and all(isinstance(op, det.DetOp) and not indexing.may_fault(op) for op in ops)
        and all(isinstance(op, det.AccessOp) for op in ops if getattr(op, "TOUCHES_MEMORY", True))
        and not any(
            dependence.may_alias(one.buffer, other.buffer) for one in loads for other in stores
        )
        and dependence.is_independent([loop], loop.body.block.args[-1:])
    )


def _split(loop: det.ParallelOp, reduction: det.ReduceOp) -> None:
    b, variables, ops = Builder(loop), loop.body.block.args, list(loop.body.block.ops)
    derived = _scalars_after(reduction, ops, loop)
    stores = [op for op in ops if isinstance(op, det.StoreOp)]
    passed = [
        value
        for value in derived
        if any(derived.keys().isdisjoint(use.operation.results) for use in value.uses)
    ]

    def copy(wanted: Sequence[Operation], known: dict[SSAValue, Value]) -> None:
        """Builds these ops again, with whatever they need that is not known."""
        needed = set[Operation | Block](wanted)
        for op in reversed(ops):
            if op in needed:
                needed.update(each.owner for each in op.operands if each not in known)
        for op in ops:
            if op in needed:
                b.location = op.location
                operands = [known.get(operand) or Value(b, operand) for operand in op.operands]
                copies = b.emit(type(op), operands, op.result_types, (), **op.properties)
                known.update(zip(op.results, copies, strict=True))
        b.location = loop.location

    *outer_counts, count = b.wrap(loop.counts)
    most = Indexing().most(count.ssa)
    size = Indexing().polynomial(count.ssa)
    count = count if size.is_size() and size.cannot_wrap else count.max(0)
    groups = count.ceil_div(_GROUP)
    if most is not None:
        # The proof that an enclosing loop can have threads may rest on this limit.
        groups = groups.min(-(-most // _GROUP))
    with b.parallel(*outer_counts, groups) as (*outer, group):
        reduced = b.alloc(reduction.result.type, [_GROUP])
        scratch = {value: b.alloc(value.type, [_GROUP]) for value in passed}
        here = (count - group * _GROUP).min(_GROUP)

        def bound(position: Value) -> dict[SSAValue, Value]:
            return dict(zip(variables, [*outer, group * _GROUP + position], strict=True))

        with b.parallel(here) as (position,):
            copy([reduction], known := bound(position))
            b.store(known[reduction.result], reduced, position)
        with b.parallel(_GROUP) as (position,):
            known = dict[SSAValue, Value]({reduction.result: b.load(reduced, position)})
            copy([derived[value] for value in passed if value not in known], known)
            for value in passed:
                b.store(known[value], scratch[value], position)
        with b.parallel(here) as (position,):
            loaded = {value: b.load(scratch[value], position) for value in passed}
            copy(stores, bound(position) | loaded)
    replace(loop, [])


def _scalars_after(
    reduction: det.ReduceOp, ops: Sequence[Operation], loop: det.ParallelOp
) -> dict[SSAValue, Operation]:
    """The scalars that follow from the reduction and from what is the same in every iteration."""
    derived: dict[SSAValue, Operation] = {reduction.result: reduction}
    fixed: set[SSAValue] = set()
    for op in ops:
        if not isinstance(op, det.LanewiseOp | det.ConstantOp) or op.result.type not in det.BITS:
            continue
        changing = [each for each in op.operands if each not in fixed and is_inside(each, [loop])]
        if not changing:
            fixed.add(op.result)
        elif all(each in derived for each in changing):
            derived[op.result] = op
    return derived
