"""Moving arrays to the GPU and back."""

from collections.abc import Callable
from typing import Any

from ..runtime.arguments import as_numpy
from ..runtime.cuda.array import on_device, on_host
from ..runtime.mxarray import MXArray
from .trit.packed import TritArray


def _moved(x: Any, move: Callable[[Any], Any]) -> Any:
    if isinstance(x, MXArray):
        return MXArray(x.format, x.axis, move(x.stored))
    if isinstance(x, TritArray):
        return TritArray(x.packing, x.shape, x.axis, move(x.stored))
    return move(as_numpy(x, "x"))


def to_device(x: Any) -> Any:
    """An `MXArray`, a `TritArray` or a `DeviceArray` on the GPU. What is there is not copied.

    With `backend="cuda"`, a function that is given any such array leaves its result there too.
    """
    return _moved(x, on_device)


def to_host(x: Any) -> Any:
    """The reverse of `to_device`, where a NumPy array stands for a `DeviceArray`."""
    return _moved(x, on_host)
