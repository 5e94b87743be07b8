"""Maps the blocks of ready launches to a fixed set of cores, each of which is a thread.

Whatever the schedule, the outcome is that of running tasks and blocks in order: after a failure,
all that comes before it still runs and may fail in its place, and all that comes after is stopped.
"""

import heapq
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from threading import Condition, Lock, Thread, get_ident
from typing import NamedTuple

_SECONDS_BETWEEN_POLLS = 0.1
"""A signal that lands on another thread does not wake the one that handles it."""


class Cancellation:
    """Asks one piece of work to end, even if it has yet to begin."""

    _is_set = False
    _action: Callable[[], object] | None = None

    def set(self) -> None:
        self._is_set = True
        if action := self._action:
            action()

    def call_when_set(self, action: Callable[[], object]) -> None:
        """In place of any earlier action. It may be called more than once."""
        self._action = action
        if self._is_set:
            action()


type Part = Callable[[Cancellation], Sequence[Part] | None]
"""Some blocks of a launch."""

type Task = Callable[[int | None, Cancellation], Sequence[Part] | None]
"""Either runs whole, or gives independent parts for that many cores, the lowest blocks first.

Without a number, the parts are as small as they can be.
"""


class Failure(NamedTuple):
    task: int
    error: Exception


_Place = tuple[int, int]
"""A task's number and a part's, which is 0 for the start."""


class Scheduler:
    """One run. A task of `None` only waits, and each task's predecessors have lower numbers.

    `rank` draws each part's priority, in place of the order of submission.
    """

    def __init__(
        self,
        tasks: Sequence[Task | None],
        predecessors: Sequence[Sequence[int]],
        cores: int,
        rank: Callable[[], float] | None = None,
    ) -> None:
        self._tasks, self._rank = tasks, rank
        self._split = None if rank else cores
        self._awaited = [len(each) for each in predecessors]
        self._successors = [list[int]() for _ in tasks]
        for task, earlier in enumerate(predecessors):
            for each in earlier:
                self._successors[each].append(task)
        self._unfinished = [0] * len(tasks)
        """How many of each task's parts are ready or running."""
        self._ready: list[tuple[float, _Place, Part]] = []
        self._running: dict[int, tuple[_Place, Cancellation]] = {}
        """By thread."""
        self._unstarted_cores, self._idle_cores = cores - 1, 0
        self._limit: _Place = sys.maxsize, 0
        """Nothing from here on may run."""
        self._failure: Failure | None = None
        self._lock = Lock()
        self._has_work, self._has_ended = Condition(self._lock), Condition(self._lock)
        for task, count in enumerate(self._awaited):
            if not count:
                self._make_ready(task)

    def run(self, *, as_a_core: bool) -> Failure | None:
        """A caller that is not itself a core notices Ctrl-C at once."""
        try:
            if as_a_core:
                self._work()
            else:
                Thread(target=self._work, daemon=True).start()
            self._wait()
        except BaseException as interruption:
            self.stop(RuntimeError(interruption))
            with self._lock:
                self._running.pop(get_ident(), None)
            # Compiled code must not outlive the call that lent it its arrays.
            self._wait()
            raise
        return self._failure

    def stop(self, error: Exception) -> None:
        """From any thread. The run fails with this error, as task -1."""
        with self._lock:
            self._fail((-1, 0), error)
            self._has_work.notify_all()

    def _wait(self) -> None:
        with self._lock:
            while self._ready or self._running:
                self._has_ended.wait(_SECONDS_BETWEEN_POLLS)

    def _work(self) -> None:
        core = get_ident()
        with self._lock:
            taken = self._take(core)
        while taken:
            place, part, cancellation = taken
            parts, error = None, None
            try:
                parts = part(cancellation)
            except Exception as caught:
                error = caught
            with self._lock:
                del self._running[core]
                if error:
                    self._fail(place, error)
                else:
                    self._finish(place[0], parts or ())
                taken = self._take(core)

    def _take(self, core: int) -> tuple[_Place, Part, Cancellation] | None:
        while not self._ready:
            if not self._running:
                self._has_work.notify_all()
                self._has_ended.notify_all()
                return None
            self._idle_cores += 1
            self._has_work.wait(_SECONDS_BETWEEN_POLLS)
            self._idle_cores -= 1
        _, place, part = heapq.heappop(self._ready)
        self._running[core] = place, (cancellation := Cancellation())
        if self._ready:
            self._call_another_core()
        return place, part, cancellation

    def _call_another_core(self) -> None:
        if self._idle_cores:
            self._has_work.notify()
        elif self._unstarted_cores:
            self._unstarted_cores -= 1
            # If the system has no more threads, those that run will do all the work.
            with suppress(RuntimeError):
                Thread(target=self._work, daemon=True).start()

    def _finish(self, task: int, parts: Sequence[Part]) -> None:
        for number, part in enumerate(parts, 1):
            self._offer((task, number), part)
        self._unfinished[task] -= 1
        for successor in () if self._unfinished[task] else self._successors[task]:
            self._awaited[successor] -= 1
            if not self._awaited[successor]:
                self._make_ready(successor)

    def _make_ready(self, number: int) -> None:
        task = self._tasks[number]
        self._offer((number, 0), partial(task, self._split) if task else _do_nothing)

    def _offer(self, place: _Place, part: Part) -> None:
        self._unfinished[place[0]] += 1
        if place < self._limit:
            heapq.heappush(self._ready, (self._rank() if self._rank else 0, place, part))

    def _fail(self, place: _Place, error: Exception) -> None:
        if place < self._limit:
            self._limit, self._failure = place, Failure(place[0], error)
            self._ready = sorted(each for each in self._ready if each[1] < place)
            for other, cancellation in self._running.values():
                if other > place:
                    cancellation.set()


def run_alone(task: Task, cores: int, *, as_a_core: bool) -> None:
    if failure := Scheduler([task], [()], cores).run(as_a_core=as_a_core):
        raise failure.error


def _do_nothing(_: Cancellation) -> None:
    pass
