"""The functions of a module, grouped by the launch that runs them."""

from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.pto import PTOOp
from ...dialects.pto.inlining import callee_of
from ...dialects.pto.program import peers_of
from ...dialects.walks import ops_in
from ..pto_sync import Trace, defined_functions, traces
from .buffers import is_unplaced


@dataclass
class Kernel:
    entries: list[FuncOp]
    """A function that none calls, and its peer on the other kind of core if it has one."""
    calls: dict[CallOp, FuncOp]

    @property
    def functions(self) -> list[FuncOp]:
        return list(dict.fromkeys((*self.entries, *self.calls.values())))

    def ops(self) -> list[PTOOp]:
        return [op for function in self.functions for op in ops_in(function, PTOOp)]

    def traces(self) -> list[Trace]:
        return [core for entry in self.entries for core in traces(entry)]

    def may_repeat(self, op: Operation) -> bool:
        """Whether it lies in a loop or in a callee."""
        holder = op.parent_op()
        while holder and not isinstance(holder, FuncOp | scf.ForOp | scf.WhileOp):
            holder = holder.parent_op()
        return holder not in self.entries


def kernels_of(module: ModuleOp) -> list[Kernel]:
    functions = defined_functions(module)
    calls = {
        each: {op: callee_of(op, functions) for op in ops_in(each, CallOp)} for each in functions
    }
    called = {callee for each in calls.values() for callee in each.values()}
    roots, kernels = [each for each in functions if each not in called], list[Kernel]()
    for root in roots:
        if not any(root in kernel.entries for kernel in kernels):
            kernels.append(kernel := Kernel([root, *peers_of(root, roots)], {}))
            reached = list(kernel.entries)
            for function in reached:
                kernel.calls |= calls[function]
                reached += [
                    each for each in dict.fromkeys(calls[function].values()) if each not in reached
                ]
    return kernels


def separate_callees(module: ModuleOp) -> None:
    """Each call of a function makes buffers of its own, so each gets a copy to hold their addresses."""
    while call := _shared_call(module):
        functions = defined_functions(module)
        callee, names = callee_of(call, functions), {each.sym_name.data for each in functions}
        copy, number = callee.clone(), 1
        for original, cloned in zip(callee.walk(), copy.walk(), strict=True):
            cloned.location = original.location
        while (name := f"{callee.sym_name.data}_{number}") in names:
            number += 1
        copy.sym_name, copy.sym_visibility = StringAttr(name), StringAttr("private")
        call.callee = SymbolRefAttr(name)
        Rewriter.insert_op(copy, InsertPoint.after(callee))


def _shared_call(module: ModuleOp) -> CallOp | None:
    """One whose callee has another call too, and reaches an allocation without an address."""
    kernels = kernels_of(module)
    calls = {call: callee for kernel in kernels for call, callee in kernel.calls.items()}
    needy = [
        each for each in dict.fromkeys(calls.values()) if any(map(is_unplaced, ops_in(each, PTOOp)))
    ]
    for function in needy:
        own = [call for call, callee in calls.items() if callee is function]
        if len(own) > 1:
            for kernel in kernels:
                kernel.traces()  # It refuses recursion, and more copies than inlining allows.
            return own[1]
        needy += [
            each for each in set(calls.values()) if each.is_ancestor(own[0]) and each not in needy
        ]
    return None
