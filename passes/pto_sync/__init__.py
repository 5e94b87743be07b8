"""What PTO's ops touch, found without running them, and the passes that synchronize them.

`traces` runs a function on symbols, in place. Each `Step` of a trace has its op's pipe and bytes,
and `Aliasing` says whether two steps can meet, in one trip of a loop or `Across` trips.
"""

from .aliasing import Across, Aliasing, memory_of, span_of
from .checking import PtoCheckSync, check, proves
from .insertion import PtoInsertSync
from .statements import Branch, Loop, Scope, Statement, Step, Touch, Trace, walk
from .tracing import defined_functions, trace_of, traces

__all__ = [
    "Across",
    "Aliasing",
    "Branch",
    "Loop",
    "PtoCheckSync",
    "PtoInsertSync",
    "Scope",
    "Statement",
    "Step",
    "Touch",
    "Trace",
    "check",
    "defined_functions",
    "memory_of",
    "proves",
    "span_of",
    "trace_of",
    "traces",
    "walk",
]
