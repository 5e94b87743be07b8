"""Loops, branches, calls and assertions."""

from contextlib import ExitStack

from xdsl.dialects import func, scf

from ...dialects import det
from ..checks import Check
from .function import Flat, FunctionEmitter, Rule, assigned, listed, types_of


def _starting(variables: Flat, initial: Flat) -> str:
    return ", ".join(f"{name} = {start}" for name, start in zip(variables, initial, strict=True))


def _emit_for(f: FunctionEmitter, op: det.ForOp) -> None:
    variable, *carried = op.body.block.args
    variables, results = f.variables(carried), f.variables(op.results)
    carry = f" iter_args({_starting(variables, f.share(op.initial))}) -> ({types_of(results)})"
    with f.counting(variable, op.count, results, carry if results else ""):
        f.receive(carried, variables)
        f.lines.add(f"scf.yield{listed(f.emit_block(op.body.block))}")
    f.receive(op.results, results)


def _emit_parallel(f: FunctionEmitter, op: det.ParallelOp) -> None:
    """In order, so that the first fault is the oracle's."""
    with ExitStack() as loops:
        for variable, count in zip(op.body.block.args, op.counts, strict=True):
            loops.enter_context(f.counting(variable, count, []))
        f.emit_block(op.body.block)


def _emit_if(f: FunctionEmitter, op: scf.IfOp) -> None:
    results = f.variables(op.results)
    opening = f"{assigned(results)}scf.if {f[op.cond]} -> ({types_of(results)})"
    for head, region in zip((opening, "else"), op.regions, strict=True):
        if (block := region.blocks.first) is not None:
            with f.lines.braces(head):
                f.lines.add(f"scf.yield{listed(f.emit_block(block))}")
    f.receive(op.results, results)


def _emit_while(f: FunctionEmitter, op: scf.WhileOp) -> None:
    before, after = op.before_region.block, op.after_region.block
    carried, onward, results = map(f.variables, (before.args, after.args, op.results))
    start = _starting(carried, f.share(op.arguments))
    signature = f"({types_of(carried)}) -> ({types_of(results)})"
    with f.lines.braces(f"{assigned(results)}scf.while ({start}) : {signature}"):
        f.receive(before.args, carried)
        condition, *forwarded = f.emit_block(before)
        f.lines.add(f"scf.condition({condition}){listed(forwarded)}")
    with f.lines.braces("do"):
        f.lines.add(f"^body({', '.join(f'{each}: {each.type}' for each in onward)}):")
        f.receive(after.args, onward)
        f.lines.add(f"scf.yield{listed(f.emit_block(after))}")
    f.receive(op.results, results)


def _emit_keep(f: FunctionEmitter, op: det.KeepOp) -> None:
    """Nothing outlives a call, so the buffers are derived each time."""
    f.receive(op.results, f.emit_block(op.body.block))


def _emit_call(f: FunctionEmitter, op: func.CallOp) -> None:
    results = f.variables(op.results)
    f.call_symbol(f.module.symbols[op.callee.string_value()], f.passed(op.arguments), results)
    f.receive(op.results, results)


def _emit_assert(f: FunctionEmitter, op: det.AssertOp) -> None:
    f.require(f[op.condition], op, Check(op.kind.data, op.message.data))


RULES: dict[type, Rule] = {
    det.ForOp: _emit_for,
    det.ParallelOp: _emit_parallel,
    det.KeepOp: _emit_keep,
    det.AssertOp: _emit_assert,
    func.CallOp: _emit_call,
    scf.IfOp: _emit_if,
    scf.WhileOp: _emit_while,
}
