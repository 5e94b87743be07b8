"""Compiles programs, caches their code and launches them."""

from ..dialects.diagnostics import Fault, KernelWarning, ProgramError
from .kernel import Kernel, compile
from .mxarray import MXArray
from .pto.graph import TaskFault, TileGraph
from .pto.timeline import model_timeline

__all__ = [
    "Fault",
    "Kernel",
    "KernelWarning",
    "MXArray",
    "ProgramError",
    "TaskFault",
    "TileGraph",
    "compile",
    "model_timeline",
]
