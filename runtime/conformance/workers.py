"""Spreads jobs over processes. One that crashes or hangs costs only the job that it had."""

import multiprocessing
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple, Self

_LONGEST_WAIT = 3600
"""In seconds. The system refuses to wait for weeks."""


class Lost(NamedTuple):
    """In place of a job's result."""

    reason: str


def _serve(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with suppress(EOFError, ConnectionError):
        while True:
            job = connection.recv()
            try:
                result = job()
            except Exception as error:
                result = Lost(f"{error!r:.300}")
            connection.send(result)


class _Worker:
    def __init__(self) -> None:
        # A forked process could not use a device that its parent had looked at.
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs,))
        with theirs:
            self.process.start()

    def stop(self) -> int | None:
        self.connection.close()
        self.process.kill()
        self.process.join()
        return self.process.exitcode


class Workers:
    def __init__(self, most: int) -> None:
        self._most = most
        self._idle: list[_Worker] = []
        self._busy: dict[_Worker, tuple[Any, float]] = {}
        """Each with its job's key and deadline."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in (*self._idle, *self._busy):
            worker.stop()

    def run[Key, Result](
        self,
        jobs: Mapping[Key, Callable[[], Result]],
        seconds: float,
        spoils: Callable[[Result], bool],
    ) -> Iterator[tuple[Key, Result | Lost]]:
        """In the order in which they end. Each job has so many seconds.

        A process gets no further job after a result that `spoils` it.
        """
        waiting = list(jobs)[::-1]
        while waiting or self._busy:
            while waiting and len(self._busy) < self._most:
                worker, key = self._idle.pop() if self._idle else _Worker(), waiting.pop()
                self._busy[worker] = key, time.monotonic() + seconds
                worker.connection.send(jobs[key])
            soonest = min(deadline for _, deadline in self._busy.values())
            connections = [worker.connection for worker in self._busy]
            ready = wait(connections, min(max(soonest - time.monotonic(), 0), _LONGEST_WAIT))
            for worker, (key, deadline) in list(self._busy.items()):
                if worker.connection in ready:
                    yield key, self._collect(worker, spoils)
                elif deadline <= time.monotonic() and not worker.connection.poll():
                    del self._busy[worker]
                    worker.stop()
                    yield key, Lost(f"no answer within {seconds:g} s")

    def _collect(self, worker: _Worker, spoils: Callable[[Any], bool]) -> Any:
        del self._busy[worker]
        try:
            result = worker.connection.recv()
        except EOFError, ConnectionError:
            status = worker.stop() or 0
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            return Lost(f"a process that ended: {cause}")
        if isinstance(result, Lost) or spoils(result):
            worker.stop()
        else:
            self._idle.append(worker)
        return result
