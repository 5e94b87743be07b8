"""Holds one back end against the oracle on one case."""

import hashlib
import warnings
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cache
from typing import Any, Literal, NamedTuple

from ...dialects.diagnostics import Diagnostic, Fault, KernelWarning
from ..checking import first_difference
from ..governance.failures import BackendFault, Failure
from ..governance.registry import Backend, find_backend
from ..governance.trace import compare_traces
from ..governance.tracer import TracedCall, Tracer
from ..mxarray import MXArray
from ..source import Source
from .corpus.cases import EITHER, RESULT, Call, Case
from .memory import Banded, arrays_in, poisoned_memory

THREAD_COUNTS = (2, 5)

Gate = Literal["equivalence", "memory", "scheduling"]
Aspect = Literal["values", "fault", "trace", "inputs", "error"]


class Divergence(NamedTuple):
    gate: Gate
    aspect: Aspect
    message: str
    call: int = 0
    threads: int = 1


class Refusal(NamedTuple):
    kind: Literal["ineligible", "unavailable"]
    reason: str


class Report(NamedTuple):
    divergences: tuple[Divergence, ...] = ()
    """The first for each gate."""
    refusal: Refusal | None = None
    calls: int = 0
    outputs: str = ""
    """A digest of the calls' trace hashes."""


def source_for(case: Case) -> Source:
    return Source(case.text, "case", blocks=case.blocks)


def _refusal(fault: Fault | None) -> Refusal | None:
    """An exception that escaped the back end is its bug, though users get it as a refusal."""
    if fault is None or fault.kind != "unavailable":
        return None
    if fault.__cause__ and not isinstance(fault.__cause__, Diagnostic):
        raise fault.__cause__
    is_of_program = isinstance(fault, BackendFault) and fault.failure is Failure.FAILED_COMPILATION
    return Refusal("ineligible" if is_of_program else "unavailable", fault.message)


def _difference(expected: TracedCall, found: TracedCall) -> tuple[Aspect, str] | None:
    if message := first_difference(expected.outcome, found.outcome):
        return "fault" if expected.outcome.fault or found.outcome.fault else "values", message
    if expected.trace.hash != found.trace.hash:
        difference = compare_traces(expected.trace, found.trace)
        return "trace", difference.message if difference else "the trace hashes differ"
    return None


class Trial:
    """Compiles a program once, for any number of calls. It raises the oracle's `ProgramError`."""

    def __init__(self, source: Source, backend: str | Backend) -> None:
        found = find_backend(backend)
        self._source, self._backend = source, replace(found, load=cache(found.load))
        self._oracle = Tracer(source, "oracle")
        self._tracers: dict[int, Tracer] = {}

    def _on(self, threads: int) -> Tracer:
        if threads not in self._tracers:
            self._tracers[threads] = Tracer(self._source, self._backend, threads=threads)
        return self._tracers[threads]

    def run(self, calls: Sequence[Call]) -> Report:
        first: dict[Gate, Divergence] = {}
        digest = hashlib.sha256()
        with warnings.catch_warnings(action="ignore", category=KernelWarning):
            for number, call in enumerate(calls):
                expected = self._oracle(*deepcopy(call.arguments))
                try:
                    if refusal := _refusal(self._on(1).refusal):
                        return Report(refusal=refusal)
                    found = self._on(1)(*(given := deepcopy(call.arguments)))
                    if refusal := _refusal(found.outcome.fault):
                        return Report((*first.values(),), None if first else refusal, number)
                    digest.update(found.trace.hash.encode())
                    for divergence in self._audit(call, given, expected, found):
                        first.setdefault(divergence.gate, divergence._replace(call=number))
                except Exception as error:
                    message = f"expected a result or a fault, found {error!r:.300}"
                    first["equivalence"] = Divergence("equivalence", "error", message, number)
                    break
        return Report((*first.values(),), None, len(calls), digest.hexdigest())

    def _audit(
        self, call: Call, given: Sequence[Any], expected: TracedCall, found: TracedCall
    ) -> Iterator[Divergence]:
        """Later runs are held against the back end's first, so that each gate has its own cause."""
        ending = fault.kind if (fault := found.outcome.fault) else RESULT
        if difference := _difference(expected, found):
            yield Divergence("equivalence", *difference)
        elif call.ending not in (EITHER, ending):
            message = f"expected the call to end in '{call.ending}', found {fault or 'no fault'}"
            yield Divergence("equivalence", "error", message)

        yield from self._changed_inputs(call, given)
        with poisoned_memory():
            again = self._on(1)(*(banded := Banded(call.arguments)).arguments)
        if difference := _difference(found, again):
            yield Divergence("memory", *difference)
        if not banded.is_intact:
            yield Divergence("memory", "inputs", "bytes next to an argument were written")
        yield from self._changed_inputs(call, banded.arguments)

        for threads in THREAD_COUNTS:
            # The last run takes the first run's MX tensors, and so any weights that it kept.
            arguments = [
                used
                if isinstance(used, MXArray) and threads == THREAD_COUNTS[-1]
                else deepcopy(new)
                for used, new in zip(given, call.arguments, strict=True)
            ]
            if difference := _difference(found, self._on(threads)(*arguments)):
                yield Divergence("scheduling", *difference, threads=threads)

    def _changed_inputs(self, call: Call, given: Sequence[Any]) -> Iterator[Divergence]:
        parameters = self._oracle.signature.parameters
        for parameter, *values in zip(parameters, call.arguments, given, strict=True):
            before, after = ([part.tobytes() for part in arrays_in(each)] for each in values)
            if before != after and not parameter.is_written:
                yield Divergence("memory", "inputs", f"the input '{parameter.name}' was changed")


def try_case(case: Case, backend: str | Backend) -> Report:
    return Trial(source_for(case), backend).run(case.calls)
