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


def run(
    module: ModuleOp, entry: str, arguments: Sequence[Any], cancelled: Event | None = None
) -> list[Any]:
    """Calls a function of a verified module, on arguments that fit its signature.

    A scalar is a NumPy scalar, a vector a 1-D array, a memref a C-contiguous array that is
    written in place, and a tensor a `Stored`. An op that cannot run raises `ProgramError` before
    any op has run; a run that ends without a result raises `Fault`, as it does once `cancelled`
    is set.
    """
    races = RaceDetector()
    memory, launches = MemoryFunctions(races), LaunchFunctions(races)
    binders = ace.BINDERS | arith.BINDERS | constants.BINDERS | lanewise.BINDERS | vectors.BINDERS
    binders |= trit.BINDERS | launches.binders()
    functions = (memory, launches, ControlFunctions(races), MXFunctions())
    engine = Engine(module, binders | memory.binders(), functions, cancelled or Event())
    function = engine.prepare(entry)
    inputs = memory.adopt_arguments(function.body.block.arg_types, arguments)
    # Overflow, Inf and NaN all have a stated meaning here, so NumPy has nothing to warn of.
    with np.errstate(all="ignore"):
        results = engine.run_ssacfg_region(function.body, inputs)
    return [value.array() if isinstance(value, Buffer) else value for value in results]
