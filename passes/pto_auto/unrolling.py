"""Repeats a loop's body, so that each copy can have buffers and flags of its own."""

from collections.abc import Sequence

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IndexType, IntegerAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.pto import PTOOp, constant_of
from ...dialects.pto.elements import is_element
from ...dialects.pto.handshakes import is_handshake
from ...dialects.walks import ops_in
from ..pto_sync import Branch, Loop, Trace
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

    return (
        max(-low, high) <= _LARGEST_STEP
        and _gives_scalars(op)
        and all(map(_can_repeat, ops_in(op)))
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
        values = dict[SSAValue, SSAValue](zip(names, carried, strict=True))
        values[variable] = position.result
        ops = [position, *(op.clone(values) for op in body)]
        results = [values.get(each, each) for each in end.operands]
        if left is None:
            Rewriter.insert_op(ops, InsertPoint.before(end))
            carried = results
        else:
            (runs,) = insert(arith.CmpiOp(left, offset, "sgt"), end)
            trip = [Block([*ops, scf.YieldOp(*results)])]
            skip = [Block([scf.YieldOp(*carried)])] if names else None
            carried = insert(scf.IfOp(runs, loop.result_types, trip, skip), end)
    end.set_operands(carried)
    loop.operands[2] = steps(copies)


def inline_only_trip(loop: scf.ForOp) -> None:
    """Sets and waits can then come right next to the ops that they are for."""
    _replace_with(loop, loop.body.block, (loop.lb, *loop.iter_args))


def inline_only_arm(branch: Branch) -> None:
    """Likewise, for a test such as `i == 0` that is settled in a copy of a loop's body."""
    op, holds = branch.op, branch.condition
    if not (isinstance(op, scf.IfOp) and isinstance(holds, int) and _gives_scalars(op)):
        return
    taken, other = op.regions if holds else reversed(op.regions)
    if not any(isinstance(each, PTOOp) and is_handshake(each) for each in other.walk()):
        _replace_with(op, taken.first_block, ())


def _replace_with(op: Operation, block: Block | None, arguments: Sequence[SSAValue]) -> None:
    results: Sequence[SSAValue] = ()
    if block:
        end = block.last_op
        assert end
        Rewriter.inline_block(block, InsertPoint.before(op), arguments)
        results = tuple(end.operands)
        Rewriter.erase_op(end)
    Rewriter.replace_op(op, [], results)


def _gives_scalars(op: Operation) -> bool:
    """A tile that is passed on gets a valid shape of its own, which inlining would lose."""
    return all(each == IndexType() or is_element(each) for each in op.result_types)
