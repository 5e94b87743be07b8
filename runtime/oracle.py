"""The engine of the `oracle` back end."""

from collections.abc import Sequence
from threading import Event
from typing import Any

from ..dialects.values import Stored
from ..interpreter.oracle import run
from .float_mode import default_float_mode
from .frontend import load, signature_of
from .source import Source


class OracleEngine:
    def __init__(self, source: Source) -> None:
        self._module, function = load(source)
        self.signature = signature_of(function)
        self._running: set[Event] = set()

    def cancel(self) -> None:
        for cancelled in list(self._running):
            cancelled.set()

    def run(self, values: Sequence[Any], threads: int, *, overlapping: bool = False) -> list[Any]:
        self._running.add(cancelled := Event())
        try:
            with default_float_mode():
                results = run(self._module, self.signature.name, values, cancelled)
        finally:
            self._running.remove(cancelled)
        # As on other back ends, a result never shares memory with an argument or a constant.
        return [
            Stored(each.shape, tuple(part.copy() for part in each.parts))
            if isinstance(each, Stored)
            else each.copy()
            for each in results
        ]
