"""From a module at any level to the `det` that an emitter for a processor takes."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import PassPipeline

from ..dialects.entry import find_entry, keep_only_reachable
from ..passes.machine import Machine
from ..passes.pipelines import cpu_passes, pto_lowering


def lower_for_cpu(module: ModuleOp, machine: Machine, entry: str | None) -> FuncOp:
    """Works in place, and gives the entry function."""
    pto_lowering(machine, entry=entry).apply(Context(), module)
    function = find_entry(module, entry)
    keep_only_reachable(module, function)
    PassPipeline(cpu_passes(machine)).apply(Context(), module)
    return function
