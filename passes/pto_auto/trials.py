"""Times a core's code as if each loop had so many buffers and no two webs shared bytes."""

import math
from collections.abc import Mapping, Sequence

from ..pto_sync import Loop, Statement, Step
from .estimates import Estimates
from .liveness import Web
from .tile_uses import is_private

_ROUNDS = 3
"""How often a trial goes round a loop's buffers, before it takes the pace as steady."""
_MOST_STEPS = 5000
"""Of a trial in full."""

_Buffer = tuple[Web, tuple[int, ...]]


class Trial:
    def __init__(self, estimates: Estimates, webs: Sequence[Web]) -> None:
        self._estimates = estimates
        self._webs: dict[Step, dict[Web, bool]] = {}
        """Whether the step writes it."""
        self._turns_with: dict[Web, tuple[Loop, ...]] = {}
        self.rotating: set[Loop] = set()
        """Those with a web that passes between pipes and could have a second buffer."""
        capacities = estimates.trace.target.capacities
        for web in webs:
            can_move = not web.is_pinned and not is_private(web.home)
            has_room = can_move and 2 * len(web.home) <= capacities[web.memory]
            self._turns_with[web] = web.loops if has_room else ()
            if len({use.pipe for use in web.uses}) > 1:
                self.rotating.update(self._turns_with[web])
            for use in web.uses:
                writes = self._webs.setdefault(use.step, {})
                writes[web] = writes.get(web, False) or use.effect != "read"
        self._copies: Mapping[Loop, int] = {}
        self._is_full = False
        self._turns: dict[Loop, int] = {}
        self._free: dict[str, int] = {}
        self._written: dict[_Buffer, int] = {}
        self._touched: dict[_Buffer, int] = {}

    def _start(self, copies: Mapping[Loop, int], *, is_full: bool) -> None:
        self._copies, self._is_full = copies, is_full
        self._free, self._written, self._touched = {}, {}, {}

    def kernel_cycles(self, copies: Mapping[Loop, int]) -> int | None:
        """With every trip, or None if those are too many."""
        trace, trips = self._estimates.trace, self._estimates.trips
        if sum(math.prod(map(trips, step.loops)) for step in trace.steps) > _MOST_STEPS:
            return None
        self._start(copies, is_full=True)
        self._run(trace.body)
        return max(self._free.values(), default=0)

    def loop_cycles(self, loop: Loop, copies: Mapping[Loop, int]) -> float:
        """From its first few trips."""
        self._start(copies, is_full=False)
        trips, count, ends = self._estimates.trips(loop), copies.get(loop, 1), list[int]()
        for trip in range(min(trips, _ROUNDS * count + 1)):
            self._turns[loop] = trip % count
            self._run(loop.body)
            ends.append(max(self._free.values(), default=0))
        if len(ends) == trips:
            return ends[-1]
        return ends[-1] + (trips - len(ends)) * (ends[-1] - ends[-1 - count]) / count

    def _run(self, block: list[Statement]) -> None:
        for statement in block:
            if isinstance(statement, Step):
                self._step(statement)
            elif isinstance(statement, Loop):
                self._inner_loop(statement)
            else:
                self._run(self._estimates.likely_block(statement))

    def _inner_loop(self, loop: Loop) -> None:
        """After one round of its buffers, the other trips go at the pace of the busiest pipe."""
        count, trips = self._copies.get(loop, 1), self._estimates.trips(loop)
        before, run = dict(self._touched), trips if self._is_full else count
        for trip in range(run):
            self._turns[loop] = trip % count
            self._run(loop.body)
        if run == trips:
            return
        busy = self._estimates.busy(loop.body)
        rest = (trips - run) * max(busy.values(), default=0)

        for pipe in busy:
            self._free[pipe] += rest
        for buffer, end in self._touched.items():
            if end != before.get(buffer):
                self._touched[buffer] += rest
                if self._written.get(buffer, 0) > before.get(buffer, 0):
                    self._written[buffer] += rest

    def _step(self, step: Step) -> None:
        free, written, touched = self._free, self._written, self._touched
        buffers = [
            ((web, tuple([self._turns.get(loop, 0) for loop in self._turns_with[web]])), writes)
            for web, writes in self._webs.get(step, {}).items()
        ]
        end = free.get("S", 0)
        for buffer, writes in buffers:
            end = max(end, (touched if writes else written).get(buffer, 0))
        for pipe, cycles in self._estimates.jobs(step):
            free[pipe] = end = max(end, free.get(pipe, 0)) + cycles
        for buffer, writes in buffers:
            touched[buffer] = max(touched.get(buffer, 0), end)
            if writes:
                written[buffer] = end
