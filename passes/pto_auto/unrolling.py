"""Repeats a loop's body, so that each copy can have buffers and flags of its own."""

from collections.abc import Sequence

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IndexType, IntegerAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.pto import PTOOp, constant_of
from ...dialects.pto.elements import is_element
from ...dialects.walks import ops_in
from ..pto_sync import Loop, Trace
from ..pto_sync.symbols import bounds

_LARGEST_STEP = 1 << 40
"""A few times this does not wrap."""
_DECLARATIONS = ("declare", "alloc", "reserve", "initialize")


def size_of(loop: Loop) -> int:
    return len(ops_in(loop.op))


def can_unroll(loop: Loop, trace: Trace) -> bool:
    op = loop.op
    if not isinstance(op, scf.ForOp) or op.lb.type != IndexType():
        return False
    low, high = bounds(trace.values[op.step])
    carries_scalars = all(each == IndexType() or is_element(each) for each in op.result_types)
    return (
        max(-low, high) <= _LARGEST_STEP and carries_scalars and all(map(_can_repeat, ops_in(op)))
    )


def _can_repeat(op: Operation) -> bool:
    """A copy of a declaration would not see what the original holds from earlier trips."""
    if not isinstance(op, PTOOp):
        return op.name != "func.call"
    words = op.mnemonic.split("_")
    return "addr" in op.role_names or not any(word in _DECLARATIONS for word in words)


def unroll(loop: scf.ForOp, copies: int, *, is_exact: bool) -> None:
    """`is_exact` says that the trips are a multiple of the copies. Otherwise, with two copies:

    for i in range(lb, ub, step):    for i in range(lb, ub, 2 * step):
        body(i)                 ->       body(i)
                                         if ub - i > step:
                                             body(i + step)
    """
    *body, end = loop.body.block.ops
    variable, *names = loop.body.block.args
    carried: Sequence[SSAValue] = end.operands

    def insert(op: Operation, before: Operation) -> Sequence[SSAValue]:
        op.location = loop.location
        Rewriter.insert_op(op, InsertPoint.before(before))
        return op.results

    def steps(count: int) -> SSAValue:
        if count == 1:
            return loop.step
        step = constant_of(loop.step)
        number = count * (1 if step is None else step)
        (constant,) = insert(arith.ConstantOp(IntegerAttr(number, IndexType())), loop)
        constant.name_hint = f"c{number}"
        return insert(arith.MuliOp(loop.step, constant), loop)[0] if step is None else constant

    left = None if is_exact else insert(arith.SubiOp(loop.ub, variable), end)[0]
    for turn in range(1, copies):
        position = arith.AddiOp(variable, offset := steps(turn))
        position.location, position.result.name_hint = loop.location, variable.name_hint
        values = {variable: position.result, **dict(zip(names, carried, strict=True))}
        ops = [position, *(op.clone(values) for op in body)]
        results = [values.get(each, each) for each in end.operands]
        if left is None:
            Rewriter.insert_op(ops, InsertPoint.before(end))
            carried = results
        else:
            (runs,) = insert(arith.CmpiOp(left, offset, "sgt"), end)
            arms = [Block([*ops, scf.YieldOp(*results)])], [Block([scf.YieldOp(*carried)])]
            carried = insert(scf.IfOp(runs, loop.result_types, *arms[: 1 + bool(names)]), end)
    end.operands = carried
    loop.operands[2] = steps(copies)


def inline_only_trip(loop: scf.ForOp) -> None:
    """Sets and waits can then come right next to the ops that they are for."""
    end = loop.body.block.last_op
    assert end
    Rewriter.inline_block(loop.body.block, InsertPoint.before(loop), (loop.lb, *loop.iter_args))
    Rewriter.replace_op(loop, [], end.operands)
    Rewriter.erase_op(end)
