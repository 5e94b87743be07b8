"""The flags and barriers planned for a trace, and the gaps between statements that hold them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from xdsl.dialects.func import CallOp

from ...dialects.pto_machine.actions import Barrier, Flag, SetFlag, WaitFlag
from ...dialects.pto_machine.layouts import Number
from .statements import Loop, Scope, Statement, Step, Trace, walk


@dataclass(eq=False)
class Run:
    """Statements that run in a row. Gap n lies before the nth, and one more after the last."""

    block: list[Statement]
    """The trace's own list, which also gets the planned steps."""
    statements: list[Statement]
    owner: Statement | None
    parent: Gap | None
    """The gap before its owner."""
    loops: tuple[Loop, ...]
    ranks: list[int] = field(default_factory=list[int])
    """Of its gaps, among all in program order."""


class Gap(NamedTuple):
    run: Run
    at: int

    @property
    def rank(self) -> int:
        return self.run.ranks[self.at]

    @property
    def next(self) -> Gap:
        return Gap(self.run, self.at + 1)


@dataclass(eq=False)
class Sync:
    """A barrier, if the two pipes are one. Otherwise a set and a wait in one run.

    With a `depth` above 1, the trips of the loop that owns the run take turns at that many ids.
    """

    source: str
    destination: str
    set: Gap
    wait: Gap
    depth: int = 1
    is_hoisted: bool = False
    """Whether one of the ops that it is for lies deeper than its run."""
    id: int = 0

    @property
    def is_barrier(self) -> bool:
        return self.source == self.destination

    @property
    def is_standing(self) -> bool:
        """Whether the wait comes first, and takes the set of an earlier trip.

        Such a flag is also set at the function's start, and waited for at its end.
        """
        return not self.is_barrier and self.wait.at < self.set.at

    def flag(self, turn: Number) -> Flag:
        return Flag(self.source, self.destination, self.id + turn)

    def parts(self) -> list[Part]:
        if self.is_barrier:
            return [Part(self.wait, Barrier(self.source), self)]
        flag = self.flag(self.wait.run.loops[-1].trip.number % self.depth if self.depth > 1 else 0)
        return [Part(self.set, SetFlag(flag), self), Part(self.wait, WaitFlag(flag), self)]


class Part(NamedTuple):
    """One op. Without a `sync`, it is the first set or the last wait of a standing flag."""

    gap: Gap
    action: SetFlag | WaitFlag | Barrier
    sync: Sync | None = None


_ORDER = (SetFlag, WaitFlag, Barrier)
"""Within a gap. It keeps a set from queueing behind a wait."""


class Outline:
    """The runs of a trace. It takes the trace over. A call counts as one statement."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._runs: list[Run] = []
        self._before: dict[Step, Gap] = {}
        self._ranks = count()
        self.top = self._survey(trace.body, None, None, ())

    def _survey(
        self,
        block: list[Statement],
        owner: Statement | None,
        parent: Gap | None,
        loops: tuple[Loop, ...],
    ) -> Run:
        self._runs.append(run := Run(block, list(_flattened(block)), owner, parent, loops))
        for at, statement in enumerate(run.statements):
            run.ranks.append(next(self._ranks))
            if isinstance(statement, Step | Scope):
                steps = (each for each in walk([statement]) if isinstance(each, Step))
                self._before |= dict.fromkeys(steps, Gap(run, at))
                continue
            inside = (*loops, statement) if isinstance(statement, Loop) else loops
            for inner in statement.blocks:
                self._survey(inner, statement, Gap(run, at), inside)
        run.ranks.append(next(self._ranks))
        return run

    def gaps_before(self, first: Step, second: Step) -> tuple[Gap, Gap]:
        """Before the statements that hold them, in the innermost run that holds both."""
        around = {gap.run: gap for gap in outwards(self._before[first])}
        return next(
            (around[gap.run], gap) for gap in outwards(self._before[second]) if gap.run in around
        )

    def by_gap(self, syncs: Sequence[Sync]) -> dict[Gap, list[Part]]:
        parts = [part for sync in syncs for part in sync.parts()]
        start, end = Gap(self.top, 0), Gap(self.top, len(self.top.statements))
        for flag in standing_flags(syncs):
            parts += (Part(start, SetFlag(flag)), Part(end, WaitFlag(flag)))
        found: dict[Gap, list[Part]] = {}
        for part in sorted(parts, key=lambda part: _ORDER.index(type(part.action))):
            found.setdefault(part.gap, []).append(part)
        return found

    def splice(self, syncs: Sequence[Sync]) -> dict[Step, Part]:
        """Makes the trace what it would be with just these."""
        parts, steps = self.by_gap(syncs), dict[Step, Part]()
        for run in self._runs:
            run.block.clear()
            for at in range(len(run.ranks)):
                for part in parts.get(Gap(run, at), ()):
                    steps[step := Step(self.trace.function, [part.action], run.loops, {})] = part
                    run.block.append(step)
                run.block += run.statements[at : at + 1]
        return steps


def standing_flags(syncs: Iterable[Sync]) -> list[Flag]:
    standing = (sync for sync in syncs if sync.is_standing)
    return sorted({sync.flag(turn) for sync in standing for turn in range(sync.depth)})


def outwards(gap: Gap | None) -> Iterator[Gap]:
    while gap:
        yield gap
        gap = gap.run.parent


def _flattened(block: list[Statement]) -> Iterator[Statement]:
    for statement in block:
        if isinstance(statement, Scope) and not isinstance(statement.op, CallOp):
            yield from _flattened(statement.blocks[0])
        else:
            yield statement
