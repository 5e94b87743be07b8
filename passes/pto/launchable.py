"""A kernel lowered for the launcher, recording whatever could not be proved of it."""

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.dialects.func import FuncOp

from ...dialects.pto.dataflow import is_steered_by_results, steering_reads, written_parameters
from ...dialects.pto.program import Program
from ...dialects.pto_machine.record import Plan
from ..dependence import ARGUMENTS_MAY_OVERLAP
from ..machine import Machine
from .kernel import Checks, KernelLowering, has_waits


def lower_for_launch(
    program: Program, machine: Machine, *, several_blocks: bool, overlapping: bool
) -> tuple[ModuleOp, Plan]:
    """`overlapping` says that arguments may share memory."""
    for function in program.functions if overlapping else ():
        function.attributes[ARGUMENTS_MAY_OVERLAP] = UnitAttr()
    waits = has_waits(program)
    # What one core's flags promise another depends on each pipe, so no proof for a core will do.
    flagged = [
        function
        for function in program.functions
        if program.has_flags(function) and (waits or not _is_proved(function, program))
    ]
    watched = None if overlapping else written_parameters(program)
    is_checked = flagged or waits or several_blocks or program.block.size > 1
    lowering = KernelLowering(
        program, machine, checks=Checks(bool(flagged), watched) if is_checked else None
    )

    events = lowering.recorder.events if is_checked else []
    plan = Plan(
        program.target.name,
        program.block,
        events,
        (program.cube in flagged, program.vector in flagged),
        together=lowering.handshakes.spans_blocks,
        can_rehearse=not any(event.continues for event in events)
        and not is_steered_by_results(program, watched),
        reads_scalars=bool(steering_reads(program)),
    )
    return ModuleOp(list(lowering.functions)), plan


def lower_in_turns(program: Program, machine: Machine) -> ModuleOp:
    """For a launch that has passed its check, but whose pipes do not keep to program order."""
    return ModuleOp(list(KernelLowering(program, machine, in_turns=True).functions))


def _is_proved(function: FuncOp, program: Program) -> bool:
    from ..pto_sync import proves

    return proves(function, program)
