"""Orders the ops within each gap, so that the flag that holds things up takes no detour.

Each costs a few cycles of its pipe, which are free only while that pipe would stall anyway. So the
wait that ends last comes last, and the set that is waited for longest comes first.
"""

from collections import defaultdict

from ...dialects.pto_machine import costs
from ...dialects.pto_machine.actions import Barrier, SetFlag
from .plan import Gap, Outline, Part, Run, Sync
from .statements import Loop, Statement, Step, walk
from .symbols import bounds

_TRIPS = (3, 3, 2, 2)
"""How many are modelled, by the loop's depth. A deeper loop gets one."""


def in_best_order(outline: Outline, parts: dict[Gap, list[Part]]) -> dict[Gap, list[Part]]:
    clock = _Clock(outline, parts)
    clock.run(outline.top)

    def urgency(part: Part) -> tuple[int, int]:
        if isinstance(part.action, Barrier):
            return 1, 0
        if isinstance(part.action, SetFlag):
            return 0, -clock.stalls[part.sync] if part.sync else clock.first_waits[part.action.flag]
        return 2, clock.stalls[part.sync] if part.sync else clock.raised[part.action.flag]

    return {gap: sorted(each, key=urgency) for gap, each in parts.items()}


class _Clock:
    """Models a few trips of each loop, and both arms of each branch."""

    def __init__(self, outline: Outline, parts: dict[Gap, list[Part]]) -> None:
        self._outline, self._parts = outline, parts
        self._free = defaultdict[str, int](int)
        self._cycles: dict[Step, list[tuple[str, int]]] = {}
        self.raised = defaultdict[object, int](int)
        self.first_waits = defaultdict[object, int](int)
        self.stalls = defaultdict[Sync, int](int)
        """How long after its pipe came to the gap each flag arrived, in the last trip."""

    def run(self, run: Run) -> None:
        for at in range(len(run.ranks)):
            self._pass(self._parts.get(Gap(run, at), []))
            for statement in run.statements[at : at + 1]:
                inner = self._outline.runs_in(statement)
                is_repeated = isinstance(statement, Loop) and len(run.loops) < len(_TRIPS)
                for each in inner * (_TRIPS[len(run.loops)] if is_repeated else 1):
                    self.run(each)
                if not inner:
                    self._work(statement)

    def _pass(self, parts: list[Part]) -> None:
        free, arrivals = self._free, dict[str, int]()
        for _, action, sync in parts:
            if isinstance(action, Barrier) or not sync:
                continue
            flag = sync.flag(0)
            if isinstance(action, SetFlag):
                self.raised[flag] = max(free[flag.source], free["S"])
            else:
                self.first_waits.setdefault(flag, len(self.first_waits))
                self.stalls[sync] = self.raised[flag] - free[flag.destination]
                arrivals[flag.destination] = max(
                    arrivals.get(flag.destination, 0), self.raised[flag]
                )
        for pipe, arrival in arrivals.items():
            free[pipe] = max(free[pipe], arrival)

    def _work(self, statement: Statement) -> None:
        target = self._outline.trace.target
        for step in (each for each in walk([statement]) if isinstance(each, Step)):
            if step not in self._cycles:
                name = step.op.name.removeprefix("pto.")
                self._cycles[step] = [
                    (work.pipe, costs.work_cycles(name, work, target, lambda it: bounds(it)[1]))
                    for work in step.works
                ]
            for pipe, cycles in self._cycles[step]:
                self._free[pipe] = max(self._free[pipe], self._free["S"]) + cycles
