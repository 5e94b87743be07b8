"""The counts that cores signal to each other, and what each count is known to follow."""

from collections.abc import Iterator
from typing import NamedTuple

from ....dialects.pto_machine.actions import Await, Peers, Signal
from ....dialects.pto_machine.cores import Block, spans_blocks
from .clocks import Clock, Meetings, learn


class Need(NamedTuple):
    """One `Await` of one core."""

    wait: Await
    block: int
    signals: int
    """How many it needs from each peer."""


class _Series:
    def __init__(self, cores: list[int]) -> None:
        self.cores = cores
        self.meetings = Meetings()
        self.arrived = 0
        """How many of the cores, from the first on, are known to have reached the next meeting."""
        self.stopped = 0
        """How many wait there with nothing left to do."""


class Signals:
    def __init__(self, block: Block, blocks: int) -> None:
        self._block = block
        self._blocks = blocks
        self._sent: dict[tuple[int, str, int], list[Clock]] = {}
        self._series: dict[tuple[str, int, Peers], _Series] = {}

    @property
    def have_crossed_blocks(self) -> bool:
        return self._blocks > 1 and bool(self._series)

    def send(self, core: int, signal: Signal, clock: Clock) -> None:
        """Takes the clock over."""
        sent = self._sent.setdefault((core, signal.channel, signal.id), [])
        if sent:
            learn(clock, sent[-1])
        sent.append(clock)

    def receive(self, need: Need) -> Clock | None:
        """What the waiter learns, or None if it must go on waiting."""
        if need.signals <= 0:
            return {}
        if spans_blocks(need.wait.peers):
            return self._meet(need)
        if not (peers := self._peers(need)) or any(self.missing(need)):
            return None
        return self._joined(need.wait, peers, need.signals)

    def stops_everything(self, core: int, need: Need, done: Clock) -> bool:
        """Notes that a core begins a wait on all blocks, having done this much.

        True if it is the last core of all, and the wait parts all earlier work from all later.
        """
        wait, series = need.wait, self._series_of(need)
        sent = self._sent.get((core, wait.channel, wait.id), [])
        is_next = wait.pipe == "S" and len(sent) == need.signals == len(series.meetings.clocks)
        if not is_next or any(sent[-1].get(lane, 0) < count for lane, count in done.items()):
            return False
        series.stopped += 1
        return series.stopped == self._blocks * self._block.size == len(series.cores)

    def missing(self, need: Need) -> Iterator[tuple[int, int]]:
        """Each peer that is behind, with its count."""
        counts = ((core, self._count(core, need.wait)) for core in self._peers(need))
        return ((core, count) for core, count in counts if count < need.signals)

    def _peers(self, need: Need) -> list[int]:
        peers, block = need.wait.peers, self._block
        blocks = range(self._blocks) if spans_blocks(peers) else (need.block,)
        places = block.places(peers)
        return [block.core_number(each, place) for each in blocks for place in places]

    def _count(self, core: int, wait: Await) -> int:
        return len(self._sent.get((core, wait.channel, wait.id), ()))

    def _joined(self, wait: Await, cores: list[int], count: int) -> Clock:
        clock: Clock = {}
        for core in cores:
            learn(clock, self._sent[core, wait.channel, wait.id][count - 1])
        return clock

    def _series_of(self, need: Need) -> _Series:
        if (key := (need.wait.channel, need.wait.id, need.wait.peers)) not in self._series:
            self._series[key] = _Series(self._peers(need))
        return self._series[key]

    def _meet(self, need: Need) -> Clock | None:
        wait, series = need.wait, self._series_of(need)
        cores, clocks = series.cores, series.meetings.clocks
        while len(clocks) <= need.signals:
            while series.arrived < len(cores):
                if self._count(cores[series.arrived], wait) < len(clocks):
                    return None
                series.arrived += 1
            clocks.append(self._joined(wait, cores, len(clocks)))
            series.arrived = series.stopped = 0
        everything = clocks[need.signals]
        meetings = (each.meetings for each in self._series.values())
        clock: Clock = {each: everything[each] for each in meetings if each in everything}
        clock[series.meetings] = need.signals
        return clock
