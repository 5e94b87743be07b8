"""Which values of a launch can differ between the items of one group."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from xdsl.dialects import scf
from xdsl.ir import Operation, Region, SSAValue

from ..walks import ops_in
from .base import DetOp, is_lane_type
from .control import ForOp
from .suspension import values_taken_by

_Flow = tuple[Sequence[SSAValue], Sequence[SSAValue]]
"""Some values, and others that vary if any of them does."""


def deciding_values(op: Operation) -> Sequence[SSAValue]:
    """What says whether, or how often, a branch or an ordered loop runs its regions."""
    if isinstance(op, scf.WhileOp):
        return _yielded(op.before_region)[:1]
    return op.operands[: 3 if isinstance(op, scf.ForOp) else 1]


def varying_values(body: Region, seeds: Sequence[SSAValue]) -> set[SSAValue]:
    """The seeds, the buffers that each item makes for itself, and all that follows from them.

    Items that load from one place get one value, since anything else would take a race.
    """
    targets_of: defaultdict[SSAValue, list[SSAValue]] = defaultdict(list)
    pending = list(seeds)
    for op in (op for top in body.block.ops for op in ops_in(top)):
        if isinstance(op, ForOp | scf.ForOp | scf.IfOp | scf.WhileOp):
            flows = _flows_through(op)
        else:
            flows = [(list(values_taken_by(op)), op.results)] if op.results else []
            if not isinstance(op, DetOp) or op.TOUCHES_MEMORY:
                pending += (result for result in op.results if not is_lane_type(result.type))
        for sources, targets in flows:
            for source in sources:
                targets_of[source] += targets
    varying: set[SSAValue] = set()
    while pending:
        if (value := pending.pop()) not in varying:
            varying.add(value)
            pending += targets_of[value]
    return varying


def _yielded(region: Region) -> Sequence[SSAValue]:
    last = region.block.last_op if region.blocks else None
    return last.operands if last else ()


def _flows_through(op: ForOp | scf.ForOp | scf.IfOp | scf.WhileOp) -> Iterator[_Flow]:
    def one_to_one(sources: Sequence[SSAValue], *targets: Sequence[SSAValue]) -> Iterator[_Flow]:
        return (([first], others) for first, *others in zip(sources, *targets, strict=True))

    deciding = deciding_values(op)
    yield deciding, op.results
    if isinstance(op, scf.IfOp):
        for region in op.regions if op.results else ():
            yield from one_to_one(_yielded(region), op.results)
    elif isinstance(op, scf.WhileOp):
        before, after = op.regions
        yield from one_to_one(op.operands, before.block.args)
        yield from one_to_one(_yielded(before)[1:], after.block.args, op.results)
        yield from one_to_one(_yielded(after), before.block.args)
    else:
        variable, *carried = op.body.block.args
        yield deciding, [variable]
        yield from one_to_one(op.operands[len(deciding) :], carried, op.results)
        yield from one_to_one(_yielded(op.body), carried, op.results)
