"""The flags and barriers planned for a trace, and the gaps between statements that hold them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import count
from typing import NamedTuple

from xdsl.dialects.func import CallOp

from ...dialects.pto_machine.actions import Action, Barrier, Flag, SetFlag, WaitFlag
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


class Phase(IntEnum):
    """The order within a gap, which keeps a set from queueing behind a wait."""

    SET = 0
    DRAIN = 1
    PRIME = 2
    WAIT = 3
    BARRIER = 4


@dataclass(eq=False)
class Sync:
    """A barrier, if the two pipes are one. Otherwise a set and a wait in one run.

    Where the wait comes first it takes the set of the run's previous pass, so the flag is also
    set once at the start of `scope` and waited for at its end. With a `depth` above 1, the trips
    of the loop that owns the run take turns at that many ids.
    """

    source: str
    destination: str
    set: Gap
    wait: Gap
    scope: tuple[Gap, Gap] | None = None
    depth: int = 1
    is_hoisted: bool = False
    """Whether one of the ops that it is for lies deeper than its run."""
    id: int = 0

    @property
    def is_barrier(self) -> bool:
        return self.source == self.destination

    def parts(self) -> Iterator[Part]:
        if self.is_barrier:
            yield Part(self, self.wait, Phase.BARRIER)
            return
        yield from (Part(self, self.set, Phase.SET), Part(self, self.wait, Phase.WAIT))
        for gap, phase in zip(self.scope or (), (Phase.PRIME, Phase.DRAIN), strict=False):
            yield from (Part(self, gap, phase, turn) for turn in range(self.depth))


class Part(NamedTuple):
    """One op of a `Sync`."""

    sync: Sync
    gap: Gap
    phase: Phase
    turn: int = 0

    @property
    def rotates_with(self) -> Loop | None:
        """The loop whose trips pick its id."""
        owner, rotates = self.gap.run.owner, self.phase in (Phase.SET, Phase.WAIT)
        return owner if rotates and self.sync.depth > 1 and isinstance(owner, Loop) else None

    @property
    def action(self) -> Action:
        sync, loop = self.sync, self.rotates_with
        if sync.is_barrier:
            return Barrier(sync.source)
        turn = loop.trip.number % sync.depth if loop else self.turn
        flag = Flag(sync.source, sync.destination, sync.id + turn)
        return SetFlag(flag) if self.phase in (Phase.SET, Phase.PRIME) else WaitFlag(flag)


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

    def splice(self, syncs: Iterable[Sync]) -> dict[Step, Part]:
        """Makes the trace what it would be with just these."""
        parts, steps = by_gap(syncs), dict[Step, Part]()
        for run in self._runs:
            run.block.clear()
            for at in range(len(run.ranks)):
                for part in parts.get(Gap(run, at), ()):
                    steps[step := Step(self.trace.function, [part.action], run.loops, {})] = part
                    run.block.append(step)
                run.block += run.statements[at : at + 1]
        return steps


def by_gap(syncs: Iterable[Sync]) -> dict[Gap, list[Part]]:
    found: dict[Gap, list[Part]] = {}
    for part in sorted((part for sync in syncs for part in sync.parts()), key=lambda it: it.phase):
        found.setdefault(part.gap, []).append(part)
    return found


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
