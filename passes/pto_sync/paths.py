"""Unfolds a trace into a finite graph, with a copy of each step for each situation that reaches it.

A situation is which flags are up and what is known about conditions, so in the graph every id
is a constant, and each wait comes after its set. Faults of the flags themselves show here.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ...dialects.pto_machine.actions import (
    Action,
    Await,
    Barrier,
    Flag,
    GetToken,
    ReleaseToken,
    SetFlag,
    Signal,
    TilePart,
    WaitFlag,
    Work,
)
from ...dialects.pto_machine.targets import FLAG_IDS
from .conditions import Conditions, Known
from .statements import Branch, Loop, Statement, Step, is_flag

_MAX_SITUATIONS = 512
"""At one point of the program."""


class TooManyPaths(Exception):
    pass


@dataclass(eq=False, slots=True)
class Node:
    """One action of a step. Without one, it starts or ends a trip of `loop`, or paths meet here."""

    step: Step | None = None
    action: Action | None = None
    held: frozenset[str] = frozenset()
    """The pipes that stand at a wait whose set is still to be issued."""
    loop: Loop | None = None
    is_skip: bool = False
    """Whether it passes `loop` by. If not, it leads to the loop's next trip."""
    is_join: bool = False
    successors: list[int] = field(default_factory=list[int])


class Issued(NamedTuple):
    step: Step
    action: Action


class FlagFault(NamedTuple):
    kind: Literal["set twice", "left set", "hang", "high id", "unknown id", "long wait"]
    """The last two are undecided."""
    at: Statement | None
    """Where it shows, if before the function's end."""
    culprits: tuple[Issued, ...] = ()
    """The set that raised the flag, the waits that hold their pipes, or the op with the id."""


class _Situation(NamedTuple):
    known: Known = frozenset()
    raised: frozenset[Flag] = frozenset()
    queued: tuple[Issued, ...] = ()


_Front = list[tuple[_Situation, int]]
"""Each with the last node of its path."""


def pipe_of(action: Action) -> str:
    if isinstance(action, SetFlag | WaitFlag):
        pipe = action.flag.source if isinstance(action, SetFlag) else action.flag.destination
    else:
        pipe = action.pipe
    return "S" if pipe == "ALL" else pipe


class Paths:
    """`memory` is as for `Conditions`, and `budget` limits the nodes."""

    def __init__(self, body: list[Statement], memory: int | None, budget: int) -> None:
        self._conditions, self._budget = Conditions(body, memory), budget
        self.nodes, self._parents = [Node()], [0]
        self.faults: dict[FlagFault, None] = {}
        self.keeps_program_order = True
        for situation, last in self._block(body, [(_Situation(), 0)]):
            if situation.queued:
                self._hang(situation, None)
            else:
                for flag in situation.raised:
                    self._still_up("left set", None, flag, last)

    def _add(self, node: Node, *predecessors: int) -> int:
        if len(self.nodes) > self._budget:
            raise TooManyPaths
        for each in predecessors:
            self.nodes[each].successors.append(len(self.nodes))
        self.nodes.append(node)
        self._parents.append(predecessors[0])
        return len(self.nodes) - 1

    def _joined(self, front: _Front) -> _Front:
        lasts: dict[_Situation, list[int]] = {}
        for situation, last in front:
            lasts.setdefault(situation, []).append(last)
        if len(lasts) > _MAX_SITUATIONS:
            raise TooManyPaths
        return [
            (situation, self._add(Node(is_join=True), *each) if len(each) > 1 else each[0])
            for situation, each in lasts.items()
        ]

    def _block(self, block: list[Statement], front: _Front) -> _Front:
        for statement in block:
            if isinstance(statement, Step):
                count = len(front)
                for action in statement.actions:
                    front = [new for old in front for new in self._action(statement, action, *old)]
                if len(front) <= count:
                    continue
            elif isinstance(statement, Loop):
                front = self._loop(statement, front)
            elif isinstance(statement, Branch):
                front = self._branch(statement, front)
            else:
                front = self._block(statement.blocks[0], front)
            if any(situation.known for situation, _ in front):
                after = self._conditions.after
                front = [
                    (each._replace(known=after(statement, each.known)), at) for each, at in front
                ]
            front = self._joined(front)
        return front

    def _branch(self, branch: Branch, front: _Front) -> _Front:
        arms: tuple[_Front, _Front] = [], []
        for situation, last in front:
            for holds, known in self._conditions.outcomes(branch.condition, situation.known):
                arms[not holds].append((situation._replace(known=known), last))
        return [
            each
            for block, arm in zip(branch.blocks, arms, strict=True)
            for each in self._block(block, self._joined(arm))
        ]

    def _loop(self, loop: Loop, front: _Front) -> _Front:
        heads: dict[_Situation, int] = {}
        exits: _Front = []
        is_first = True
        while front:
            entered: _Front = []
            for old, last in front:
                for starts, known in self._conditions.turn(loop, old.known, is_first=is_first):
                    situation = old._replace(known=known)
                    if starts and old.queued and not is_first:
                        self._hang(old, loop)
                        continue
                    is_marked = starts != is_first
                    at = self._add(Node(loop=loop, is_skip=is_first), last) if is_marked else last
                    if not starts:
                        exits.append((situation, at))
                    elif situation in heads:
                        self.nodes[at].successors.append(heads[situation])
                    else:
                        heads[situation] = self._add(Node(is_join=True), at)
                        entered.append((situation, heads[situation]))
            front, is_first = self._block(loop.body, entered) if entered else [], False
        return exits

    def _action(self, step: Step, action: Action, situation: _Situation, last: int) -> _Front:
        if isinstance(action, Signal | Await):
            return [(situation, last)]
        front: _Front = []
        for settled, known in self._settle(action, situation.known):
            now = situation if known is situation.known else situation._replace(known=known)
            if isinstance(settled, SetFlag | WaitFlag):
                if not isinstance(settled.flag.id, int):
                    self.faults[FlagFault("unknown id", step)] = None
                    continue
                # A run stops here. Negative ids go unreported: any `remsi` of an argument has some.
                if not 0 <= settled.flag.id < FLAG_IDS and is_flag(step.op):
                    if settled.flag.id > 0:
                        self.faults[FlagFault("high id", step, (Issued(step, settled),))] = None
                    continue
            front += self._issue(Issued(step, settled), now, last)
        return front

    def _settle(self, action: Action, known: Known) -> list[tuple[Action, Known]]:
        """With constant ids and addresses, where these take few values."""
        cases = self._conditions.cases
        if isinstance(action, SetFlag | WaitFlag) and not isinstance(action.flag.id, int):
            return [
                (type(action)(action.flag._replace(id=id)) if isinstance(id, int) else action, then)
                for id, then in cases(action.flag.id, known)
            ]
        if isinstance(action, GetToken | ReleaseToken):
            return [(action._replace(id=id), then) for id, then in cases(action.id, known)]
        found: list[tuple[Action, Known]] = [(action, known)]
        if not isinstance(action, Work) or self._conditions.is_coarse:
            return found
        for at, access in enumerate(action.accesses):
            if isinstance(part := access.part, TilePart) and not isinstance(part.address, int):
                found = [
                    (_moved(work, at, address), then)
                    for work, before in found
                    for address, then in cases(part.address, before)
                ]
        return found

    def _issue(self, issued: Issued, situation: _Situation, last: int) -> _Front:
        step, action = issued
        if not situation.queued and not _must_wait(action, situation.raised):
            return [self._run(issued, situation, last)]
        self.keeps_program_order = False
        if isinstance(action, GetToken | ReleaseToken):
            self.faults[FlagFault("long wait", step, _heads(situation.queued))] = None
            return []
        situation = situation._replace(queued=(*situation.queued, issued))
        while ready := next(_runnable(situation), None):
            queued = [each for each in situation.queued if each is not ready]
            if _overtakes(ready.action, situation):
                self.faults[FlagFault("long wait", step, _heads(situation.queued))] = None
                return []
            situation, last = self._run(ready, situation._replace(queued=tuple(queued)), last)
        if any(pipe_of(each.action) == "S" for each in situation.queued):
            self._hang(situation, step)
            return []
        return [(situation, last)]

    def _run(self, issued: Issued, situation: _Situation, last: int) -> tuple[_Situation, int]:
        step, action = issued
        if isinstance(action, SetFlag):
            if action.flag in situation.raised:
                self._still_up("set twice", step, action.flag, last)
            situation = _Situation(
                situation.known, situation.raised | {action.flag}, situation.queued
            )
        elif isinstance(action, WaitFlag):
            situation = _Situation(
                situation.known, situation.raised - {action.flag}, situation.queued
            )
        node = Node(step, action)
        if situation.queued:
            node.held = frozenset(pipe_of(each.action) for each in situation.queued)
        return situation, self._add(node, last)

    def _still_up(
        self, kind: Literal["set twice", "left set"], at: Step | None, flag: Flag, last: int
    ) -> None:
        while not (isinstance(raiser := self.nodes[last].action, SetFlag) and raiser.flag == flag):
            last = self._parents[last]
        step = self.nodes[last].step
        assert step
        self.faults[FlagFault(kind, at, (Issued(step, raiser),))] = None

    def _hang(self, situation: _Situation, at: Statement | None) -> None:
        heads = _heads(situation.queued)
        waits = (action for _, action in heads if isinstance(action, WaitFlag))
        sources = {pipe_of(wait): pipe_of(SetFlag(wait.flag)) for wait in waits}
        pipe = pipe_of(heads[0].action)
        for _ in heads:
            pipe = sources.get(pipe, "")
        # A later trip could still set the flag, unless the pipes wait for each other.
        kind = "long wait" if isinstance(at, Loop) and pipe not in sources else "hang"
        self.faults[FlagFault(kind, at, heads)] = None


def drains_all(action: Action) -> bool:
    if isinstance(action, SetFlag):
        return action.flag.source == "ALL"
    return isinstance(action, Barrier) and action.pipe == "ALL"


def _must_wait(action: Action, raised: frozenset[Flag]) -> bool:
    return isinstance(action, WaitFlag) and action.flag not in raised


def _overtakes(action: Action, situation: _Situation) -> bool:
    """Whether it sets a flag again that a held pipe has been told to lower, and has not yet."""
    if not isinstance(action, SetFlag) or action.flag not in situation.raised:
        return False
    waits = (each for _, each in situation.queued if isinstance(each, WaitFlag))
    return any(each.flag == action.flag for each in waits)


def _firsts(queued: tuple[Issued, ...]) -> list[Issued]:
    firsts: dict[str, Issued] = {}
    for each in queued:
        firsts.setdefault(pipe_of(each.action), each)
    return list(firsts.values())


def _heads(queued: tuple[Issued, ...]) -> tuple[Issued, ...]:
    return tuple(each for each in _firsts(queued) if isinstance(each.action, WaitFlag))


def _runnable(situation: _Situation) -> Iterator[Issued]:
    for each in _firsts(situation.queued):
        is_stalled = drains_all(each.action) and len(situation.queued) > 1
        if not is_stalled and not _must_wait(each.action, situation.raised):
            yield each


def _moved(work: Action, at: int, address: object) -> Action:
    assert isinstance(work, Work)
    accesses = list(work.accesses)
    part = accesses[at].part
    assert isinstance(part, TilePart)
    accesses[at] = accesses[at]._replace(part=part._replace(address=address))
    return work._replace(accesses=tuple(accesses))
