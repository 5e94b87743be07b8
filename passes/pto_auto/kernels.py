"""The functions of a module, grouped by the launch that runs them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.pto import PTOOp
from ...dialects.pto.inlining import callee_of
from ...dialects.pto.program import peers_of
from ...dialects.walks import ops_in
from ..pto_sync import Trace, defined_functions, memory_of, traces
from .buffers import is_unplaced
from .tile_uses import is_local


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


class AutoCore(NamedTuple):
    trace: Trace
    functions: list[FuncOp]
    """Those that may change."""
    shared: set[str]
    """The memories that one core of the module touches in another."""


def auto_cores(module: ModuleOp) -> Iterator[AutoCore]:
    """Those of the kernels without flags. Each may be changed before the next is asked for."""
    functions = defined_functions(module)
    calls = {call: callee_of(call, functions) for call in ops_in(module, CallOp)}
    kernels = [traces(each) for each in functions if each not in calls.values()]
    shared = {memory for cores in kernels for core in cores for memory in _reached(core)}
    for cores in kernels:
        if not any(core.has_flags for core in cores):
            own = _own_functions(cores[0].function, calls)
            for at, core in enumerate(cores):
                # The code of one kind of core may lie in the other's loops.
                yield AutoCore(traced_again(core) if at else core, own, shared)


def _own_functions(kernel: FuncOp, calls: Mapping[CallOp, FuncOp]) -> list[FuncOp]:
    """With each callee that runs only as it does here: a public one may be launched by name."""
    own, counts = [kernel], Counter(calls.values())
    for caller in own:
        for call in (each for each in ops_in(caller, CallOp) if counts[calls[each]] == 1):
            passed = set(call.operands).intersection(caller.args)
            only_passes_on = len(passed) == len(call.operands) and call.parent_op() is kernel
            if only_passes_on or calls[call].sym_visibility == StringAttr("private"):
                own.append(calls[call])
    return own


def _reached(core: Trace) -> set[str]:
    """The memories of other cores that it touches."""
    touched = {memory_of(touch.access.part) for step in core.steps for touch in step.touches}
    return {memory for memory in touched if not is_local(memory, core)}


def traced_again(core: Trace) -> Trace:
    return next(each for each in traces(core.function) if each.kind == core.kind)


def separate_callees(module: ModuleOp) -> None:
    """Each call makes buffers of its own, so each gets a copy of the callee for their addresses."""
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
