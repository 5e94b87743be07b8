"""Runs a PTO kernel for its timeline alone, without data where that takes the same steps."""

from collections.abc import Iterator, Sequence
from typing import Any

from ...dialects.pto.dataflow import is_steered_by_results, written_parameters
from ...dialects.pto.program import Program, pto_ops
from .machine import Step
from .oracle import flagged_cores, run_program
from .timeline import Simulation, Timeline


def time_program(
    program: Program, arguments: Sequence[Any], blocks: int, *, overlapping: bool, check: bool
) -> Timeline:
    """Takes arguments as `run_program` does, and leaves them as they were."""
    written = written_parameters(program)
    with_data = is_steered_by_results(program, None if overlapping else written)
    simulation = Simulation(program.target, program.block, blocks, flagged_cores(program))

    def watch(steps: Iterator[Step]) -> Iterator[Step]:
        steps = simulation.watch(steps)
        return steps if with_data else _without_data(steps, check)

    ops = (op for function in program.functions for op in pto_ops(function))
    writes = with_data or any(op.mnemonic == "store" for op in ops)
    saved = [(arguments[number], arguments[number].copy()) for number in written if writes]
    try:
        run_program(program, arguments, blocks, watch=watch)
    finally:
        for array, contents in saved:
            array[...] = contents
    return simulation.finish()


def _without_data(steps: Iterator[Step], check: bool) -> Iterator[Step]:
    for step in steps:
        if step.perform and step.site.mnemonic == "tgetval":
            # The core needs some result, though none that matters.
            step.perform()
        if check:
            yield Step(step.site, step.actions)
