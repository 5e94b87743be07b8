"""The engine of the `oracle` back end."""

from collections.abc import Sequence
from typing import Any

from ..dialects.values import Stored
from ..interpreter import run
from .float_mode import default_float_mode
from .frontend import load, signature_of
from .source import Source


class OracleEngine:
    def __init__(self, source: Source) -> None:
        self._module, function = load(source)
        self.signature = signature_of(function)

    def run(self, values: Sequence[Any], threads: int, *, overlapping: bool = False) -> list[Any]:
        with default_float_mode():
            results = run(self._module, self.signature.name, values)
        # As on other back ends, a result never shares memory with an argument or a constant.
        return [
            Stored(each.shape, tuple(part.copy() for part in each.parts))
            if isinstance(each, Stored)
            else each.copy()
            for each in results
        ]
