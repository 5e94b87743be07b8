"""Places the webs of one memory so that those that share bytes are far apart in time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..pto_sync import Loop, Statement, Step
from .estimates import Estimates
from .liveness import Web
from .tile_uses import is_private

_Array = NDArray[Any]

_BARRIER_CYCLES = 1
"""What sharing costs where one pipe's own order nearly settles it."""
_FORBIDDEN = 1 << 46
_LARGEST_COST = 1 << 30
"""Costs are whole numbers, so that equal sums tie, and no sum of them reaches `_FORBIDDEN`."""


class Clock:
    """When each statement would run if no two overlapped and each loop made one trip."""

    def __init__(self, estimates: Estimates) -> None:
        self.times: dict[Statement, range] = {}
        self.passes: dict[Loop, float] = {}
        """How often its body runs in all."""
        self._estimates = estimates
        self._run(estimates.trace.body, 0, 1)

    def _run(self, block: list[Statement], now: int, passes: float) -> int:
        for statement in block:
            start, inner = now, passes
            if isinstance(statement, Step):
                now += sum(cycles for _, cycles in self._estimates.jobs(statement))
            else:
                if isinstance(statement, Loop):
                    self.passes[statement] = inner = passes * self._estimates.trips(statement)
                now = max(self._run(each, start, inner) for each in statement.blocks)
            self.times[statement] = range(start, now)
        return now


class Room(NamedTuple):
    capacity: int
    alignment: int
    reserved: Sequence[range]


def spread(webs: Sequence[Web], room: Room, clock: Clock) -> list[int]:
    """The first byte of each. They have addresses, which stay unless others are better."""
    costs, given = _sharing_costs(webs, clock), [web.home.start for web in webs]
    board = _Board(webs, room)
    if not (least := board.total(costs)):
        return given
    if not board.pack():
        board = _Board(webs, room)
    board.improve(costs)
    return board.places.tolist() if board.total(costs) < least else given


class _Board:
    """A web moves only to where no rival lies, so the places are valid after each move."""

    def __init__(self, webs: Sequence[Web], room: Room) -> None:
        self._webs, self._room = webs, room
        numbers = {web: number for number, web in enumerate(webs)}
        self._rivals = [np.array([numbers[each] for each in web.rivals], np.intp) for web in webs]
        self.places = np.array([web.home.start for web in webs], np.int64)
        self._sizes = np.array([len(web.home) for web in webs], np.int64)
        taken = [each for each in room.reserved if not is_private(each)]
        ends = [(max(each.start, 0), min(each.stop, room.capacity)) for each in taken]
        self._taken = np.array([each for each in ends if each[0] < each[1]], np.int64).reshape(
            -1, 2
        )
        self._movable = [at for at, web in enumerate(webs) if not web.is_pinned]
        self._movable.sort(key=lambda at: -len(webs[at].home))

    def pack(self) -> bool:
        is_placed = np.array([web.is_pinned for web in self._webs])
        for at in self._movable:
            rivals = self._rivals[at][is_placed[self._rivals[at]]]
            if not self._move(at, rivals, np.full(len(rivals), _FORBIDDEN)):
                return False
            is_placed[at] = True
        return True

    def improve(self, costs: _Array) -> None:
        """At first each heeds only those before it, which makes equal webs take turns."""
        is_heeded = np.array([web.is_pinned for web in self._webs])
        # The room goes first to the webs that pass between pipes.
        order = sorted(
            self._movable, key=lambda at: len({u.pipe for u in self._webs[at].uses}) == 1
        )
        for at in (*order, *order):
            weights = costs[at] * is_heeded
            weights[self._rivals[at]] = _FORBIDDEN
            (others,) = weights.nonzero()
            self._move(at, others, weights[others])
            is_heeded[at] = True

    def total(self, costs: _Array) -> int:
        starts, stops = self.places, self.places + self._sizes
        return int(costs[(starts[:, None] < stops) & (starts < stops[:, None])].sum())

    def _move(self, at: int, others: _Array, weights: _Array) -> bool:
        """To the lowest of the places where it overlaps the least weight."""
        size, (capacity, alignment, _) = self._sizes[at], self._room
        starts = np.concatenate((self.places[others], self._taken[:, 0]))
        stops = np.concatenate((self.places[others] + self._sizes[others], self._taken[:, 1]))
        weights = np.concatenate((weights, np.full(len(self._taken), _FORBIDDEN)))
        places = np.sort(np.append(-(-stops // alignment) * alignment, 0))
        places = places[places + size <= capacity]
        sums = _below(starts, weights, places + size) - _below(stops, weights, places + 1)
        if not len(places) or sums[best := sums.argmin()] >= _FORBIDDEN:
            return False
        self.places[at] = places[best]
        return True


def _below(keys: _Array, weights: _Array, limits: _Array) -> _Array:
    """For each limit, the weight of the keys below it."""
    order = keys.argsort()
    return np.cumulative_sum(weights[order], include_initial=True)[keys[order].searchsorted(limits)]


class _Life(NamedTuple):
    start: int
    stop: int
    lead: int
    """The cycles of its first op, and with `lag` of its last."""
    lag: int
    first_pipe: str
    last_pipe: str
    """Empty if several may be the last to finish."""


def _life(web: Web, clock: Clock) -> _Life:
    """One that is live in a loop that it does not lie within is live for the whole of it."""
    first, last = web.uses[0], web.uses[-1]
    start, stop = (
        clock.times[next((each for each in use.step.loops if each not in web.loops), use.step)]
        for use in (first, last)
    )
    last_write = max((at for at, use in enumerate(web.uses) if use.effect != "read"), default=0)
    pipes = {use.pipe for use in web.uses[last_write + 1 :]} or {last.pipe}
    lead, lag = len(clock.times[first.step]), len(clock.times[last.step])
    return _Life(
        start.start, stop.stop, lead, lag, first.pipe, last.pipe if len(pipes) == 1 else ""
    )


def _sharing_costs(webs: Sequence[Web], clock: Clock) -> _Array:
    """For each pair, the cycles that might be lost if they shared bytes.

    The later one's first op waits for the earlier one's last. That loses about the time of both
    if they are neighbours, and ever less as work comes between them.
    """
    starts, stops, leads, lags, *pipes = map(
        np.array, zip(*(_life(web, clock) for web in webs), strict=True)
    )
    first_pipes, last_pipes = np.unique(pipes, return_inverse=True)[1].reshape(2, -1)
    nests = [tuple(each for each in web.loops if clock.passes[each] > 1) for web in webs]
    passes, periods = _common_loops(nests, clock)
    gaps = (starts - stops[:, None]).astype(np.float32)
    is_later = gaps >= 0
    gaps = np.where(is_later, gaps, np.maximum(gaps + periods, 0))
    # One that is live around a loop may be dead for part of each trip, but only just.
    own = passes.diagonal()
    is_inside = ~is_later & ~is_later.T & (passes == own[:, None]) & (passes < own)
    passes = np.where(is_inside, own, np.where(is_later | (periods > 0), passes, 0))
    gaps[is_inside] = 0
    losses = (leads + lags[:, None] + 1).astype(np.float32)
    nearness = np.square(losses / (losses + gaps))
    losses[first_pipes == last_pipes[:, None]] = _BARRIER_CYCLES
    costs = losses * nearness * passes
    np.fill_diagonal(costs, 0)
    costs += costs.T
    return np.ceil(costs * (_LARGEST_COST / max(float(costs.max()), 1))).astype(np.int64)


def _common_loops(nests: Sequence[tuple[Loop, ...]], clock: Clock) -> tuple[_Array, _Array]:
    """For each pair, the passes and the length of the innermost loop around both, or 1 and 0."""
    numbers = {nest: number for number, nest in enumerate(dict.fromkeys(nests))}

    def innermost(first: tuple[Loop, ...], second: tuple[Loop, ...]) -> tuple[float, int]:
        loop = next((each for each in reversed(first) if each in second), None)
        return (min(clock.passes[loop], _LARGEST_COST), len(clock.times[loop])) if loop else (1, 0)

    table = np.array([[innermost(a, b) for b in numbers] for a in numbers], np.float32)
    rows = [numbers[nest] for nest in nests]
    return table[..., 0][np.ix_(rows, rows)], table[..., 1][np.ix_(rows, rows)]
