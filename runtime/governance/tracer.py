"""Calls a program, and records the trace of each call."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...dialects.diagnostics import Fault
from ...dialects.values import Stored
from ..binding import bind
from ..checking import Outcome, observe
from ..engine import load_engine
from ..kernel import Kernel, source_of
from ..mxarray import MXArray
from ..signature import Parameter
from ..source import Source
from .registry import Backend, find_backend
from .semantics import semantics_of
from .trace import Ending, Notes, Trace, ValueDigest

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp


class TracedCall(NamedTuple):
    trace: Trace
    outcome: Outcome


class Tracer:
    """Like a `Kernel`, but a call returns its trace and its outcome, and raises no `Fault`."""

    def __init__(
        self,
        program: str | os.PathLike[str] | ModuleOp | Source,
        backend: str | Backend = "cpu",
        *,
        ops: bool = False,
        threads: int | None = None,
        entry: str | None = None,
        blocks: int = 1,
        target: str | None = None,
    ) -> None:
        is_source = isinstance(program, Source)
        self._source = program if is_source else source_of(program, entry, blocks, target)
        self._semantics, self._backend = semantics_of(self._source), find_backend(backend)
        self._kernel = Kernel(load_engine(self._source, backend), threads)
        self.signature = self._semantics.signature

    def __call__(self, /, *arguments: Any) -> TracedCall:
        parameters, ops = self.signature.parameters, self._semantics.ops
        try:
            inputs = _digests(zip(parameters, bind(self.signature, arguments, {})[0], strict=True))
            outcome = observe(self._kernel, arguments)
        except Fault as error:
            inputs, outcome = (), Outcome(fault=error)
        fault = outcome.fault
        at = fault and next((op.ordinal for op in ops if op.position == fault.position), None)
        outputs = [
            pair for pair in outcome.values if pair[0].is_written or pair[0] not in parameters
        ]
        notes = Notes(
            self._backend.name,
            tuple(str(op.position or "") for op in ops),
            tuple(each.name for each in parameters),
            tuple(each.name for each, _ in outputs),
            fault and fault.message,
        )
        ending = fault and Ending(fault.kind, at)
        lines, blocks = self._semantics.lines, self._source.blocks
        trace = Trace(lines, blocks, inputs, (), _digests(outputs), ending, None, notes)
        return TracedCall(trace, outcome)


def _digests(values: Iterable[tuple[Parameter, Any]]) -> tuple[ValueDigest, ...]:
    digests: list[ValueDigest] = []
    for parameter, value in values:
        value = value.stored if isinstance(value, MXArray) else value
        digest = hashlib.sha256()
        for part in value.parts if isinstance(value, Stored) else (value,):
            digest.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        digests.append(ValueDigest(parameter.element, value.shape, digest.hexdigest()))
    return tuple(digests)
