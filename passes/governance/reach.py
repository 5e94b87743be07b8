"""The functions that a run can reach, in the order that gives each op its ordinal."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation

from ...dialects.entry import find_entry, holds_pto
from ...dialects.walks import ops_in


class Reach:
    """The entry comes first, with its peer if it has one, and then each callee as it is met."""

    def __init__(self, module: ModuleOp, entry: str | None) -> None:
        self.is_pto = holds_pto(module)
        self._defined = [op for op in ops_in(module, FuncOp) if not op.is_declaration]
        if self.is_pto:
            from ...dialects.pto.program import entries_of

            self.entries = entries_of(module, self._defined, entry)
        else:
            self.entries = [find_entry(module, entry)]
        self.functions = list(self.entries)
        for function in self.functions:
            callees = dict.fromkeys(map(self.callee, ops_in(function, CallOp)))
            self.functions += [each for each in callees if each and each not in self.functions]
        self.ops: list[Operation] = [op for each in self.functions for op in ops_in(each)]

    def callee(self, call: CallOp) -> FuncOp | None:
        """`None` if it has no body."""
        if self.is_pto:
            from ...dialects.pto.inlining import callee_of

            return callee_of(call, self._defined)
        name = call.callee.string_value()
        return next((each for each in self._defined if each.sym_name.data == name), None)
