"""The engine of the `oracle` back end."""

import warnings
from collections.abc import Callable, Sequence
from threading import Event
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ..dialects.diagnostics import KernelWarning
from ..dialects.entry import holds_pto
from ..dialects.values import Stored
from ..interpreter.oracle import PlannedFunction
from .cuda.array import expect_on_host
from .float_mode import default_float_mode
from .frontend import isolate_entry, parse, signature_of
from .pto.launch import Launch, WholeLaunch
from .pto.scheduler import Cancellation
from .signature import Signature
from .source import Source

_Run = Callable[[Sequence[Any], int, Event], list[Any]]
"""It takes the arguments and the number of blocks."""


def _load(module: ModuleOp, source: Source) -> tuple[Signature, _Run]:
    signature = signature_of(isolate_entry(module, source))
    # Planning takes longer than a small call. Calls that overlap in time need a plan each.
    idle: list[PlannedFunction] = []

    def run(values: Sequence[Any], _: int, cancelled: Event) -> list[Any]:
        try:
            function = idle.pop()
        except IndexError:
            function = PlannedFunction(module, signature.name)
        try:
            return function(values, cancelled)
        finally:
            idle.append(function)

    return signature, run


def _load_kernel(module: ModuleOp, source: Source) -> tuple[Signature, _Run]:
    from ..dialects.pto.program import prepare
    from ..interpreter.pto.oracle import run_program
    from .pto.frontend import signature_of_kernel

    program = prepare(module, source.entry)

    def run_blocks(values: Sequence[Any], blocks: int, cancelled: Event) -> list[Any]:
        flat: list[Any] = [
            each if isinstance(each, np.generic) else each.reshape(-1) for each in values
        ]
        for position, argument, size in run_program(program, flat, blocks, cancelled):
            name = list(program.parameters)[argument]
            message = f"{size} bytes that no op had written reach '{name}'; a device stores garbage"
            warnings.warn(KernelWarning(message, position), stacklevel=4)
        return []

    return signature_of_kernel(program), run_blocks


class OracleEngine:
    def __init__(self, source: Source, module: ModuleOp | None = None) -> None:
        """A verified `module` stands in for the source's text."""
        module = parse(source) if module is None else module
        self.signature, self._run = (_load_kernel if holds_pto(module) else _load)(module, source)
        self._blocks = source.blocks
        self._running: set[Event] = set()

    def cancel(self) -> None:
        for cancelled in list(self._running):
            cancelled.set()

    def launch(self, values: Sequence[Any], blocks: int, *, overlapping: bool = False) -> Launch:
        def run_blocks(cancellation: Cancellation) -> None:
            cancellation.call_when_set((cancelled := Event()).set)
            with default_float_mode():
                self._run(values, blocks, cancelled)

        # The machine gives the blocks their turns.
        return WholeLaunch(run_blocks)

    def run(self, values: Sequence[Any], threads: int, *, overlapping: bool = False) -> list[Any]:
        expect_on_host(values)
        self._running.add(cancelled := Event())
        try:
            with default_float_mode():
                results = self._run(values, self._blocks, cancelled)
        finally:
            self._running.remove(cancelled)
        # As on other back ends, a result never shares memory with an argument or a constant.
        return [
            Stored(each.shape, tuple(part.copy() for part in each.parts))
            if isinstance(each, Stored)
            else each.copy()
            for each in results
        ]
