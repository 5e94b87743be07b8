"""What a back end must show to be trusted, and what a user may ask of a run.

Every run imports this package, so each name is loaded on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ...dialects.values import Stored as Stored
    from ..engine import Engine as Engine
    from ..engine import load_engine as load_engine
    from ..source import Source as Source
    from .failures import BackendFault as BackendFault
    from .failures import Failure as Failure
    from .policy import Ruling as Ruling
    from .registry import Backend as Backend
    from .registry import Platform as Platform
    from .registry import Status as Status
    from .registry import backends as backends
    from .registry import registered as registered
    from .registry import status as status
    from .semantics import SemanticOp as SemanticOp
    from .semantics import semantics_of as semantics_of
    from .terms import governed as governed
    from .trace import Trace as Trace
    from .trace import compare_traces as compare_traces
    from .trace import read_trace as read_trace
    from .tracer import Tracer as Tracer

_NAMES = {
    "...dialects.values": ("Stored",),
    "..engine": ("Engine", "load_engine"),
    "..source": ("Source",),
    ".failures": ("BackendFault", "Failure"),
    ".policy": ("Ruling",),
    ".registry": ("Backend", "Platform", "Status", "backends", "registered", "status"),
    ".semantics": ("SemanticOp", "semantics_of"),
    ".terms": ("governed",),
    ".trace": ("Trace", "compare_traces", "read_trace"),
    ".tracer": ("Tracer",),
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES.items():
        if name in names:
            return getattr(import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
