"""What runs a program."""

import operator
import os
from collections.abc import Sequence
from typing import Any, Protocol

from .governance.registry import FAMILIES, Backend, find_backend
from .loading import loading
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


def load_engine(source: Source, backend: str | Backend) -> Engine:
    backend = find_backend(backend)
    if backend.is_accelerator or backend.families != FAMILIES:
        from .governance.failures import GuardedEngine

        return GuardedEngine(source, backend)
    with loading():
        return backend.load(source)


_USABLE_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def thread_count(threads: int | None) -> int:
    """By default, every core that the process may use."""
    if threads is None:
        return _USABLE_CORES or 1
    if (count := operator.index(threads)) < 1:
        raise ValueError(f"expected at least 1 thread, found {threads}")
    return min(count, 1 << 16)
