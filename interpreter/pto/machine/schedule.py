"""Gives the cores their turns."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from ....dialects.diagnostics import Fault
from ....dialects.pto_machine.cores import Block
from ....dialects.pto_machine.targets import Target
from ....dialects.pto_machine.wording import Site
from . import reports
from .clocks import Lane
from .core import Core
from .races import Races
from .signals import Need, Signals
from .steps import Argument, Step

_REPORTED_WAITERS = 6


class _Waiting(NamedTuple):
    core: Core
    run: Iterator[tuple[Need, Site]]
    need: Need
    site: Site


class Machine:
    """One launch. `flagged` says whether the cube's function, and the vector cores', has flags.

    Cores take turns in order, each until it must wait for another or ends. One block runs after
    the other, unless they wait for each other and so must run `together`.
    """

    def __init__(
        self,
        target: Target,
        block: Block,
        blocks: int,
        arguments: Sequence[Argument],
        flagged: tuple[bool, bool],
        *,
        together: bool = False,
    ) -> None:
        self._together = together
        self._block = block
        self._blocks = blocks
        self._flagged = flagged
        self._core_names = [block.core_name(place) for place in range(block.size)]
        self._races = Races(target, arguments)
        self._signals = Signals(block, blocks)

    @property
    def blocks_are_independent(self) -> bool:
        """After a run: whether its blocks give the same result in any order, or all at once."""
        return not (self._races.shares_atomics or self._signals.have_crossed_blocks)

    @property
    def out_of_order(self) -> Site | None:
        """After a run: the first op to run before a conflicting op that its core issued earlier."""
        return self._races.out_of_order

    def run(self, streams: Iterable[Iterator[Step]]) -> None:
        """Takes each core's stream only when that core starts. A race or a hang is a `Fault`."""
        streams, count = iter(streams), self._blocks * self._block.size
        group = count if self._together else self._block.size
        for first in range(0, count, group or 1):
            self._signals = Signals(self._block, self._blocks)
            waiting: dict[int, _Waiting] = {}
            for number in range(first, first + group):
                is_flagged = self._flagged[number % self._block.size >= self._block.cubes]
                core = Core(
                    number, self._scalar_lane(number), is_flagged, self._races, self._signals
                )
                if stop := next(run := core.run(next(streams)), None):
                    waiting[number] = _Waiting(core, run, *stop)
            _take_turns(waiting)
            if waiting:
                raise self._hang(waiting)

    def _scalar_lane(self, core: int) -> Lane:
        block, place = divmod(core, self._block.size)
        return Lane(block, self._core_names[place], "S")

    def _hang(self, waiting: dict[int, _Waiting]) -> Fault:
        waiters: list[reports.Waiter] = []
        for core, _, need, site in islice(waiting.values(), _REPORTED_WAITERS):
            peer = None
            if behind := next(self._signals.missing(need), None):
                number, sent = behind
                peer = reports.Peer(self._scalar_lane(number), sent, number not in waiting)
            waiters.append(reports.Waiter(core.scalar.lane, site, need, peer, core.blocked_pipes()))
        return reports.stuck_cores(waiters, len(waiting))


def _take_turns(waiting: dict[int, _Waiting]) -> None:
    """Until none of them can go on. Those that end are removed."""
    any_ran = bool(waiting)
    while any_ran:
        any_ran = False
        for number, (core, run, need, _) in list(waiting.items()):
            if (stop := next(run, None)) is None:
                del waiting[number]
            elif stop[0] is not need:
                waiting[number] = _Waiting(core, run, *stop)
            else:
                continue
            any_ran = True
