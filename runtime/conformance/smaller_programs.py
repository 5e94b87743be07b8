"""Edits that make a program smaller. They need not keep its meaning, or even keep it valid."""

from collections.abc import Sequence

from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.dialects.scf import IfOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsTerminator

from ...dialects.det import ForOp
from ...dialects.entry import find_entry
from ...passes.builder import Builder


def entry_of(module: ModuleOp) -> FuncOp:
    return find_entry(module, None)


def removable_ops(module: ModuleOp) -> list[Operation]:
    return [op for op in entry_of(module).body.walk() if not op.has_trait(IsTerminator)]


def _stand_in(op: Operation, result: SSAValue) -> SSAValue | None:
    """An operand of the result's type, or else the nearest such value before the op."""
    candidates, earlier = list(op.operands), op
    while earlier := earlier.prev_op or earlier.parent_op():
        candidates += () if earlier.is_ancestor(op) else earlier.results
    return next((each for each in candidates if each.type == result.type), None)


def remove_ops(module: ModuleOp, numbers: range, *, only_unused: bool = False) -> None:
    """Those whose results are in use go only if other values can stand in."""
    for op in reversed(removable_ops(module)[numbers.start : numbers.stop]):
        used = [result for result in op.results if result.first_use]
        if only_unused and (used or not op.results):
            continue
        others = [other for result in used if (other := _stand_in(op, result))]
        if len(others) == len(used):
            for result, other in zip(used, others, strict=True):
                result.replace_all_uses_with(other)
            Rewriter.erase_op(op)


def take_region(module: ModuleOp, number: int, side: int) -> None:
    """Puts one side of a branch, or the first trip of an ordered loop, in its place."""
    op, arguments = removable_ops(module)[number], list[SSAValue]()
    if not isinstance(op, IfOp | ForOp) or side >= len(op.regions):
        return
    if isinstance(op, ForOp):
        arguments = [Builder(op).index(0).ssa, *op.initial]
    if (block := op.regions[side].first_block) and (end := block.last_op):
        Rewriter.inline_block(block, InsertPoint.before(op), arguments)
        values = list(end.operands)
        Rewriter.erase_op(end)
        Rewriter.replace_op(op, [], values)


def returnable_values(module: ModuleOp) -> list[SSAValue]:
    """The results, and the tensors that lead to them."""
    ops = list(entry_of(module).body.block.ops)
    tensors = [each for op in ops for each in op.results if "tensor<" in str(each.type)]
    return list(dict.fromkeys([*tensors, *ops[-1].operands]))


def return_only(module: ModuleOp, number: int | None) -> None:
    function, values = entry_of(module), returnable_values(module)
    kept = [] if number is None else values[number : number + 1]
    Rewriter.replace_op(list(function.body.block.ops)[-1], ReturnOp(*kept))
    _retype(function, kept)


def drop_unused_arguments(module: ModuleOp) -> list[int]:
    """Gives the numbers of those that remain."""
    block = (function := entry_of(module)).body.block
    remaining = [argument.index for argument in block.args if argument.first_use]
    for argument in [argument for argument in block.args if not argument.first_use]:
        block.erase_arg(argument)
    assert block.last_op
    _retype(function, block.last_op.operands)
    return remaining


def _retype(function: FuncOp, results: Sequence[SSAValue]) -> None:
    outputs = [each.type for each in results]
    function.function_type = FunctionType.from_lists(function.body.block.arg_types, outputs)
