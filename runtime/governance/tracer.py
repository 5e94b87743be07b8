"""Calls a program, and records the trace of each call."""

import hashlib
from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...dialects.diagnostics import Fault
from ...dialects.formats import BLOCK_FORMATS
from ...dialects.steps import STEP_WORDS
from ...dialects.values import Stored
from ..binding import bind
from ..checking import Outcome, observe
from ..cuda.array import on_host
from ..engine import Engine, thread_count
from ..kernel import Kernel, Program, source_of
from ..mxarray import MXArray
from ..signature import Parameter
from .failures import GuardedEngine
from .registry import Backend
from .semantics import derived_source, semantics_of
from .staging import stage
from .terms import PolicyOrPath, Terms
from .trace import Ending, Notes, Trace, ValueDigest

MAX_STEPS = 1 << 22
_FIRST_STEPS = 1 << 16


class TracedCall(NamedTuple):
    trace: Trace
    outcome: Outcome


class Tracer:
    """Takes `compile`'s options and a `Kernel`'s arguments. A fault is recorded, and not raised.

    With `ops`, a call that succeeds is run again on copies, to digest what each op gives.
    """

    def __init__(
        self,
        program: Program,
        backend: str | Backend = "cpu",
        *,
        ops: bool = False,
        threads: int | None = None,
        entry: str | None = None,
        blocks: int = 1,
        target: str | None = None,
        policy: PolicyOrPath | None = None,
        fallback: bool = False,
        timeout: float | None = None,
    ) -> None:
        self._source = source = source_of(program, entry, blocks, target)
        self._terms, self._has_steps = Terms(backend, policy, fallback, timeout), ops
        self._semantics, self._admission = semantics_of(source), self._terms.admit(source)
        self._threads, self.signature = thread_count(threads), self._semantics.signature
        self._ordinals = {op.position: op.ordinal for op in reversed(self._semantics.ops)}
        if not self._semantics.has_distinct_positions:
            source = derived_source(source, "numbered")
            self._ordinals = {op.position: op.ordinal for op in semantics_of(source).ops}
        self._engine: Engine | None = None
        self.refusal = self._admission.denial
        """The fault of every call, if the policy or the back end has refused the program."""
        try:
            self._engine = None if self.refusal else self._terms.load(source, self._admission)
        except Fault as fault:
            self.refusal = fault

    def __call__(self, /, *positional: Any, **named: Any) -> TracedCall:
        parameters = self.signature.parameters
        try:
            values, _, overlapping = bind(self.signature, positional, named)
        except Fault as fault:
            return self._record((), Outcome(fault=fault), 0, None)
        values = list(map(on_host, values))
        inputs = _digests(zip(parameters, values, strict=True))
        original = stage(self.signature, values) if self._has_steps else ()
        outcome = Outcome(fault=copy(self.refusal))
        if self._engine:
            arguments = [*positional, *(named[each.name] for each in parameters[len(positional) :])]
            outcome = observe(Kernel(self._engine, self._threads), arguments)
        if outcome.fault:
            return self._record(inputs, outcome, self._locate(outcome.fault), None)
        steps = self._steps(original, overlapping) if self._has_steps else None
        return self._record(inputs, outcome, None, steps)

    def _locate(self, fault: Fault) -> int | None:
        if fault.kind == "denied":
            return self._admission.decisions[-1].op
        # Where these strike is a matter of timing.
        if fault.kind in ("cancelled", "timeout") or fault.position not in self._ordinals:
            return None
        ordinal = self._ordinals[fault.position]
        fault.position = self._semantics.ops[ordinal].position
        return ordinal

    def _record(
        self,
        inputs: tuple[ValueDigest, ...],
        outcome: Outcome,
        culprit: int | None,
        steps: tuple[str, ...] | None,
    ) -> TracedCall:
        fault, engine = outcome.fault, self._engine
        has_fallen_back = isinstance(engine, GuardedEngine) and engine.has_fallen_back
        notes = Notes(
            "cpu" if has_fallen_back else self._terms.backend.name,
            tuple(str(op.position or "") for op in self._semantics.ops),
            tuple(parameter.name for parameter in self.signature.parameters),
            tuple(parameter.name for parameter, _ in outcome.values),
            fault and fault.message,
        )
        trace = Trace(
            self._semantics.lines,
            self._source.blocks,
            inputs,
            self._admission.decisions,
            _digests(outcome.values),
            fault and Ending(fault.kind, culprit),
            steps,
            notes,
        )
        return TracedCall(trace, outcome)

    @cached_property
    def _logging_engine(self) -> Engine:
        return self._terms.load(derived_source(self._source, "logging"), self._admission)

    def _steps(self, values: Sequence[Any], overlapping: bool) -> tuple[str, ...]:
        """Runs again with a longer log if the first proves too short."""
        cores = self._semantics.cores_per_block * self._source.blocks
        room = _FIRST_STEPS // cores
        while True:
            log = np.zeros((cores, 1 + room * STEP_WORDS), np.int64)
            given = [*stage(self.signature, values), log.reshape(-1)]
            self._logging_engine.run(given, self._threads, overlapping=overlapping)
            if (total := int(log[:, 0].sum())) > MAX_STEPS:
                expected = f"at most {MAX_STEPS} steps in a trace at op level"
                raise Fault("memory", f"expected {expected}, found {total}; use smaller inputs")
            if (longest := int(log[:, 0].max())) <= room:
                break
            room = longest
        return tuple(
            f"{ordinal} {gave:016x}" + (f" {read:016x}" if read else "")
            for share in log.view(np.uint64)
            for ordinal, gave, read in share[1:].reshape(-1, STEP_WORDS)[: share[0]].tolist()
        )


def _digests(values: Iterable[tuple[Parameter, Any]]) -> tuple[ValueDigest, ...]:
    digests: list[ValueDigest] = []
    for parameter, given in values:
        value = on_host(given.stored if isinstance(given, MXArray) else given)
        parts = list(value.parts) if isinstance(value, Stored) else [np.asarray(value)]
        if parameter.kind == "mx":
            parts[0] = _without_padding(parts[0], parameter, value.shape)
        digest = hashlib.sha256()
        for part in parts:
            canonical = part.view(np.uint8) != 0 if part.dtype == np.bool_ else part
            digest.update(np.ravel(canonical).view(np.uint8).data)
        shape = (parts[0].size,) if parameter.is_pointer else tuple(value.shape)
        digests.append(ValueDigest(parameter.element, shape, digest.hexdigest()))
    return tuple(digests)


def _without_padding(
    codes: NDArray[Any], parameter: Parameter, shape: Sequence[int]
) -> NDArray[np.uint8]:
    lines, blocks, size = codes.shape
    bits = shape[parameter.axis] * BLOCK_FORMATS[parameter.element].element.bits
    kept = codes.view(np.uint8).reshape(lines, blocks * size)[:, : -(-bits // 8)]
    if bits % 8:
        kept = kept.copy()
        kept[:, -1] &= (1 << bits % 8) - 1
    return kept
