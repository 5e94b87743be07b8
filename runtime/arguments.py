"""Checks what a user passes for a scalar or an array, and gives it the form that engines take."""

import math
import numbers
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ..dialects.diagnostics import Fault
from ..dialects.values import Stored
from .cuda.array import DeviceArray
from .dlpack import from_dlpack
from .dtypes import held_dtype, public_dtype, stands_for
from .float_mode import default_float_mode
from .signature import Parameter

_STRIP, _CACHE_LINE = 16, 64


def refusal(parameter: Parameter, found: str, kind: str = "value") -> Fault:
    return Fault(kind, f"expected {parameter.describe()} for '{parameter.name}', found {found}")


def check_shape(parameter: Parameter, shape: tuple[int, ...]) -> None:
    if parameter.is_pointer:
        wanted = math.prod(shape if None in parameter.shape else filter(None, parameter.shape))
        if (count := math.prod(shape)) != wanted:
            raise refusal(parameter, f"{count} elements, not {wanted}", "shape")
    elif len(shape) != len(parameter.shape) or any(
        wanted is not None and wanted != size
        for wanted, size in zip(parameter.shape, shape, strict=True)
    ):
        raise refusal(parameter, f"the shape {list(shape)}", "shape")


def as_numpy(value: Any, name: str) -> NDArray[Any]:
    """Without a copy, for NumPy arrays and DLPack. A `DeviceArray` passes for one."""
    if type(value) is np.ndarray or type(value) is DeviceArray:
        return cast(NDArray[Any], value)
    is_foreign = hasattr(value, "__dlpack__") and np.ndarray not in value.__class__.__mro__
    try:
        return _from_dlpack(value) if is_foreign else np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Fault("value", f"expected an array for '{name}', found that {error}") from None


def _from_dlpack(value: Any) -> Any:
    array, is_on_device = from_dlpack(value)
    if not is_on_device:
        return array
    if not array.flags.c_contiguous:
        raise BufferError("it is on the GPU and not contiguous")
    return DeviceArray(array.ctypes.data, array.shape, array.dtype, array)


def as_held(array: NDArray[Any], parameter: Parameter) -> NDArray[Any]:
    """A row-major array of the engines' type. It is a copy only if it has to be."""
    held = held_dtype(parameter.element)
    if array.dtype is not held:
        if not stands_for(array.dtype, parameter.element):
            raise refusal(parameter, f"an array of {array.dtype}")
        array = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
        array = array.view(held)
    return row_major(array)


def row_major(array: NDArray[Any]) -> NDArray[Any]:
    """It transposes in strips, since whole columns would miss the cache at every element."""
    if array.flags.c_contiguous:
        return array
    if array.size < _CACHE_LINE * array.shape[-1] or abs(array.strides[-1]) < _CACHE_LINE:
        return array.copy()
    copy = np.empty(array.shape, array.dtype)
    for start in range(0, array.shape[-1], _STRIP):
        copy[..., start : start + _STRIP] = array[..., start : start + _STRIP]
    return copy


def as_tensor(value: Any, parameter: Parameter) -> Stored:
    array = as_numpy(value, parameter.name)
    check_shape(parameter, array.shape)
    return Stored(array.shape, (as_held(array, parameter),))


def as_scalar(value: Any, parameter: Parameter) -> np.generic:
    """Floats round to the type. Integers must fit its bits, as signed or as unsigned."""
    held = held_dtype(parameter.element)
    if isinstance(value, np.ndarray | np.generic):
        array = as_numpy(value, parameter.name)
        check_shape(parameter, array.shape)
        if stands_for(array.dtype, parameter.element):
            return as_held(array, parameter).flat[0]
        with default_float_mode():
            value = array.item()
    if parameter.element[0] in "fb" and isinstance(value, numbers.Real):
        return _rounded(value, parameter).view(held)
    bits = 1 if held.kind == "b" else 8 * held.itemsize
    if not isinstance(value, int) or not -(1 << (bits - 1)) <= value < 1 << bits:
        raise refusal(
            parameter, repr(value) if isinstance(value, numbers.Real) else type(value).__name__
        )
    return np.uint64(value % (1 << bits)).astype(held)


def _rounded(value: numbers.Real, parameter: Parameter) -> np.generic:
    with default_float_mode(), np.errstate(all="ignore"):
        try:
            return public_dtype(parameter.element).type(float(value))
        except OverflowError:
            raise refusal(parameter, "an integer beyond the range of floats") from None
