"""Where the bits of a NaN can show.

Arithmetic yields one NaN, but processors do not. A result that only ever reaches more arithmetic
or a comparison need not be corrected, which keeps the correction out of inner loops.
"""

from collections import defaultdict
from collections.abc import Sequence

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from ...dialects import det

_MOVES = (det.SelectOp, det.ShuffleOp, det.BroadcastOp, det.ExtractOp)


def exposed_values(function: Operation) -> set[SSAValue]:
    flows_from: defaultdict[SSAValue, list[SSAValue]] = defaultdict(list)
    pending: list[SSAValue] = []
    scratch = {
        op.result for op in function.walk() if isinstance(op, det.AllocOp) and _is_private(op)
    }

    def flow(sources: Sequence[SSAValue], targets: Sequence[SSAValue]) -> None:
        for source, target in zip(sources, targets, strict=True):
            flows_from[target].append(source)

    for op in function.walk():
        parent = op.parent_op()
        if isinstance(op, _MOVES):
            flows_from[op.results[0]] += op.operands
        elif isinstance(op, det.LoadOp):
            flow([det.root_of(op.buffer)], op.results)
        elif isinstance(op, det.StoreOp) and det.root_of(op.buffer) in scratch:
            flow([op.value], [det.root_of(op.buffer)])
        elif isinstance(op, det.ForOp):
            flow(op.initial, op.results)
            flow(op.initial, op.body.block.args[1:])
        elif isinstance(op, det.YieldOp) and isinstance(parent, det.ForOp):
            flow(op.operands, parent.results)
            flow(op.operands, parent.body.block.args[1:])
        elif isinstance(op, scf.YieldOp) and isinstance(parent, scf.IfOp):
            flow(op.operands, parent.results)
        elif isinstance(op, det.BitcastOp) or not isinstance(op, det.LanewiseOp):
            pending += op.operands if not isinstance(op, det.DimOp | det.ViewOp) else ()

    exposed: set[SSAValue] = set()
    while pending:
        if (value := pending.pop()) not in exposed:
            exposed.add(value)
            pending += flows_from[value]
    return exposed


def _is_private(alloc: det.AllocOp) -> bool:
    users = det.users_through_views(alloc.result)
    return all(isinstance(user, det.AccessOp | det.ViewOp | det.DimOp) for user in users)
