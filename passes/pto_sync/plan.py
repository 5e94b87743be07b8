"""The flags and barriers planned for a trace, and the gaps between statements that hold them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, count
from typing import NamedTuple

from xdsl.dialects.func import CallOp

from ...dialects.pto_machine.actions import (
    Action,
    Barrier,
    Flag,
    GetToken,
    ReleaseToken,
    SetFlag,
    WaitFlag,
    Work,
)
from ...dialects.pto_machine.layouts import Number
from ...dialects.pto_machine.targets import BUFFER_TOKENS, PIPES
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
    hoists: tuple[bool, bool] = (False, False)
    """Whether the ops that its wait and its set are for lie deeper than its run."""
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


_ORDER = (SetFlag, Barrier, WaitFlag)
"""Within a gap. It keeps a set from queueing behind a wait."""


class Outline:
    """The runs of a trace. It takes the trace over. A call counts as one statement."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._runs: dict[Statement | None, list[Run]] = {}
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
        run = Run(block, list(_flattened(block)), owner, parent, loops)
        self._runs.setdefault(owner, []).append(run)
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

    def runs_in(self, statement: Statement) -> list[Run]:
        return self._runs.get(statement, [])

    def ends_of(self, flag: Flag) -> tuple[Part, Part]:
        """For a standing flag. Its first set is issued after the first work of other pipes."""
        statements = self.top.statements
        at = next(at for at, each in enumerate(statements) if not _leaves_idle(each, flag.source))
        first, last = Gap(self.top, at), Gap(self.top, len(statements))
        return Part(first, SetFlag(flag)), Part(last, WaitFlag(flag))

    def splice(self, syncs: Iterable[Sync]) -> dict[Step, Sync]:
        """Makes the trace order its steps as these would."""
        parts, steps = by_gap(part for sync in syncs for part in sync.parts()), dict[Step, Sync]()
        for run in chain.from_iterable(self._runs.values()):
            run.block.clear()
            for at in range(len(run.ranks)):
                for _, action, sync in parts.get(Gap(run, at), ()):
                    assert sync
                    actions = [_as_token(action) if sync.is_standing else action]
                    steps[step := Step(self.trace.function, actions, run.loops, {})] = sync
                    run.block.append(step)
                run.block += run.statements[at : at + 1]
        return steps


def _leaves_idle(statement: Statement, pipe: str) -> bool:
    if not isinstance(statement, Step):
        return False
    return all(isinstance(it, Work) and it.pipe not in (pipe, "S") for it in statement.actions)


def _as_token(action: SetFlag | WaitFlag | Barrier) -> Action:
    """A token orders as a standing flag does, and needs no set before its loop."""
    assert not isinstance(action, Barrier)
    source, destination, id = action.flag
    number = ((id + BUFFER_TOKENS) * len(PIPES) + PIPES.index(source)) * len(PIPES)
    number += PIPES.index(destination)
    is_set = isinstance(action, SetFlag)
    return ReleaseToken(source, number, 0) if is_set else GetToken(destination, number, 0)


def by_gap(parts: Iterable[Part]) -> dict[Gap, list[Part]]:
    found: dict[Gap, list[Part]] = {}
    for part in sorted(parts, key=lambda part: _ORDER.index(type(part.action))):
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
