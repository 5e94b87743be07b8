"""Orders the ops within each gap, so that the flag that holds things up takes no detour.

Each costs a few cycles of its pipe, which are free only while that pipe would stall anyway. So the
flag with the least slack is set first and waited for last.
"""

from functools import partial

from ...dialects.pto_machine import costs
from ...dialects.pto_machine.actions import Barrier, Flag, SetFlag
from .plan import Gap, Outline, Part, Run
from .statements import Loop, Statement, Step, walk
from .symbols import bounds

_TRIPS = (3, 3, 3)
"""How many are modelled, by the loop's depth. A deeper loop gets one."""
_DETOUR = 4 * costs.SYNC_CYCLES
"""With more slack than this, a flag's place in its gap costs nothing."""
_NEVER = 1 << 62


def in_best_order(outline: Outline, parts: dict[Gap, list[Part]]) -> dict[Gap, list[Part]]:
    model = _Model(outline, parts)
    slacks = model.slacks()

    def place(gap: Gap, at: int) -> tuple[int, int]:
        action = parts[gap][at].action
        if isinstance(action, Barrier):
            return 1, 0
        # A typical trip stands for many, so it decides first.
        typical, *_ = found = [slacks.get(jobs[at], _NEVER) for jobs in model.passes[gap]]
        slack = typical if typical < _DETOUR else _DETOUR + min(found)
        return (0, slack) if isinstance(action, SetFlag) else (2, -slack)

    return {
        gap: [each[at] for at in sorted(range(len(each)), key=partial(place, gap))]
        for gap, each in parts.items()
    }


class _Model:
    """Numbered jobs for a few trips of each loop, with the arms of a branch side by side."""

    def __init__(self, outline: Outline, parts: dict[Gap, list[Part]]) -> None:
        self._outline, self._parts = outline, parts
        self._works: dict[Step, list[tuple[str, int]]] = {}
        self._lasts: dict[str, int] = {}
        self._sets: dict[Flag, int] = {}
        self._jobs: list[tuple[int, tuple[int, ...]]] = [(0, ())]
        """The cycles of each, and the jobs that it follows."""
        self._ends = [0]
        self._pairs: list[tuple[int, int]] = []
        self.passes: dict[Gap, list[list[int]]] = {gap: [] for gap in parts}
        """The jobs of a gap's parts each time that it is passed, those of the middle trip first."""
        self._run(outline.top, 0, is_typical=True)

    def slacks(self) -> dict[int, int]:
        """For each set and wait, how much later its flag could arrive without delaying the end."""
        tails = [0] * len(self._jobs)
        for job, (cycles, earlier) in reversed(list(enumerate(self._jobs))):
            tails[job] += cycles
            for each in earlier:
                tails[each] = max(tails[each], tails[job])
        return {
            job: tails[0] - self._ends[raiser] - tails[waiter]
            for raiser, waiter in self._pairs
            for job in (raiser, waiter)
        }

    def _add(self, pipe: str, cycles: int, other: int = 0) -> int:
        earlier = self._lasts.get(pipe, 0), self._lasts.get("S", 0), other
        self._lasts[pipe] = job = len(self._jobs)
        self._jobs.append((cycles, earlier))
        self._ends.append(max(map(self._ends.__getitem__, earlier)) + cycles)
        return job

    def _run(self, run: Run, trip: int, *, is_typical: bool) -> None:
        for at in range(len(run.ranks)):
            if parts := self._parts.get(gap := Gap(run, at)):
                jobs = [self._sync(part, trip) for part in parts]
                self.passes[gap].insert(0 if is_typical else len(self.passes[gap]), jobs)
            for statement in run.statements[at : at + 1]:
                inner = self._outline.runs_in(statement)
                if isinstance(statement, Loop):
                    most = _TRIPS[len(run.loops)] if len(run.loops) < len(_TRIPS) else 1
                    for each in range(trips := min(most, statement.trip.high + 1)):
                        self._run(inner[0], each, is_typical=is_typical and each == trips // 2)
                elif inner:
                    self._branch(inner, trip, is_typical=is_typical)
                else:
                    self._work(statement)

    def _branch(self, arms: list[Run], trip: int, *, is_typical: bool) -> None:
        before, others = self._lasts, dict[str, int]()
        for arm in arms:
            others, self._lasts = self._lasts, dict(before)
            self._run(arm, trip, is_typical=is_typical)
        for pipe, last in others.items():
            self._add(pipe, 0, last)

    def _sync(self, part: Part, trip: int) -> int:
        _, action, sync = part
        if isinstance(action, Barrier):
            return self._add(action.pipe, costs.SYNC_CYCLES)
        flag = sync.flag(trip % sync.depth) if sync else action.flag
        if isinstance(action, SetFlag):
            self._sets[flag] = self._add(flag.source, costs.SYNC_CYCLES)
            return self._sets[flag]
        job = self._add(flag.destination, costs.SYNC_CYCLES, raiser := self._sets.get(flag, 0))
        self._pairs.append((raiser, job))
        return job

    def _work(self, statement: Statement) -> None:
        target = self._outline.trace.target
        for step in (each for each in walk([statement]) if isinstance(each, Step)):
            if step not in self._works:
                name = step.op.name.removeprefix("pto.")
                self._works[step] = [
                    (work.pipe, costs.work_cycles(name, work, target, lambda it: bounds(it)[1]))
                    for work in step.works
                ]
            for pipe, cycles in self._works[step]:
                self._add(pipe, cycles)
