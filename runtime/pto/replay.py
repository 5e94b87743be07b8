"""Replays the record of a compiled PTO run on the machine model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, chain, count
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ...dialects.diagnostics import Fault
from ...dialects.pto_machine.actions import GlobalPart, Work
from ...dialects.pto_machine.record import CORE_ENDED, Plan
from ...dialects.pto_machine.targets import TARGETS
from ...dialects.pto_machine.templates import filler
from ...interpreter.pto.machine import Argument, Machine, Site, Step
from ...interpreter.pto.machine.footprints import of_array, union

if TYPE_CHECKING:
    from .launch import Touched


def replay(
    plan: Plan,
    names: Sequence[str],
    values: Sequence[Any],
    blocks: int,
    record: NDArray[np.int64],
    fault: Fault | None,
) -> tuple[bool, NDArray[np.int64] | None]:
    """Raises the first fault, which may be the one that cut the record short.

    Without any, it tells whether the blocks are independent, and gives a schedule if program order
    will not do.
    """
    arguments = [
        Argument(name, each.ctypes.data, each.nbytes) if each.ndim else Argument(name, 0, 0)
        for name, each in zip(names, values, strict=True)
    ]
    launch = TARGETS[plan.target], plan.block, blocks, arguments, plan.flagged
    machine = Machine(*launch, together=plan.together)
    machine.run(_streams(plan, blocks, record, fault))
    if fault is not None:
        raise fault
    if (site := machine.out_of_order) is None:
        return machine.blocks_are_independent, None
    if not plan.can_rehearse:
        message = (
            f"expected flags that keep to program order in a kernel that its own results steer, "
            f"found that {site.mnemonic} overtakes an op on the same bytes; use the oracle"
        )
        raise Fault("unavailable", message, site.position)
    streams = _streams(plan, blocks, record, None)
    return False, _schedule(Machine(*launch, together=plan.together), list(streams))


def _schedule(machine: Machine, streams: Sequence[Iterator[Step]]) -> NDArray[np.int64]:
    entries, turns = [list[int]() for _ in streams], count()

    def noting(stream: Iterator[Step], own: list[int]) -> Iterator[Step]:
        for step in stream:
            place = len(own)
            own += [0, 0] * any(isinstance(action, Work) for action in step.actions)
            yield step._replace(perform=partial(note, own, place))

    def note(own: list[int], place: int) -> None:
        own[place] = next(turns)

    machine.run(map(noting, streams, entries, strict=True))
    starts = accumulate(map(len, entries[:-1]), initial=1 + len(entries))
    return np.array([0, *starts, *chain.from_iterable(entries)], np.int64)


def touched_bytes(plan: Plan, blocks: int, record: NDArray[np.int64]) -> Touched:
    """Of a run without faults."""
    parts = defaultdict[tuple[int, bool], set[GlobalPart]](set)
    for step in chain.from_iterable(_streams(plan, blocks, record, None)):
        works = (action for action in step.actions if isinstance(action, Work))
        for mode, part, _ in (access for work in works for access in work.accesses):
            if isinstance(part, GlobalPart) and part.rows and part.cols:
                parts[part.argument, mode != "read"].add(part)
    return {key: union(of_array(part, 0) for part in each) for key, each in parts.items()}


def _streams(
    plan: Plan, blocks: int, record: NDArray[np.int64], fault: Fault | None
) -> Iterator[Iterator[Step]]:
    """Each core's steps. One that the fault cut short raises it."""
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

    return map(stream, starts)
