"""One core: its scalar unit, the queues of its pipes, and the flags and tokens between them."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

from ....dialects.diagnostics import Fault
from ....dialects.pto_machine.actions import (
    Await,
    Barrier,
    Flag,
    GetToken,
    GlobalPart,
    ReleaseToken,
    SetFlag,
    Signal,
    TilePart,
    WaitFlag,
    Work,
)
from ....dialects.pto_machine.cores import spans_blocks
from ....dialects.pto_machine.wording import Site
from . import footprints, reports
from .clocks import Clock, Event, Lane, learn
from .races import OnChip, Races
from .signals import Need, Signals
from .steps import Step


class _Job(NamedTuple):
    """What waits in a pipe's queue. `run` returns whether the pipe may go on."""

    run: Callable[[_Pipe, Any, Step, int], bool]
    subject: Any
    step: Step
    issue: int


class _Pipe:
    __slots__ = ("clock", "issuer_version", "lane", "queue", "tickets")

    def __init__(self, lane: Lane) -> None:
        self.lane = lane
        self.clock: Clock = {}
        """What its next op knows as it starts."""
        self.tickets = 0
        self.queue: deque[_Job] = deque()
        self.issuer_version = 0

    def drained(self) -> Clock:
        """What is known once all its work so far is done."""
        return {**self.clock, self.lane: self.tickets}


class _FlagState:
    """ptoas's own output often sets a flag again before the last wait for it is sure to be over.

    So sets that alternate with waits in program order queue up here, and none is lost.
    """

    __slots__ = ("sets", "unawaited")

    def __init__(self) -> None:
        self.sets: deque[tuple[Clock, Site]] = deque()
        self.unawaited = 0
        """The sets that have been issued, less the waits."""


class _Token:
    def __init__(self) -> None:
        self.issued = 0
        self.released: list[Clock] = [{}]
        """What precedes the first n releases, in program order, as far as all have happened."""
        self.early: dict[int, Clock] = {}


class Core:
    """Without flags, all its work counts as that of the scalar unit, which keeps program order."""

    def __init__(
        self, number: int, lane: Lane, is_flagged: bool, races: Races, signals: Signals
    ) -> None:
        self._number = number
        self._races = races
        self._signals = signals
        self._on_chip = OnChip() if is_flagged else None
        self.scalar = _Pipe(lane)
        self._pipes = {"S": self.scalar, "ALL": self.scalar}
        self._version = 0
        """Changes whenever the scalar unit learns something, which later ops know from issue."""
        self._issue = 0
        self._held = 0
        self._flags = defaultdict[Flag, _FlagState](_FlagState)
        self._tokens: dict[int, _Token] = {}
        self._awaits = defaultdict[tuple[str, int], int](int)
        self._freed: dict[tuple[str, int], tuple[footprints.Footprint, Site]] = {}

    def run(self, steps: Iterator[Step]) -> Iterator[tuple[Need, Site]]:
        """Yields whenever it waits for another core."""
        for step in steps:
            self._issue += 1
            for action in step.actions:
                if type(action) is Await:
                    yield from self._await(action, step)
                else:
                    self._ISSUERS[type(action)](self, action, step)
        self._expect_idle(None)
        for flag, state in self._flags.items():
            if state.sets:
                raise reports.flag_left_set(flag, state.sets[0][1])

    def _issue_work(self, work: Work, step: Step) -> None:
        if self._freed:
            self._expect_no_freed_slot(work, step.site)
        self._submit(work.pipe, self._work, work, step)

    def _issue_set(self, action: SetFlag, step: Step) -> None:
        if (flag := action.flag).source == "ALL":
            self._issue_barrier(Barrier("ALL"), step)
        state = self._flags[flag]
        state.unawaited += 1
        self._submit(flag.source, self._set, (flag, state, state.unawaited > 1), step)

    def _issue_wait(self, action: WaitFlag, step: Step) -> None:
        state = self._flags[flag := action.flag]
        state.unawaited -= 1
        self._submit(flag.destination, self._wait, (flag, state), step)

    def _issue_barrier(self, barrier: Barrier, step: Step) -> None:
        if barrier.pipe != "ALL":
            return self._submit(barrier.pipe, self._barrier, None, step)
        self._expect_idle(step.site)
        for pipe in self._pipes.values():
            learn(self.scalar.clock, pipe.drained())
        self._version += 1

    def _issue_get(self, get: GetToken, step: Step) -> None:
        if get.mode == 0 and (token := self._tokens.get(get.id)):
            self._submit(get.pipe, self._get, (get, token.issued), step)

    def _issue_release(self, release: ReleaseToken, step: Step) -> None:
        token = self._tokens.setdefault(release.id, _Token())
        token.issued += 1
        self._submit(release.pipe, self._release, (token, token.issued), step)

    def _issue_signal(self, signal: Signal, step: Step) -> None:
        if slot := signal.frees:
            self._freed[slot.memory, slot.address] = footprints.of_tile(slot), step.site
        self._submit(signal.pipe, self._signal, signal, step)

    _ISSUERS: ClassVar[dict[type, Callable[[Core, Any, Step], None]]] = {
        Work: _issue_work,
        SetFlag: _issue_set,
        WaitFlag: _issue_wait,
        Barrier: _issue_barrier,
        GetToken: _issue_get,
        ReleaseToken: _issue_release,
        Signal: _issue_signal,
    }

    def _await(self, wait: Await, step: Step) -> Iterator[tuple[Need, Site]]:
        self._awaits[key := (wait.channel, wait.id)] += 1
        need = Need(wait, self.scalar.lane.block, self._awaits[key] - wait.slack)
        if spans_blocks(wait.peers) and not self._held:
            done: Clock = {pipe.lane: pipe.tickets for pipe in self._pipes.values()}
            if self._signals.stops_everything(self._number, need, done):
                self._races.forget()
        while (clock := self._signals.receive(need)) is None:
            yield need, step.site
        for job in self._queued():
            # Other cores may have touched those bytes in the meantime.
            if type(job.subject) is Work and _reaches_arrays(job.subject):
                self._races.out_of_order = self._races.out_of_order or job.step.site
        self._submit(wait.pipe, self._learn, clock, step)

    def _submit(self, name: str, run: Callable[..., bool], subject: Any, step: Step) -> None:
        scalar = self.scalar
        pipe = (self._pipes.get(name) or self._add_pipe(name)) if self._on_chip else scalar
        if pipe is scalar:
            self._version += 1
        elif pipe.issuer_version != self._version:
            pipe.issuer_version = self._version
            if pipe.queue:
                self._hold(pipe, _Job(self._learn, scalar.clock.copy(), step, self._issue))
            else:
                learn(pipe.clock, scalar.clock)
        if pipe.queue or not run(pipe, subject, step, self._issue):
            self._hold(pipe, _Job(run, subject, step, self._issue))
            if pipe is scalar:
                self._expect_idle(step.site)
        elif self._held:
            self._run_queues()

    def _add_pipe(self, name: str) -> _Pipe:
        scalar = self.scalar.lane
        pipe = self._pipes[name] = _Pipe(Lane(scalar.block, scalar.core, name))
        return pipe

    def _hold(self, pipe: _Pipe, job: _Job) -> None:
        pipe.queue.append(job)
        self._held += 1

    def _run_queues(self) -> None:
        before = self._held + 1
        while self._held < before:
            before = self._held
            for pipe in self._pipes.values():
                while (queue := pipe.queue) and queue[0].run(pipe, *queue[0][1:]):
                    queue.popleft()
                    self._held -= 1

    def _queued(self) -> list[_Job]:
        return [job for pipe in self._pipes.values() for job in pipe.queue] if self._held else []

    def blocked_pipes(self) -> list[tuple[Flag | GetToken, Site]]:
        """What each of them waits for, the oldest first."""
        heads = (pipe.queue[0] for pipe in set(self._pipes.values()) if pipe.queue)
        return [(job.subject[0], job.step.site) for job in sorted(heads, key=lambda job: job.issue)]

    def _expect_idle(self, stalled_at: Site | None) -> None:
        """Only ops that the core has yet to issue could free a pipe, and it will issue no more."""
        if self._held:
            raise reports.stuck_pipes(self.scalar.lane, self.blocked_pipes(), stalled_at)

    def _expect_no_freed_slot(self, work: Work, site: Site) -> None:
        for mode, part, role in work.accesses:
            if not isinstance(part, TilePart):
                continue
            if (mode, role) == ("write", "entry"):
                self._freed.pop((part.memory, part.address), None)
            elif part.rows and part.cols:
                for (memory, _), (slot, free) in self._freed.items():
                    if memory == part.memory and footprints.overlap(slot, footprints.of_tile(part)):
                        raise reports.use_after_free(site, free, memory, slot)

    def _work(self, pipe: _Pipe, work: Work, step: Step, issue: int) -> bool:
        accesses = work.accesses
        if step.perform:
            try:
                accesses = (*accesses, *(step.perform() or ()))
            except Fault as fault:
                fault.position = fault.position or step.site.position
                raise
        pipe.tickets += 1
        event = Event(pipe.lane, pipe.tickets, issue, step.site, work.pipe, accesses)
        if conflict := self._races.note(event, pipe.clock, self._on_chip, issue != self._issue):
            raise reports.race(conflict, self._races.arguments, self._flags)
        if pipe is self.scalar:
            pipe.clock[pipe.lane] = pipe.tickets
        return True

    def _set(self, pipe: _Pipe, what: tuple[Flag, _FlagState, bool], step: Step, _: int) -> bool:
        flag, state, is_repeated = what
        if is_repeated and state.sets:
            raise reports.flag_set_twice(flag, step.site, state.sets[-1][1])
        state.sets.append((pipe.drained(), step.site))
        return True

    def _wait(self, pipe: _Pipe, what: tuple[Flag, _FlagState], step: Step, issue: int) -> bool:
        sets = what[1].sets
        return bool(sets) and self._learn(pipe, sets.popleft()[0], step, issue)

    def _barrier(self, pipe: _Pipe, _: None, step: Step, issue: int) -> bool:
        pipe.clock[pipe.lane] = pipe.tickets
        return True

    def _get(self, pipe: _Pipe, wanted: tuple[GetToken, int], step: Step, issue: int) -> bool:
        get, releases = wanted
        released = self._tokens[get.id].released
        return releases < len(released) and self._learn(pipe, released[releases], step, issue)

    def _release(self, pipe: _Pipe, which: tuple[_Token, int], step: Step, issue: int) -> bool:
        token, number = which
        token.early[number] = pipe.drained()
        while clock := token.early.pop(len(token.released), None):
            learn(clock, token.released[-1])
            token.released.append(clock)
        return True

    def _signal(self, pipe: _Pipe, signal: Signal, step: Step, issue: int) -> bool:
        self._signals.send(self._number, signal, pipe.drained())
        return True

    def _learn(self, pipe: _Pipe, clock: Clock, step: Step, issue: int) -> bool:
        learn(pipe.clock, clock)
        return True


def _reaches_arrays(work: Work) -> bool:
    return bool(work.indexed) or any(type(each.part) is GlobalPart for each in work.accesses)
