"""`det-inline-calls`."""

from dataclasses import dataclass
from functools import cache

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from ...dialects import det
from ...dialects.diagnostics import ProgramError
from ...dialects.entry import find_entry, keep_only_reachable
from ...dialects.locations import position_of
from ...dialects.walks import ops_in
from ..builder import Builder, replace

MAX_INLINED_OPS = 200_000


@dataclass(frozen=True)
class DetInlineCalls(ModulePass):
    """Leaves only the entry function, with the body of each call and `det.keep` in its place."""

    name = "det-inline-calls"

    entry: str | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        keep_only_reachable(op, entry := find_entry(op, self.entry))
        functions = {each.sym_name.data: each for each in ops_in(op, FuncOp)}

        @cache
        def size(function: FuncOp) -> int:
            callees = (functions[call.callee.string_value()] for call in ops_in(function, CallOp))
            return len(ops_in(function)) + sum(map(size, callees))

        if len(functions) > 1 and size(entry) > MAX_INLINED_OPS:
            message = f"expected at most {MAX_INLINED_OPS} ops with calls written out"
            raise ProgramError(f"{message}, found {size(entry)}", position_of(entry))
        while calls := ops_in(entry, CallOp):
            for call in calls:
                _write_out(call, functions[call.callee.string_value()].body.block)
        for keep in ops_in(entry, det.KeepOp):
            _write_out(keep, keep.body.block)
        keep_only_reachable(op, entry)


def _write_out(op: Operation, body: Block) -> None:
    b, values = Builder(op), dict[SSAValue, SSAValue](zip(body.args, op.operands, strict=False))
    *ops, end = body.ops
    for each in ops:
        b.place(each.clone(values))
    replace(op, b.wrap([values.get(each, each) for each in end.operands]))
