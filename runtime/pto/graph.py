"""The host machine: launches of several PTO kernels, in whatever order their data allows."""

import operator
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from ...dialects.diagnostics import Fault
from ..binding import bind
from ..engine import Engine, load_engine, thread_count
from ..kernel import block_count, source_of
from ..source import Source
from .launch import Launch
from .scheduler import Scheduler, Task

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

_ANY_BLOCKS = 2
"""Code for two blocks serves any number of them."""


class TaskFault(Fault):
    """The fault that the launch would raise alone, and its task's id."""

    def __init__(self, fault: Fault, task: int) -> None:
        super().__init__(fault.kind, fault.message, fault.position)
        self.args, self.task = (fault, task), task


class _Request(NamedTuple):
    source: Source
    values: list[Any]
    blocks: int
    overlapping: bool


class TileGraph:
    """A run gives the results of running the launches one by one, as they were submitted.

    The graph holds on to its arrays, and each run works in place on what they then contain.
    """

    def __init__(self, backend: str = "cpu", *, threads: int | None = None) -> None:
        # Most programs that import the runtime make no graph.
        from .hazards import Hazards

        self.backend, self.threads = backend, thread_count(threads)
        self._engines: dict[tuple[Source, str], Engine] = {}
        self._requests: list[_Request | None] = []
        self._tasks: dict[str, list[Task | None]] = {backend: []}
        self._predecessors: list[tuple[int, ...]] = []
        self._hazards = Hazards()
        self._running: set[Scheduler] = set()

    def __len__(self) -> int:
        return len(self._requests)

    def launch(
        self,
        program: str | os.PathLike[str] | ModuleOp,
        /,
        *positional: Any,
        blocks: int = 1,
        after: Iterable[int] = (),
        entry: str | None = None,
        target: str | None = None,
        **named: Any,
    ) -> int:
        """Adds a task and gives its id. Arrays must be contiguous. Options are as for `compile`.

        The task follows those in `after`, and those that write what it touches or read what it
        writes.
        """
        from .hazards import uses_of

        blocks, earlier = block_count(blocks), self._known(after)
        source = source_of(program, entry, _ANY_BLOCKS, target)
        signature = self._engine(source, self.backend).signature
        values, _, overlapping = bind(signature, positional, named, may_copy=False)
        request = _Request(source, values, blocks, overlapping)
        launch = self._prepare(request, self.backend)
        uses = list(uses_of(len(self), launch, signature.parameters, values))
        return self._add(request, launch.start, earlier | self._hazards.add(uses))

    def event(self, after: Iterable[int] | None = None) -> int:
        """Adds a task that only waits: for those in `after`, or by default for all so far."""
        if after is not None:
            return self._add(None, None, self._known(after))
        return self._add(None, None, set(range(len(self))).difference(*self._predecessors))

    def predecessors(self, task: int) -> tuple[int, ...]:
        """The tasks that it waits for directly."""
        (task,) = self._known([task])
        return self._predecessors[task]

    def run(
        self, *, backend: str | None = None, threads: int | None = None, shuffle: int | None = None
    ) -> None:
        """`shuffle` seeds a random choice among the blocks that are ready, for testing.

        The lowest task to fail raises a `TaskFault`. All before it have then run, and none that
        follows it has. Ctrl-C and `cancel` end the run.
        """
        from random import Random

        backend = backend or self.backend
        tasks = self._tasks.setdefault(backend, [])
        for request in self._requests[len(tasks) :]:
            tasks.append(request and self._prepare(request, backend).start)
        cores = self.threads if threads is None else thread_count(threads)
        rank = None if shuffle is None else Random(operator.index(shuffle)).random
        self._running.add(scheduler := Scheduler(tasks, self._predecessors, cores, rank))
        try:
            failure = scheduler.run(as_a_core=False)
        finally:
            self._running.remove(scheduler)
        if failure:
            task, error = failure
            raise TaskFault(error, task) if isinstance(error, Fault) and task >= 0 else error

    def cancel(self) -> None:
        """From another thread, ends the run in progress with a `cancelled` fault."""
        for scheduler in list(self._running):
            scheduler.stop(Fault("cancelled", "the run was cancelled"))

    def _known(self, tasks: Iterable[int]) -> set[int]:
        ids = set(map(operator.index, tasks))
        for task in ids:
            if not 0 <= task < len(self):
                raise ValueError(f"expected the id of one of {len(self)} tasks, found {task}")
        return ids

    def _engine(self, source: Source, backend: str) -> Engine:
        if (source, backend) not in self._engines:
            self._engines[source, backend] = load_engine(source, backend)
        return self._engines[source, backend]

    def _prepare(self, request: _Request, backend: str) -> Launch:
        source, values, blocks, overlapping = request
        return self._engine(source, backend).launch(values, blocks, overlapping=overlapping)

    def _add(self, request: _Request | None, task: Task | None, earlier: set[int]) -> int:
        self._requests.append(request)
        self._tasks[self.backend].append(task)
        self._predecessors.append(tuple(sorted(earlier)))
        return len(self) - 1
