"""From a module at any level to the `det` that an emitter for a processor takes."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import PassPipeline

from ..dialects.diagnostics import ProgramError
from ..dialects.entry import find_entry, holds_pto, keep_only_reachable
from ..dialects.locations import position_of
from ..passes.machine import Machine
from ..passes.pipelines import cpu_passes, pto_lowering
from .stack_use import expect_vectors_to_fit


def lower_for_cpu(module: ModuleOp, machine: Machine, entry: str | None) -> FuncOp:
    """Works in place, and gives the entry function."""
    pto_lowering(machine, entry=entry).apply(Context(), module)
    function = find_entry(module, entry)
    keep_only_reachable(module, function)
    PassPipeline(cpu_passes(machine)).apply(Context(), module)
    expect_vectors_to_fit(module, function)
    return function


def lower_for_export(module: ModuleOp, machine: Machine, entry: str | None) -> FuncOp:
    """For code that runs without the launcher, which would check a PTO kernel's flags."""
    if holds_pto(module):
        _expect_program_order(module.clone(), entry)
    return lower_for_cpu(module, machine, entry)


def _expect_program_order(module: ModuleOp, entry: str | None) -> None:
    from ..dialects.pto.program import prepare
    from ..passes.pto_sync import proves

    program = prepare(module, entry)
    for function in program.functions:
        if not proves(function, program):
            message = (
                "expected flags that provably keep to program order, found others; "
                "pto-check-sync looks for their faults, and convert-pto-to-det drops them"
            )
            raise ProgramError(message, position_of(function))
