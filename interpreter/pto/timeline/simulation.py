"""Times the steps of a launch.

An op starts once the scalar unit has issued it, its pipe is free, and what it waits for has ended.
The nth wait pairs with the nth set whatever the timing, so each core's steps can be noted first.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from ....dialects.diagnostics import Fault
from ....dialects.pto_machine import costs
from ....dialects.pto_machine.actions import (
    Action,
    Await,
    Barrier,
    Flag,
    GetToken,
    Peers,
    ReleaseToken,
    SetFlag,
    Signal,
    WaitFlag,
    Work,
)
from ....dialects.pto_machine.cores import Block, spans_blocks
from ....dialects.pto_machine.targets import Target
from ..machine import Site, Step
from .spans import Span, Stall, Timeline, Track


class _Job(NamedTuple):
    site: Site
    pipe: str
    cycles: int | None = None
    """Of work. `None` if it only synchronizes."""
    needs: Any = None
    """The name of the event that it waits for, if any."""
    gives: Any = None
    """The name of the event that its end is."""


class _Meeting(NamedTuple):
    """The event that all the peers have sent their nth signal."""

    channel: str
    id: int
    nth: int
    peers: Peers
    block: int | None


_ALL_PIPES = object()


class _Pipe:
    __slots__ = ("last", "last_work", "queue", "track")

    def __init__(self, track: Track) -> None:
        self.track = track
        self.queue: deque[tuple[_Job, int]] = deque()
        """Each with the cycle of its issue."""
        self.last: Span | None = None
        self.last_work: Span | None = None


class _Core:
    def __init__(self, number: int, block: int, name: str, is_flagged: bool) -> None:
        self.number, self.block, self.is_flagged = number, block, is_flagged
        self.jobs: deque[_Job] = deque()
        """What it has yet to issue."""
        self.issued_at = 0
        self.pipes = {"S": _Pipe(Track(block, name, "S"))}
        self._counts = defaultdict[object, int](int)

    def pipe(self, name: str) -> _Pipe:
        if name not in self.pipes:
            self.pipes[name] = _Pipe(self.pipes["S"].track._replace(pipe=name))
        return self.pipes[name]

    def note(self, site: Site, action: Action, target: Target) -> None:
        add = self.jobs.append
        match action:
            case Work():
                add(_Job(site, action.pipe, costs.work_cycles(site.mnemonic, action, target)))
            case Barrier("ALL"):
                add(_Job(site, "S", needs=_ALL_PIPES))
            case Barrier(pipe):
                add(_Job(site, pipe))
            case SetFlag(flag):
                waits = _ALL_PIPES if flag.source == "ALL" else None
                add(_Job(site, flag.source, None, waits, self._flag_event(action, flag)))
            case WaitFlag(flag):
                add(_Job(site, flag.destination, needs=self._flag_event(action, flag)))
            case GetToken(pipe, id, mode):
                releases = self._counts["token", id] if mode == 0 else 0
                add(_Job(site, pipe, needs=releases and _Releases(self.number, id, releases)))
            case ReleaseToken(pipe, id, _):
                add(_Job(site, pipe, gives=(self.number, "token", id, self._next(("token", id)))))
            case Signal(pipe, channel, id, _):
                add(_Job(site, pipe, gives=(self.number, channel, id, self._next((channel, id)))))
            case Await(pipe, channel, id, peers, slack):
                nth = self._next((Await, channel, id)) - slack
                block = None if spans_blocks(peers) else self.block
                add(_Job(site, pipe, needs=nth > 0 and _Meeting(channel, id, nth, peers, block)))

    def _flag_event(self, action: SetFlag | WaitFlag, flag: Flag) -> tuple[int, Flag, int]:
        return self.number, flag, self._next((type(action), flag))

    def _next(self, key: object) -> int:
        self._counts[key] += 1
        return self._counts[key]


class _Releases(NamedTuple):
    """The event that a token's first n releases have happened."""

    core: int
    id: int
    nth: int


class Simulation:
    """`flagged` is as for `Machine`. Give `watch` each core's steps in order, then `finish`."""

    def __init__(
        self, target: Target, block: Block, blocks: int, flagged: tuple[bool, bool]
    ) -> None:
        self._target, self._block, self._blocks, self._flagged = target, block, blocks, flagged
        self._cores: list[_Core] = []
        self._events: dict[object, Span] = {}
        self._releases = defaultdict[tuple[int, int], list[Span]](list)
        """For each token and each n so far, the latest of its first n releases."""
        self._timeline = Timeline([], [])

    def watch(self, steps: Iterator[Step]) -> Iterator[Step]:
        block, place = divmod(number := len(self._cores), self._block.size)
        is_flagged = self._flagged[place >= self._block.cubes]
        self._cores.append(core := _Core(number, block, self._block.core_name(place), is_flagged))

        def noted(step: Step) -> Step:
            for action in step.actions:
                core.note(step.site, action, self._target)
            return step

        return map(noted, steps)

    def finish(self) -> Timeline:
        cores, spans, before = self._cores, self._timeline.spans, -1
        while cores and len(spans) != before:
            before = len(spans)
            cores = [core for core in cores if not self._advance(core)]
        for pipe in (pipe for core in cores for pipe in core.pipes.values() if pipe.queue):
            site = pipe.queue[0][0].site
            message = f"expected an end to each wait, found a hang in {site}"
            raise Fault("hang", message, site.position)
        return self._timeline

    def _advance(self, core: _Core) -> bool:
        """As far as other cores allow. Tells whether it has ended."""
        scalar, spans, before = core.pipes["S"], self._timeline.spans, -1
        while len(spans) != before:
            before = len(spans)
            self._drain(core, scalar)
            while core.jobs and not scalar.queue:
                self._issue(core, core.jobs.popleft())
            for pipe in core.pipes.values():
                self._drain(core, pipe)
        return not any(pipe.queue for pipe in core.pipes.values())

    def _issue(self, core: _Core, job: _Job) -> None:
        """Without flags, the scalar unit stays with each op until it ends."""
        scalar = core.pipes["S"]
        is_own = not core.is_flagged or job.pipe in ("S", "ALL")
        pipe = scalar if is_own else core.pipe(job.pipe)
        core.issued_at = max(core.issued_at, _end(scalar.last)) + costs.ISSUE_CYCLES
        pipe.queue.append((job, core.issued_at))
        self._drain(core, pipe)

    def _drain(self, core: _Core, pipe: _Pipe) -> None:
        while pipe.queue:
            job, issued_at = pipe.queue[0]
            follows = self._awaited(core, job.needs) if job.needs else None
            if follows is False:
                return
            pipe.queue.popleft()
            self._run(core, pipe, job, max(issued_at, _end(pipe.last)), follows)

    def _run(self, core: _Core, pipe: _Pipe, job: _Job, ready: int, follows: Span | None) -> None:
        delay = costs.SIGNAL_CYCLES if isinstance(job.needs, _Meeting) else 0
        start = max(ready, follows.end + delay if follows else 0)
        track = pipe.track if job.pipe == "ALL" else core.pipe(job.pipe).track
        end, is_work = start + (job.cycles or costs.SYNC_CYCLES), job.cycles is not None
        pipe.last = span = Span(track, job.site, start, end, is_work, follows, None)
        self._timeline.spans.append(span)
        if start > ready:
            self._timeline.stalls.append(stall := Stall(ready, span))
            pipe.last_work = stall.cause if stall.cause.is_work else pipe.last_work
        if is_work:
            pipe.last_work = span
        else:
            span.last_work = pipe.last_work
        if job.gives:
            self._events[job.gives] = span

    def _awaited(self, core: _Core, event: Any) -> Span | Literal[False] | None:
        """The last to end of what it stands for, or `False` if some of that has yet to run."""
        if event is _ALL_PIPES:
            others = [pipe for name, pipe in core.pipes.items() if name != "S"]
            lasts = (pipe.last for pipe in others if pipe.last)
            return not any(pipe.queue for pipe in others) and max(lasts, key=_end, default=None)
        if isinstance(event, _Releases):
            return self._released(event)
        if isinstance(event, _Meeting) and event not in self._events:
            return self._meet(event)
        return self._events.get(event, False)

    def _released(self, event: _Releases) -> Span | Literal[False]:
        latest = self._releases[event.core, event.id]
        while span := self._events.get((event.core, "token", event.id, len(latest) + 1)):
            latest.append(max([span, *latest[-1:]], key=_end))
        return len(latest) >= event.nth and latest[event.nth - 1]

    def _meet(self, meeting: _Meeting) -> Span | Literal[False] | None:
        channel, id, nth, peers, own = meeting
        signals: list[Span] = []
        # The last cores are the likeliest to be behind.
        for block in reversed(range(self._blocks)) if own is None else (own,):
            for place in self._block.places(peers):
                sender = self._block.core_number(block, place)
                if not (signal := self._events.get((sender, channel, id, nth))):
                    return False
                signals.append(signal)
        return self._events.setdefault(meeting, max(signals, key=_end)) if signals else None


def _end(span: Span | None) -> int:
    return span.end if span else 0
