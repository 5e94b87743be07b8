"""Replays the record of a compiled PTO run on the machine model."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...dialects.diagnostics import Fault
from ...dialects.pto_machine.actions import Work
from ...dialects.pto_machine.record import CORE_ENDED, Plan
from ...dialects.pto_machine.targets import TARGETS
from ...dialects.pto_machine.templates import filler
from ...interpreter.pto.machine import Argument, Machine, Site, Step


def replay(
    plan: Plan,
    names: Sequence[str],
    values: Sequence[Any],
    blocks: int,
    record: NDArray[np.int64],
    fault: Fault | None,
) -> bool:
    """Raises the first fault, which may be the one that cut the record short.

    Without any, it tells whether the blocks are independent.
    """
    arguments = [
        Argument(name, each.ctypes.data, each.nbytes) if each.ndim else Argument(name, 0, 0)
        for name, each in zip(names, values, strict=True)
    ]
    words: list[int] = record.tolist()
    starts, at = [list[int]() for _ in range(blocks * plan.block.size)], 0
    while at < len(words):
        starts[words[at]].append(at + 1)
        at += 2 + plan.events[words[at + 1]].holes
    sites = [Site(event.mnemonic, event.position) for event in plan.events]
    fillers = [filler(event.actions) for event in plan.events]

    def actions_at(start: int) -> Any:
        number = words[start]
        return fillers[number](iter(words[start + 1 : start + 1 + plan.events[number].holes]))

    def stream(starts: list[int]) -> Iterator[Step]:
        pending = starts[::-1]
        while pending:
            if (number := words[start := pending.pop()]) == CORE_ENDED:
                return
            actions, more = actions_at(start), list[Any]()
            while pending and plan.events[words[pending[-1]]].continues:
                more += actions_at(pending.pop())[0].accesses
            if more:
                work: Work = actions[0]
                actions = (work._replace(accesses=(*work.accesses, *more)),)
            yield Step(sites[number], actions)
        assert fault is not None
        raise fault

    machine = Machine(
        TARGETS[plan.target], plan.block, blocks, arguments, plan.flagged, together=plan.together
    )
    machine.run(map(stream, starts))
    if fault is not None:
        raise fault
    if site := machine.out_of_order:
        message = (
            f"expected flags that agree with program order, found that {site.mnemonic} runs before"
            " an earlier op on the same bytes; only the oracle can run that"
        )
        raise Fault("unavailable", message, site.position)
    return machine.blocks_are_independent
