"""Runs a function: puts the dialects' meanings together, and passes values in and out."""

from collections.abc import Sequence
from threading import Event
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from . import ace, arith, constants, lanewise, trit, vectors
from .buffers import Buffer
from .control import ControlFunctions
from .engine import Engine
from .launches import LaunchFunctions
from .memory import MemoryFunctions
from .mx import MXFunctions
from .races import RaceDetector


class PlannedFunction:
    """A function of a verified module. It takes one call at a time.

    An op that cannot run raises `ProgramError` here, before any op has run.
    """

    def __init__(self, module: ModuleOp, entry: str) -> None:
        self._races = races = RaceDetector()
        self._memory, launches = MemoryFunctions(races), LaunchFunctions(races)
        binders = ace.BINDERS | arith.BINDERS | constants.BINDERS | lanewise.BINDERS
        binders |= trit.BINDERS | vectors.BINDERS | launches.binders() | self._memory.binders()
        functions = (self._memory, launches, ControlFunctions(races), MXFunctions())
        self._engine = Engine(module, binders, functions, Event())
        self._body = self._engine.prepare(entry).body

    def __call__(self, arguments: Sequence[Any], cancelled: Event) -> list[Any]:
        """Takes arguments that fit its signature.

        A scalar is a NumPy scalar, a vector a 1-D array, a memref a C-contiguous array that is
        written in place, and a tensor a `Stored`. A run that ends without a result raises
        `Fault`, as it does once `cancelled` is set.
        """
        self._engine.reset(cancelled)
        try:
            inputs = self._memory.adopt_arguments(self._body.block.arg_types, arguments)
            # Overflow, Inf and NaN all have a stated meaning here, so NumPy has nothing to warn of.
            with np.errstate(all="ignore"):
                results = self._engine.run_ssacfg_region(self._body, inputs)
        finally:
            self._engine.reset(cancelled)
            self._races.reset()
        return [value.array() if isinstance(value, Buffer) else value for value in results]
