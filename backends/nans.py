"""Where the bits of a NaN can show.

Arithmetic yields one NaN, but processors do not. A result that only ever reaches more arithmetic
or a comparison need not be corrected, which keeps the correction out of inner loops.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Sequence

from xdsl.dialects import scf
from xdsl.dialects.builtin import f32, i32
from xdsl.ir import Operation, SSAValue

from ..dialects import det
from ..dialects.walks import ops_in
from ..passes.codes import F32_INF

_MAX_DEPTH = 6
_ANY = (1 << 32) - 1
_BOUNDS: dict[str, Callable[[int, int], int]] = {
    "andi": min,
    "minui": min,
    "maxsi": max,
    "addi": operator.add,
}
_MOVES = (det.SelectOp, det.ShuffleOp, det.BroadcastOp, det.ExtractOp)


def exposed_values(function: Operation) -> set[SSAValue]:
    flows_from: defaultdict[SSAValue, list[SSAValue]] = defaultdict(list)
    pending: list[SSAValue] = []
    shared = (buffer for op in ops_in(function, det.LaunchOp) for buffer in op.shared)
    allocated = (op.result for op in ops_in(function, det.AllocOp))
    scratch = set(filter(_is_private, (*allocated, *shared)))

    def flow(sources: Sequence[SSAValue], targets: Sequence[SSAValue]) -> None:
        for source, target in zip(sources, targets, strict=True):
            flows_from[target].append(source)

    for op in ops_in(function):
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
        elif isinstance(op, det.BitcastOp):
            pending += () if _hides_nans(op) else op.operands
        elif not isinstance(op, det.LanewiseOp):
            pending += op.operands if not isinstance(op, det.DimOp | det.ViewOp) else ()

    exposed: set[SSAValue] = set()
    while pending:
        if (value := pending.pop()) not in exposed:
            exposed.add(value)
            pending += flows_from[value]
    return exposed


def _hides_nans(bitcast: det.BitcastOp) -> bool:
    """Whether an f32's bits are only ever clamped from above, below where every NaN lies."""
    types = [det.element_of(value.type) for value in (bitcast.input, bitcast.result)]
    return types == [f32, i32] and all(
        use.operation.name == "det.minui" and _is_finite_f32(use.operation.operands[1])
        for use in bitcast.result.uses
    )


def cannot_be_nan(op: Operation) -> bool:
    """Whether it adds or subtracts f32 whose bits show them to be finite."""
    is_sum = op.name in ("det.addf", "det.subf") and det.element_of(op.result_types[0]) == f32
    return is_sum and all(_is_finite_f32(operand) for operand in op.operands)


def _is_finite_f32(bits: SSAValue) -> bool:
    return _most(bits, _MAX_DEPTH) < F32_INF


def _most(value: SSAValue, depth: int) -> int:
    """What the 32 bits of a lane, read as unsigned, do not exceed."""
    op = value.owner
    if isinstance(op, det.ConstantOp):
        return max(op.patterns())
    if not depth or not isinstance(op, det.LanewiseOp):
        return _ANY
    if op.mnemonic == "bitcast" and det.element_of(op.operands[0].type) in (f32, i32):
        return _most(op.operands[0], depth - 1)
    if op.mnemonic not in _BOUNDS:
        return _ANY
    return min(_BOUNDS[op.mnemonic](*(_most(each, depth - 1) for each in op.operands)), _ANY)


def _is_private(buffer: SSAValue) -> bool:
    """A window does not count, since it can read a float's bits as another type."""
    users = det.users_through_views(buffer)
    return all(isinstance(user, det.AccessOp | det.ViewOp | det.DimOp) for user in users)
