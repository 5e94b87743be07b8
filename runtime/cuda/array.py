"""Arrays in the GPU's memory."""

import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ...dialects.diagnostics import Fault
from ...dialects.values import Stored
from .. import dlpack


class DeviceArray:
    """A row-major array on the GPU. PyTorch and CuPy take it by DLPack, without a copy.

    It has as much of NumPy's interface as needs no look at the elements.
    """

    __slots__ = ("_owner", "address", "dtype", "shape")

    def __init__(self, address: int, shape: Sequence[int], dtype: DTypeLike, owner: object) -> None:
        self.address, self.shape, self._owner = address, tuple(shape), owner
        self.dtype: np.dtype[Any] = np.dtype(dtype)

    @classmethod
    def from_host(cls, array: NDArray[Any]) -> DeviceArray:
        from .driver import the_device

        array = np.asarray(array, array.dtype.newbyteorder("="), order="C")
        with the_device() as device:
            if (block := device.allocate(array.nbytes)) is None:
                raise Fault("memory", f"expected {array.nbytes} free bytes on the GPU, found fewer")
            device.copy(block.address, array.ctypes.data, array.nbytes)
            device.wait()
        return cls(block.address, array.shape, array.dtype, block)

    def to_host(self) -> NDArray[Any]:
        from .driver import the_device

        array = np.empty(self.shape, self.dtype)
        with the_device() as device:
            device.copy(array.ctypes.data, self.address, array.nbytes)
        return array

    def copy_from(self, array: NDArray[Any]) -> None:
        from .driver import the_device

        array = np.asarray(np.broadcast_to(array, self.shape), self.dtype, order="C")
        with the_device() as device:
            device.copy(self.address, array.ctypes.data, self.nbytes)
            device.wait()

    @property
    def flags(self) -> SimpleNamespace:
        return SimpleNamespace(c_contiguous=True, writeable=True)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def _stand_in(self) -> NDArray[Any]:
        """NumPy's view of the same address, for working out shapes. Reading it would crash."""
        interface = {"data": (self.address or 1, False), "shape": (self.nbytes,), "typestr": "|u1"}
        window = SimpleNamespace(__array_interface__=interface | {"version": 3}, owner=self)
        return np.asarray(window).view(self.dtype).reshape(self.shape)

    def reshape(self, *shape: Any) -> DeviceArray:
        if len(shape) == 1 and shape[0] == self.shape:
            return self
        return DeviceArray(self.address, self._stand_in().reshape(*shape).shape, self.dtype, self)

    def view(self, dtype: DTypeLike) -> DeviceArray:
        has_same_size = np.dtype(dtype).itemsize == self.dtype.itemsize
        shape = self.shape if has_same_size else self._stand_in().view(dtype).shape
        return DeviceArray(self.address, shape, dtype, self)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, 0

    def __dlpack__(
        self, *, max_version: Any = None, copy: bool | None = None, **options: Any
    ) -> Any:
        """Its work has ended, so any stream may read it at once."""
        if copy or options.get("dl_device") not in (None, self.__dlpack_device__()):
            raise BufferError("expected to share the array where it is; to_host() copies it")
        return dlpack.device_capsule(self._stand_in(), max_version)

    def __array_function__(self, function: Any, _: object, arrays: Any, __: object) -> Any:
        if function not in (np.shares_memory, np.may_share_memory):
            return NotImplemented
        if not all(isinstance(each, DeviceArray) and each.size for each in arrays):
            return False
        return max(each.address for each in arrays) < min(a.address + a.nbytes for a in arrays)

    def __array__(self, *arguments: object, **options: object) -> NoReturn:
        raise TypeError("an array on the GPU needs to_host() before NumPy can use it")

    @property
    def ctypes(self) -> NoReturn:
        """Back ends that run on the host ask for its address this way."""
        raise _not_on_host()

    def __reduce__(self) -> tuple[Any, ...]:
        return DeviceArray.from_host, (self.to_host(),)

    def __repr__(self) -> str:
        return f"DeviceArray({self.dtype}, shape={self.shape})"


def _not_on_host() -> Fault:
    message = "expected arrays on the host, found one on the GPU"
    return Fault("value", f'{message}; pass backend="cuda", or use to_host')


def expect_on_host(values: Sequence[Any]) -> None:
    if any(map(is_on_device, values)):
        raise _not_on_host()


def arrays_in(value: Any) -> Sequence[Any]:
    return value.parts if isinstance(value, Stored) else (value,)


def is_on_device(value: Any) -> bool:
    """Of a value as engines hold it."""
    return any(type(each) is DeviceArray for each in arrays_in(value))


def _moved(value: Any, move: Callable[[Any], Any]) -> Any:
    if isinstance(value, Stored):
        return Stored(value.shape, tuple(map(move, value.parts)))
    return move(value)


def on_host(value: Any) -> Any:
    return _moved(value, DeviceArray.to_host) if is_on_device(value) else value


def on_device(value: Any) -> Any:
    """Scalars stay on the host."""
    stays = is_on_device(value) or np.isscalar(value)
    return value if stays else _moved(value, DeviceArray.from_host)
