"""What runs a program, and the table of back ends."""

import operator
import os
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from ..dialects.diagnostics import Fault
from .float_mode import default_float_mode
from .pto.launch import Launch
from .signature import Signature
from .source import Source


class Engine(Protocol):
    """It takes and returns values as `dialects.values` describes, and trusts their types."""

    signature: Signature

    def run(self, values: Sequence[Any], threads: int, *, overlapping: bool = False) -> list[Any]:
        """`overlapping` says that a buffer which is written shares memory with another."""
        ...

    def launch(self, values: Sequence[Any], blocks: int, *, overlapping: bool = False) -> Launch:
        """Of a PTO kernel, for a scheduler to run. Several blocks need a source with several."""
        ...

    def cancel(self) -> None: ...


def _oracle(source: Source) -> Engine:
    from .oracle import OracleEngine

    return OracleEngine(source)


def _cpu(source: Source, *, portable: bool = False) -> Engine:
    from ..backends.host import host_target, portable_target
    from .native import LLVMToolchain, NativeEngine

    return NativeEngine(source, LLVMToolchain(portable_target() if portable else host_target()))


def _ace(source: Source) -> Engine:
    from .ace import find_toolchain
    from .native import NativeEngine

    return NativeEngine(source, find_toolchain())


BACKENDS: dict[str, Callable[[Source], Engine]] = {
    "oracle": _oracle,
    "cpu": _cpu,
    "cpu-portable": lambda source: _cpu(source, portable=True),
    "ace": _ace,
}


def load_engine(source: Source, backend: str) -> Engine:
    if backend not in BACKENDS:
        message = f"expected a back end among {', '.join(BACKENDS)}, found {backend!r}"
        raise Fault("unavailable", message)
    with default_float_mode():
        return BACKENDS[backend](source)


_USABLE_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def thread_count(threads: int | None) -> int:
    """By default, every core that the process may use."""
    if threads is None:
        return _USABLE_CORES or 1
    if (count := operator.index(threads)) < 1:
        raise ValueError(f"expected at least 1 thread, found {threads}")
    return min(count, 1 << 16)
