"""How long steps and loops take, as far as that can be told without the arguments."""

from collections import Counter

from xdsl.dialects import scf

from ...dialects.pto import PTOOp
from ...dialects.pto_machine.costs import SYNC_CYCLES, work_cycles
from ...dialects.pto_machine.layouts import Number
from ..pto_sync import Branch, Loop, Statement, Step, Trace
from ..pto_sync.symbols import Substitution, bounds, unwrapped

_USUAL_TRIPS = 32
"""For a loop whose bounds are not known."""


class Estimates:
    """An extent that is not known counts as the most that it can be."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._jobs: dict[Step, list[tuple[str, int]]] = {}
        self._busy: dict[Statement, Counter[str]] = {}
        self._trips: dict[Loop, int] = {}

    def jobs(self, step: Step) -> list[tuple[str, int]]:
        """The pipe and the cycles of each of its works, with one flag or barrier."""
        if step not in self._jobs:
            op, target = step.op, self.trace.target
            assert isinstance(op, PTOOp)
            self._jobs[step] = [
                (work.pipe, work_cycles(op.mnemonic, work, target, _most) + SYNC_CYCLES)
                for work in step.works
            ]
        return self._jobs[step]

    def counted_trips(self, loop: Loop) -> int | None:
        """It makes so many, or else none because its end wrapped around."""
        if not isinstance(loop.op, scf.ForOp):
            return None
        step, room = self.trace.values[loop.op.step], unwrapped(first_room(loop))
        is_known = isinstance(step, int) and isinstance(room, int) and step > 0 and room >= 0
        return room // step + 1 if is_known else None

    def trips(self, loop: Loop) -> int:
        if loop not in self._trips:
            self._trips[loop] = self.counted_trips(loop) or min(loop.trip.high + 1, _USUAL_TRIPS)
        return self._trips[loop]

    def busy(self, block: list[Statement]) -> Counter[str]:
        """The cycles of each pipe."""
        total = Counter[str]()
        for statement in block:
            if isinstance(statement, Step):
                for pipe, cycles in self.jobs(statement):
                    total[pipe] += cycles
                continue
            if statement not in self._busy:
                times = self.trips(statement) if isinstance(statement, Loop) else 1
                once = self.busy(self.likely_block(statement))
                self._busy[statement] = Counter({pipe: once[pipe] * times for pipe in once})
            total.update(self._busy[statement])
        return total

    def likely_block(self, statement: Statement) -> list[Statement]:
        """Of a branch that can go either way, the arm with more steps."""
        assert not isinstance(statement, Step)
        if isinstance(statement, Branch) and isinstance(statement.condition, int):
            return statement.blocks[not statement.condition]
        return max(reversed(statement.blocks), key=len)


def first_room(loop: Loop) -> Number:
    """At least 0 if the loop makes any trip."""
    return Substitution({loop.trip: 0}.get)(loop.room)


def _most(number: Number) -> int:
    return max(bounds(number)[1], 0)
