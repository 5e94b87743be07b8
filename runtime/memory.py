"""NumPy arrays to and from the words of a frame."""

import ctypes
from collections.abc import Iterable, Sequence
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from ..dialects.diagnostics import beyond_numpy
from ..dialects.values import Stored
from .cuda.array import DeviceArray

_free = ctypes.PyDLL(None).free
_free.argtypes, _free.restype = [ctypes.c_void_p], None


def buffer_words(array: NDArray[Any]) -> list[int]:
    return [array.ctypes.data, 0, *array.shape]


class FrozenParts(tuple[NDArray[Any], ...]):
    """A tensor's buffers that will never change, so what is derived from them can be kept."""

    words: list[int]
    kept: dict[object, tuple[Sequence[int], object]]
    """Filled slots of frames, each with what keeps its buffers alive."""

    def __new__(cls, parts: Iterable[NDArray[Any]], words: list[int] | None = None) -> Self:
        """`words` saves asking NumPy for the addresses, which is slow."""
        frozen = super().__new__(cls, parts)
        if frozen and type(cast(object, frozen[0])) is DeviceArray:
            # Its address must never pass for one of the host's.
            return cast(Self, tuple(frozen))
        frozen.words = words or [word for part in frozen for word in buffer_words(part)]
        frozen.kept = {}
        return frozen


def value_words(value: Any) -> list[int]:
    if type(value) is Stored:
        shape, parts = value
        if type(parts) is FrozenParts:
            return [*shape, *parts.words]
        return [*shape, *(word for part in parts for word in buffer_words(part))]
    if isinstance(value, np.generic):
        return [int.from_bytes(value.tobytes(), "little", signed=True)]
    return buffer_words(value)


class Allocation:
    """A block that compiled code allocated, freed when the last array over it goes."""

    __slots__ = ("_address",)

    def __init__(self, address: int) -> None:
        self._address = address

    def __del__(self, free: Any = _free) -> None:
        free(self._address)


class _Window:
    __slots__ = ("__array_interface__", "allocation")

    def __init__(self, interface: dict[str, object], allocation: Allocation | None) -> None:
        self.__array_interface__, self.allocation = interface, allocation


class Allocations(dict[int, Allocation]):
    """One for each owner, however many results point into it."""

    def __missing__(self, owner: int) -> Allocation:
        self[owner] = allocation = Allocation(owner)
        return allocation

    def take(self, owners: Iterable[int]) -> None:
        self.update({owner: self[owner] for owner in owners if owner})

    def adopt(self, words: list[int], typestr: str, *, frozen: bool) -> NDArray[Any]:
        """An array over a buffer that a kernel returned. One borrowed or seen before is copied.

        `words` is changed to lend the array to a later call.
        """
        data, owner, *shape = words
        is_shared = not owner or owner in self
        interface: dict[str, object] = {
            "data": (data, frozen),
            "shape": tuple(shape),
            "typestr": typestr,
            "version": 3,
        }
        try:
            array = np.asarray(_Window(interface, self[owner] if owner else None))
        except ValueError:
            raise beyond_numpy(shape) from None
        if is_shared:
            array = array.copy()
            array.flags.writeable = not frozen
            words[0] = array.ctypes.data
        words[1] = 0
        return array
