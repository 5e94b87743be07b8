"""Chooses how many trips of each loop should have buffers of their own."""

from collections.abc import Iterator, Sequence

from ...dialects.pto import PTOOp
from ..pto_sync import Loop, Statement, Step, walk
from .estimates import Estimates
from .liveness import Web
from .trials import Trial
from .unrolling import can_unroll, size_of

_LEAST_GAIN = 0.03
_GAIN_PER_OP = 1e-4
"""With `_LEAST_GAIN`, the share of a loop's time that more copies of it have to save."""
_LEAST_GAIN_IN_ALL = 0.01
_FEW_OPS = 150
"""A short loop is written out in full if that adds no more."""


def choose_copies(
    estimates: Estimates, webs: Sequence[Web], most: int, growth: int
) -> dict[Loop, int]:
    """Inner loops come before those around them. At most `growth` ops are added."""
    chooser = _Chooser(estimates, webs, most, growth)
    for loop in chooser.loops:
        chooser.settle(loop)
    chooser.deepen()
    return {loop: count for loop, count in chooser.copies.items() if count > 1}


class _Chooser:
    def __init__(self, estimates: Estimates, webs: Sequence[Web], most: int, growth: int) -> None:
        self._estimates, self._most, self._growth = estimates, most, growth
        self._trial = Trial(estimates, webs)
        self.loops = [
            loop
            for loop in _inside_out(estimates.trace.body)
            if estimates.trips(loop) > 1 and loop in self._trial.rotating
            if can_unroll(loop, estimates.trace) and not _waits_for_replies(loop)
        ]
        self.copies = dict.fromkeys(self.loops, 1)
        self._added: dict[Loop, int] = {}

    def _size(self, loop: Loop) -> int:
        """In ops, with its inner loops as they are chosen so far."""
        return size_of(loop) + sum(self._added.get(each, 0) for each in _inside_out(loop.body))

    def _choices(self, loop: Loop, size: int) -> range:
        room = self._growth - sum(self._added.values())
        return range(1, min(self._most, self._estimates.trips(loop), 1 + room // size) + 1)

    def _choose(self, loop: Loop, count: int, size: int) -> None:
        self.copies[loop], self._added[loop] = count, size * (count - 1)

    def settle(self, loop: Loop) -> None:
        """On the fewest copies that are nearly as fast as any."""
        counted = self._estimates.counted_trips(loop)
        choices = self._choices(loop, size := self._size(loop))
        # Flags cannot tell a loop's first or last trip from the others, so they drain it whole.
        if counted and counted in choices and size * (counted - 1) <= _FEW_OPS:
            return self._choose(loop, counted, size)
        enough = max(self._estimates.busy([loop]).values(), default=0) * (1 + _LEAST_GAIN)
        if len(choices) == 1 or self._trial.loop_cycles(loop, self.copies) <= enough:
            return None
        times = {
            count: self._trial.loop_cycles(loop, {**self.copies, loop: count})
            * (1 + _GAIN_PER_OP * size * (count - 1))
            for count in choices
        }
        good = [
            count for count in choices if times[count] <= min(times.values()) * (1 + _LEAST_GAIN)
        ]
        # A count that divides the trips needs no test for the loop's end.
        count = next((each for each in good if counted and counted % each == 0), good[0])
        return self._choose(loop, count, size)

    def deepen(self) -> None:
        """With spare buffers, a pipe that has slack in one loop can start early on the next."""
        before = dict(self.copies)
        innermost = [loop for loop in self.loops if not any(_inside_out(loop.body))]
        is_nested = any(before[loop] > 1 for loop in self.loops if loop not in innermost)
        if len(innermost) < 2 or is_nested or not (cycles := self._trial.kernel_cycles(before)):
            return
        for loop in innermost:
            self._added[loop], counted = 0, self._estimates.counted_trips(loop)
            choices = self._choices(loop, size := self._size(loop))
            count = max((each for each in choices if counted and counted % each == 0), default=1)
            self._choose(loop, max(count, before[loop]), size)
        if (self._trial.kernel_cycles(self.copies) or cycles) > cycles * (1 - _LEAST_GAIN_IN_ALL):
            self.copies = before


def _inside_out(block: list[Statement]) -> Iterator[Loop]:
    for statement in block:
        for inner in () if isinstance(statement, Step) else statement.blocks:
            yield from _inside_out(inner)
        if isinstance(statement, Loop):
            yield statement


def _waits_for_replies(loop: Loop) -> bool:
    """The scalar unit then stalls in each trip, so the next cannot start early."""
    ops = (each.op for each in walk(loop.body) if isinstance(each.op, PTOOp))
    return {"tpush", "tpop"} <= {op.mnemonic.split("_")[0] for op in ops}
