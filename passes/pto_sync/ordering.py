"""Happens-before at each node of a graph: what each pipe, flag and token knows to be finished.

Where paths meet, an event is known if it is known on each path on which it has run.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from heapq import heapify, heappop, heappush
from typing import NamedTuple

from ...dialects.pto_machine.actions import (
    Barrier,
    GetToken,
    ReleaseToken,
    SetFlag,
    WaitFlag,
    Work,
)
from .events import Events
from .paths import Node, drains_all, pipe_of
from .statements import Loop


class State(NamedTuple):
    issued: int
    known: dict[object, int]
    """By pipe, by raised flag, and by the number of a token. Each is part of `issued`."""

    def pending(self, holder: object) -> int:
        return self.issued ^ self.known.get(holder, 0)


def _expiries(nodes: Sequence[Node]) -> dict[object, int]:
    """For each token, a node after which none takes it."""
    ends = {node.loop: at for at, node in enumerate(nodes)}
    expiries: dict[object, int] = {}
    for at, node in enumerate(nodes):
        if node.step and isinstance(node.action, GetToken):
            last = max(ends.get(loop, at) for loop in node.step.loops) if node.step.loops else at
            expiries[node.action.id] = max(last, at)
    return expiries


class Ordering:
    def __init__(self, nodes: Sequence[Node], events: Events) -> None:
        self.nodes, self.events = nodes, events
        self.event_at = [events.of_node(node) for node in nodes]
        self._own = [pipe_of(node.action) if node.action else "" for node in nodes]
        self._pipes = {"S", *filter(None, self._own)}
        self._muted: set[int] = set()
        self._expiries = _expiries(nodes)
        self.states = {0: State(0, dict.fromkeys(self._pipes, 0))}
        """As each node is reached."""
        self.states |= self._spread([0], lambda at, state: True) or {}

    def unordered(self, at: int, state: State | None = None) -> int:
        """What a node's work may conflict with, and does not know to be finished."""
        event, state = self.event_at[at], state or self.states[at]
        return 0 if event is None else self.events.suspects[event] & state.pending(self._own[at])

    def mute(self, nodes: Collection[int]) -> bool:
        """Takes out a barrier, or a flag's sets and waits, unless something would be unordered."""

        def is_safe(at: int, state: State) -> bool:
            event, bits = self.event_at[at], self.unordered(at, state)
            return event is None or not (bits and any(self.events.conflicts(event, bits)))

        self._muted.update(nodes)
        if (changed := self._spread(nodes, is_safe)) is None:
            self._muted.difference_update(nodes)
            return False
        self.states |= changed
        return True

    def _spread(
        self, starts: Collection[int], is_safe: Callable[[int, State], bool]
    ) -> dict[int, State] | None:
        """The states that change. Knowledge only ever shrinks, so the old ones are a fit start."""
        changed: dict[int, State] = {}
        heapify(heap := list(starts))
        waiting = set(starts)
        while heap:
            waiting.remove(at := heappop(heap))
            state = self._after(at, changed.get(at) or self.states[at])
            for successor in self.nodes[at].successors:
                old = changed.get(successor) or self.states.get(successor)
                is_join = self.nodes[successor].is_join
                new = self._meet(successor, old or state, state) if is_join else state
                if new != old:
                    if not is_safe(successor, new):
                        return None
                    changed[successor] = new
                    if successor not in waiting:
                        waiting.add(successor)
                        heappush(heap, successor)
        return changed

    def _meet(self, at: int, first: State, second: State) -> State:
        """Without the tokens that nothing takes any more, which would pile up."""
        issued, expiry = first.issued | second.issued, self._expiries.get
        one, not_in_one = first.known.get, issued ^ first.issued
        other, not_in_other = second.known.get, issued ^ second.issued
        known = {
            each: (one(each, 0) | not_in_one) & (other(each, 0) | not_in_other)
            for each in first.known | second.known
            if expiry(each, at) >= at
        }
        return State(issued, known)

    def _after(self, at: int, state: State) -> State:
        node, pipe, (issued, known) = self.nodes[at], self._own[at], state
        action, event = node.action, self.event_at[at]
        if action is None:
            return self._aged(state, node.loop) if node.loop and not node.is_skip else state
        if event is not None:
            issued |= 1 << event
        if isinstance(action, Work) and pipe != "S":
            return State(issued, known)
        known, done = dict(known), issued & self.events.on_pipe.get(pipe, 0)
        learnt = issued if drains_all(action) else done if pipe == "S" else 0
        if isinstance(action, WaitFlag):
            learnt |= known.pop(action.flag)
        elif isinstance(action, Barrier):
            learnt |= done
        elif isinstance(action, GetToken) and action.mode == 0 and isinstance(action.id, int):
            learnt |= known.get(action.id, 0)
        if at in self._muted:
            learnt = done if pipe == "S" else 0
        # All that is issued from here on knows what the scalar unit knows.
        for each in self._pipes - node.held if pipe == "S" else (pipe,):
            known[each] |= learnt
        if isinstance(action, SetFlag):
            known[action.flag] = known[pipe] | done
        elif isinstance(action, ReleaseToken) and at not in self._muted:
            known[action.id] = known.get(action.id, 0) | known[pipe] | done
        return State(issued, known)

    def _aged(self, state: State, loop: Loop) -> State:
        aged, depth = self.events.aged, len(loop.trip.loops)
        issued = aged(state.issued, loop, depth)
        # Many holders know the same.
        now = {
            bits: issued ^ aged(state.issued ^ bits, loop, depth)
            for bits in set(state.known.values())
        }
        return State(issued, {each: now[bits] for each, bits in state.known.items()})

    def skipped_loops(self, at: int, bit: int) -> Iterator[Loop]:
        """The loops that would have told a node's pipe of an event, had they run."""
        predecessors: dict[int, list[int]] = {}
        for index, node in enumerate(self.nodes[:at]):
            for successor in node.successors:
                predecessors.setdefault(successor, []).append(index)
        pipe = self._own[at]

        def is_pending(index: int) -> bool:
            return bool(
                self._after(index, self.states[index]).pending(pipe)
                & self.events.at_all_levels(bit)
            )

        while earlier := [
            each for each in predecessors.get(at, ()) if each < at and is_pending(each)
        ]:
            node = self.nodes[at := earlier[-1]]
            if node.loop and node.is_skip and len(earlier) == 1:
                yield node.loop
