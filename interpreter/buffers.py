"""Memrefs as the oracle holds them, and the faults that sizes can cause."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..dialects.diagnostics import MAX_BUFFER_BYTES, NEGATIVE_SIZE, Fault, beyond_numpy
from ..dialects.values import Stored
from .races import Place


class Buffer(NamedTuple):
    shape: tuple[int, ...]
    elements: NDArray[Any]
    """Flat, in row-major order."""
    place: Place | None
    """Where accesses are recorded; `None` for memory that nothing can write."""

    def array(self) -> NDArray[Any]:
        try:
            return self.elements.reshape(self.shape)
        except ValueError:
            raise beyond_numpy(self.shape) from None


def as_tensor(array: NDArray[Any]) -> Stored:
    return Stored(array.shape, (array,))


def expect_shape(what: str, expected: Sequence[int], found: Sequence[int]) -> None:
    if list(found) != list(expected):
        raise Fault("shape", f"expected {what} of shape {list(expected)}, found {list(found)}")


def expect_sizes(shape: Sequence[int]) -> None:
    for size in shape:
        if size < 0:
            raise Fault("shape", NEGATIVE_SIZE.format(size))


def outside(index: int, size: int, dim: int) -> Fault:
    """Of a run of elements that starts at `index` and leaves its dimension."""
    found = index if index < 0 else max(index, size)
    return Fault("bounds", f"expected an index below {size} in dimension {dim}, found {found}")


def allocate(shape: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
    """Flat zeros, as many as the shape holds."""
    expect_sizes(shape)
    count = math.prod(shape)
    if (size := count * np.dtype(dtype).itemsize) > MAX_BUFFER_BYTES:
        raise Fault("memory", f"expected at most {MAX_BUFFER_BYTES} bytes, found {size}")
    return np.zeros(count, dtype)
