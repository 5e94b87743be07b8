"""Runs a PTO kernel: its cores move the data, and the machine says when and whether they may."""

from collections.abc import Callable, Iterator, Sequence
from threading import Event
from typing import Any

import numpy as np
from xdsl.ir import Operation

from ...dialects.pto import MEMORIES
from ...dialects.pto.descriptors import Pointer
from ...dialects.pto.handshakes import Handshakes
from ...dialects.pto.program import Program
from ...dialects.steps import LOG_ARGUMENT
from .cores import Cores, Seat
from .machine import Argument, Machine, Step
from .memories import Memories, UnwrittenStore
from .staging import Staging


def run_program(
    program: Program,
    arguments: Sequence[Any],
    blocks: int = 1,
    cancelled: Event | None = None,
    watch: Callable[[Iterator[Step]], Iterator[Step]] = iter,
) -> list[UnwrittenStore]:
    """A pointer takes a contiguous array, which is written in place, and a scalar a NumPy scalar.

    It returns a warning for each op that stored bytes that no op had written. Each core's
    steps pass through `watch` on their way to the machine.
    """
    handshakes, block = Handshakes(program), program.block
    spans = [_span(*pair) for pair in zip(program.parameters, arguments, strict=True)]
    values = [_value(*pair) for pair in enumerate(arguments)]
    cube, vector = (
        Cores(program, function, handshakes, spans, cancelled or Event()) if function else None
        for function in (program.cube, program.vector)
    )
    sizes = dict.fromkeys(MEMORIES, 0) | program.memory_sizes
    warnings: dict[Operation, UnwrittenStore] = {}
    has_log = LOG_ARGUMENT in program.parameters
    logs = iter(arguments[-1].view(np.uint64).reshape(blocks * block.size, -1) if has_log else ())

    def streams() -> Iterator[Iterator[Step]]:
        for number in range(blocks):
            staging = Staging(handshakes.fifos)
            memories = [Memories(sizes, arguments) for _ in range(block.size)]
            for each in memories:
                each.warnings = warnings
            if cube:
                memories[0].connect(memories[1:])
                seat = Seat(number, blocks, 0, 1, memories[0], staging, next(logs, None))
                yield cube.steps(seat, values)
            for sub_block, own in enumerate(memories[block.cubes :]):
                assert vector
                seat = Seat(
                    number, blocks, sub_block, block.vectors, own, staging, next(logs, None)
                )
                yield vector.steps(seat, values)

    flagged, together = flagged_cores(program), handshakes.spans_blocks
    machine = Machine(program.target, block, blocks, spans, flagged, together=together)
    # Overflow, Inf and NaN all have a stated meaning here, so NumPy has nothing to warn of.
    with np.errstate(all="ignore"):
        machine.run(map(watch, streams()))
    return list(warnings.values())


def flagged_cores(program: Program) -> tuple[bool, bool]:
    """Whether the cube's function has flags, and whether the vector cores' has."""
    cube, vector = (
        bool(each and program.has_flags(each)) for each in (program.cube, program.vector)
    )
    return cube, vector


def _span(name: str, given: Any) -> Argument:
    is_array = isinstance(given, np.ndarray)
    return Argument(name, given.ctypes.data, given.nbytes) if is_array else Argument(name, 0, 0)


def _value(place: int, given: Any) -> Any:
    if isinstance(given, np.ndarray):
        return Pointer(place, 0)
    return given
