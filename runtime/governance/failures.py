"""How a back end can fail, and the two answers to that: a hard fault, or a rerun on `cpu`."""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager, suppress
from enum import StrEnum
from functools import cached_property, partial
from threading import TIMEOUT_MAX, Thread
from typing import Any

from ...dialects.diagnostics import Diagnostic, Fault, Position
from ..cuda.array import is_on_device
from ..engine import Engine, load_engine
from ..loading import loading
from ..pto.launch import Launch, WholeLaunch
from ..pto.scheduler import Cancellation, Scheduler
from ..source import Source
from .registry import Backend
from .semantics import Semantics, semantics_of
from .staging import commit, run_on_host, stage

_SECONDS_TO_STOP = 0.25
_SECONDS_BETWEEN_CANCELS = 0.005

_Call = Callable[[Engine, Sequence[Any], Cancellation], list[Any]]


class Failure(StrEnum):
    UNSUPPORTED_DEVICE = "unsupported device"
    MISSING_DRIVER = "missing driver"
    FAILED_COMPILATION = "failed compilation"
    TIMEOUT = "timeout"
    """The run took too long, or the device was lost during it."""


class BackendFault(Fault):
    """The back end failed, not the program. Its kind is `timeout` or `unavailable`."""

    def __init__(self, failure: Failure, message: str, position: Position | None = None) -> None:
        super().__init__("timeout" if failure is Failure.TIMEOUT else "unavailable", message)
        self.args, self.failure, self.position = (failure, message), failure, position


class GuardedEngine:
    """A call works on copies of the buffers that it writes, which count only if it succeeds."""

    def __init__(
        self, source: Source, backend: Backend, fallback: bool = False, timeout: float | None = None
    ) -> None:
        self._source, self._backend = source, backend
        self._fallback, self._timeout = fallback, timeout
        self._running: set[Cancellation] = set()
        self._idle: list[Engine] = []
        self.has_fallen_back = False
        """In the latest call."""
        semantics = semantics_of(source)
        self.signature = semantics.signature
        try:
            self._admit(semantics)
            self._idle.append(self._load())
        except Fault as fault:
            self._answer(fault)
        self._is_loaded = bool(self._idle)

    def _admit(self, semantics: Semantics) -> None:
        backend = self._backend
        if backend.is_accelerator and semantics.refusal:
            raise BackendFault(Failure.FAILED_COMPILATION, *semantics.refusal)
        for family, op in semantics.families.items():
            if family not in backend.families:
                expected = f"an op of {', '.join(backend.families)}, which {backend.name} takes"
                message = f"expected {expected}, found {op.name}, of {family}"
                raise BackendFault(Failure.FAILED_COMPILATION, message, op.position)

    def _load(self) -> Engine:
        with self._blaming(Failure.FAILED_COMPILATION, "compile the program"), loading():
            return self._backend.load(self._source)

    @contextmanager
    def _blaming(self, failure: Failure, task: str) -> Generator[None]:
        """The program is known to be valid, so any other error is the back end's."""
        try:
            yield
        except Fault, Warning:
            raise
        except Diagnostic as error:
            raise BackendFault(Failure.FAILED_COMPILATION, error.message, error.position) from error
        except Exception as error:
            message = f"expected {self._backend.name} to {task}, found {error!r:.200}"
            raise BackendFault(failure, message) from error

    def _answer(self, fault: Fault) -> None:
        """Returns if `cpu` is to take over."""
        if not (self._fallback and fault.kind in ("unavailable", "timeout")):
            raise fault
        import logging

        notice = "warning: running on cpu, since %s failed: %s"
        logging.getLogger("t81").warning(notice, self._backend.name, fault.message)

    @cached_property
    def _cpu(self) -> Engine:
        return load_engine(self._source, "cpu")

    def cancel(self) -> None:
        for cancellation in list(self._running):
            cancellation.set()

    def run(self, values: Sequence[Any], threads: int, *, overlapping: bool = False) -> list[Any]:
        def call(engine: Engine, given: Sequence[Any], cancellation: Cancellation) -> list[Any]:
            cancellation.call_when_set(engine.cancel)
            return engine.run(given, threads, overlapping=overlapping)

        self._running.add(cancellation := Cancellation())
        try:
            return self._attempt(call, values, cancellation)
        finally:
            self._running.remove(cancellation)

    def launch(self, values: Sequence[Any], blocks: int, *, overlapping: bool = False) -> Launch:
        def call(engine: Engine, given: Sequence[Any], cancellation: Cancellation) -> list[Any]:
            launch = engine.launch(given, blocks, overlapping=overlapping)
            scheduler = Scheduler([launch.start], [()], 1)
            cancelled = Fault("cancelled", "the run was cancelled")
            cancellation.call_when_set(partial(scheduler.stop, cancelled))
            if failure := scheduler.run(as_a_core=True):
                raise failure.error
            return []

        return WholeLaunch(partial(self._attempt, call, values))

    def _attempt(self, call: _Call, values: Sequence[Any], cancellation: Cancellation) -> list[Any]:
        if self._is_loaded:
            staged = stage(self.signature, values)
            try:
                with self._blaming(Failure.TIMEOUT, "finish the run"):
                    results = self._call_in_time(call, staged, cancellation)
            except Fault as fault:
                # What lies on a device that has failed can no longer be trusted.
                if any(map(is_on_device, values)):
                    raise
                self._answer(fault)
            else:
                commit(self.signature, values, staged)
                self.has_fallen_back = False
                return results
        self.has_fallen_back = True
        return run_on_host(self.signature, values, lambda held: call(self._cpu, held, cancellation))

    def _call_in_time(self, call: _Call, staged: list[Any], outer: Cancellation) -> list[Any]:
        if self._timeout is None:
            return call(self._idle[0], staged, outer)
        # An engine cancels all its calls at once, so each call that may time out has its own.
        try:
            engine = self._idle.pop()
        except IndexError:
            engine = self._load()
        endings: list[list[Any] | BaseException] = []

        def work() -> None:
            try:
                endings.append(call(engine, staged, cancellation))
            except BaseException as error:
                endings.append(error)

        outer.call_when_set((cancellation := Cancellation()).set)
        (worker := Thread(target=work, daemon=True)).start()
        try:
            worker.join(min(self._timeout, TIMEOUT_MAX))
            is_late = not endings
        finally:
            if endings or _stop(worker, cancellation):
                self._idle.append(engine)
        if is_late:
            expected = f"{self._backend.name} to finish within {self._timeout:g} s"
            raise BackendFault(Failure.TIMEOUT, f"expected {expected}, found it still running")
        if isinstance(ending := endings[0], BaseException):
            raise ending
        return ending


def _stop(worker: Thread, cancellation: Cancellation) -> bool:
    """One that will not stop is left to write its own copies."""
    deadline = time.monotonic() + _SECONDS_TO_STOP
    # An engine forgets a cancel that comes before its run has begun.
    while worker.is_alive() and time.monotonic() < deadline:
        with suppress(Exception):
            cancellation.set()
        worker.join(_SECONDS_BETWEEN_CANCELS)
    return not worker.is_alive()
