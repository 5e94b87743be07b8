"""Chooses how many trips of each loop should have buffers of their own."""

from collections.abc import Iterator, Mapping, Sequence

from ..pto_sync import Loop, Statement, Step
from .estimates import Estimates
from .liveness import Web
from .tile_uses import is_private
from .unrolling import can_unroll, size_of

_GOOD_ENOUGH = 1.03
"""Fewer copies win if they are at most this much slower than the best."""
_ROUNDS = 2
"""How often a trial goes round the buffers, before it takes the pace as steady."""

_Buffer = tuple[Web, tuple[int, ...]]


def choose_copies(
    estimates: Estimates, webs: Sequence[Web], most: int, growth: int
) -> dict[Loop, int]:
    """Inner loops come before those around them. At most `growth` ops are added."""
    trial, copies = _Trial(estimates, webs), dict[Loop, int]()
    added: dict[Loop, int] = {}
    for loop in _inside_out(estimates.trace.body):
        trips, counted = estimates.trips(loop), estimates.counted_trips(loop)
        if trips == 1 or loop not in trial.rotating or not can_unroll(loop, estimates.trace):
            continue
        size = size_of(loop) + sum(
            ops for inner, ops in added.items() if loop.op.is_ancestor(inner.op)
        )
        limit = min(most, trips, 1 + (growth - sum(added.values())) // size)
        if limit < 2:
            continue
        times = {1: trial.cycles(loop, copies)}
        bound = max(estimates.busy([loop]).values(), default=0)
        if times[1] <= bound * _GOOD_ENOUGH:
            continue
        times |= {
            count: trial.cycles(loop, {**copies, loop: count}) for count in range(2, limit + 1)
        }
        good = [count for count in times if times[count] <= min(times.values()) * _GOOD_ENOUGH]
        # A count that divides the trips needs no test for the loop's end.
        count = next((each for each in good if counted and counted % each == 0), good[0])
        if count > 1:
            copies[loop], added[loop] = count, size * (count - 1)
    return copies


def _inside_out(block: list[Statement]) -> Iterator[Loop]:
    for statement in block:
        for inner in () if isinstance(statement, Step) else statement.blocks:
            yield from _inside_out(inner)
        if isinstance(statement, Loop):
            yield statement


class _Trial:
    """Times a few trips of a loop as if no two webs shared bytes, and extends that to all trips."""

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
        self._turns: dict[Loop, int] = {}
        self._free: dict[str, int] = {}
        self._written: dict[_Buffer, int] = {}
        self._touched: dict[_Buffer, int] = {}

    def cycles(self, loop: Loop, copies: Mapping[Loop, int]) -> float:
        self._copies, self._free, self._written, self._touched = copies, {}, {}, {}
        trips, count, ends = self._estimates.trips(loop), copies.get(loop, 1), list[int]()
        for trip in range(min(trips, (_ROUNDS + 1) * count + 1)):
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
        count, before = self._copies.get(loop, 1), dict(self._touched)
        for trip in range(count):
            self._turns[loop] = trip
            self._run(loop.body)
        busy = self._estimates.busy(loop.body)
        rest = (self._estimates.trips(loop) - count) * max(busy.values(), default=0)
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
