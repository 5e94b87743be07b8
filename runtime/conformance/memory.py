"""Garbage in the heap, in a device's memory, and around each argument."""

import ctypes
import os
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...dialects.values import Stored
from ..mxarray import MXArray

POISON_VARIABLE = "T81_POISON_MEMORY"
_M_PERTURB, _HEAP_BYTE = -6, 165
_BAND_BYTES = 256
_BAND_BYTE = 0xFF
"""NaN as a float or a scale, so that a stray read spreads to the result."""


@contextmanager
def poisoned_memory() -> Generator[None]:
    """glibc then fills what it hands out and takes back. Accelerators look for the variable."""
    mallopt: Any = getattr(ctypes.CDLL(None), "mallopt", None)
    before = os.environ.get(POISON_VARIABLE)
    os.environ[POISON_VARIABLE] = "1"
    _ = mallopt and mallopt(_M_PERTURB, _HEAP_BYTE)
    try:
        yield
    finally:
        _ = mallopt and mallopt(_M_PERTURB, 0)
        del os.environ[POISON_VARIABLE]
        os.environ.update({} if before is None else {POISON_VARIABLE: before})


def arrays_in(value: Any) -> Sequence[NDArray[Any]]:
    if isinstance(value, MXArray):
        return value.stored.parts
    return [value] if type(value) is np.ndarray else []


class Banded:
    """Copies of arguments that lie between bands of garbage, aligned only to their elements."""

    def __init__(self, arguments: Sequence[Any]) -> None:
        self._bands: list[NDArray[np.uint8]] = []
        self.arguments = [self._copy(each) for each in arguments]

    def _copy(self, value: Any) -> Any:
        parts = tuple(self._place(array) for array in arrays_in(value))
        if isinstance(value, MXArray):
            return MXArray(value.format, value.axis, Stored(value.shape, parts))
        return parts[0] if parts else value

    def _place(self, array: NDArray[Any]) -> NDArray[Any]:
        start = _BAND_BYTES + array.itemsize
        memory = np.full(start + array.nbytes + _BAND_BYTES, _BAND_BYTE, np.uint8)
        self._bands += [memory[:start], memory[-_BAND_BYTES:]]
        copy: NDArray[Any] = np.ndarray(array.shape, array.dtype, memory, start)
        copy[...] = array
        return copy

    @property
    def is_intact(self) -> bool:
        return all((band == _BAND_BYTE).all() for band in self._bands)
