"""Loops, branches, calls and assertions."""

from collections.abc import Generator
from contextlib import ExitStack, contextmanager

from xdsl.dialects import func, scf
from xdsl.ir import Operation, SSAValue

from ...dialects import det
from ..checks import Check, may_run_long
from ..fields import fields_of
from .function import Flat, FunctionEmitter, Rule
from .lanes import each_lane, lane_of

_MAX_UNROLL = 64


@contextmanager
def _counting(
    f: FunctionEmitter, loop: Operation, variable: SSAValue, count: SSAValue
) -> Generator[None]:
    name = f.name(variable, "i")
    with f.lines.braces(
        f"for (uint64_t {name} = 0; (int64_t){name} < (int64_t){f[count]}; {name}++)"
    ):
        if may_run_long(loop, f.module.indexing):
            f.poll(loop)
        yield


def _emit_for(f: FunctionEmitter, op: det.ForOp) -> None:
    variable, *carried = op.body.block.args
    variables = f.variables(carried, f.share(op.initial))
    if op.unroll and 0 < (count := det.constant_integer(op.count) or 0) <= _MAX_UNROLL:
        f.lines.add(f"#pragma GCC unroll {count}")
    with _counting(f, op, variable, op.count):
        f.own(carried, variables)
        f.assign(carried, variables, f.emit_block(op.body.block))
    f.own(op.results, variables)


def _emit_parallel(f: FunctionEmitter, op: det.ParallelOp) -> None:
    with ExitStack() as loops:
        for variable, count in zip(op.body.block.args, op.counts, strict=True):
            loops.enter_context(_counting(f, op, variable, count))
        f.emit_block(op.body.block)


def _emit_if(f: FunctionEmitter, op: scf.IfOp) -> None:
    results = f.variables(op.results)
    for head, region in zip((f"if ({f[op.cond]})", "else"), op.regions, strict=True):
        if (block := region.blocks.first) is not None and (results or len(block.ops) > 1):
            with f.lines.braces(head):
                f.assign(op.results, results, f.emit_block(block))
        elif region is op.true_region:
            f.lines.add(f"{head} {{}}")
    f.own(op.results, results)


def _emit_while(f: FunctionEmitter, op: scf.WhileOp) -> None:
    before, after = op.before_region.block, op.after_region.block
    carried, results = f.variables(before.args, f.share(op.arguments)), f.variables(after.args)
    with f.lines.braces("for (;;)"):
        f.poll(op)
        f.own(before.args, carried)
        condition, *forwarded = f.emit_block(before)
        f.assign(after.args, results, forwarded)
        f.lines.add(f"if (!{condition}) break;")
        f.own(after.args, results)
        f.assign(before.args, carried, f.emit_block(after))
    f.own(op.results, results)


def _emit_keep(f: FunctionEmitter, op: det.KeepOp) -> None:
    """Nothing outlives a call, so the buffers are derived each time."""
    f.own(op.results, f.variables(op.results, f.emit_block(op.body.block)))


def call_arguments(callee: func.FuncOp, arguments: Flat, results: Flat) -> list[str]:
    """A size that a type declares is not passed."""
    types = (*callee.function_type.inputs, *callee.function_type.outputs)
    fields = (field for each in types for field in fields_of(each))
    pairs = zip(fields, [*arguments, *(f"&{name}" for name in results)], strict=True)
    return ["status", *(text for field, text in pairs if field.declared is None)]


def _emit_call(f: FunctionEmitter, op: func.CallOp) -> None:
    callee, results = f.module.functions[op.callee.string_value()], f.variables(op.results)
    arguments = call_arguments(callee, f.flat(*op.arguments), results)
    f.lines.add_list(f"if ({f.module.symbols[callee]}(", arguments, ")) return status->site->kind;")
    f.own(op.results, results)


def _emit_assert(f: FunctionEmitter, op: det.AssertOp) -> None:
    check = Check(op.kind.data, op.message.data)
    with each_lane(f, op.condition):
        f.fault_if(f"!{lane_of(f, op.condition)}", op, check, *f.flat(*op.values))


RULES: dict[type, Rule] = {
    det.ForOp: _emit_for,
    det.ParallelOp: _emit_parallel,
    det.KeepOp: _emit_keep,
    det.AssertOp: _emit_assert,
    func.CallOp: _emit_call,
    scf.IfOp: _emit_if,
    scf.WhileOp: _emit_while,
}
