"""Plain arrays, on the host or the GPU, to and from the rows that `trit` ops work on."""

import math
from functools import cache
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...dialects.diagnostics import Fault
from ...dialects.values import Stored
from ...runtime.arguments import as_numpy
from ...runtime.cuda.array import is_on_device
from ...runtime.engine import Engine, thread_count
from ...runtime.programs import load_program, tensor_type


def as_int8(value: ArrayLike, name: str) -> NDArray[np.int8]:
    """Numbers of another type must keep their values."""
    array = as_numpy(value, name)
    if array.dtype == np.int8:
        return array
    if is_on_device(array):
        raise Fault("value", f"expected int8 for '{name}' on the GPU, found {array.dtype}")
    if array.dtype.kind not in "biuf":
        raise Fault("value", f"expected integers for '{name}', found an array of {array.dtype}")
    with np.errstate(invalid="ignore"):
        narrow = array.astype(np.int8)
    for lost in array[narrow != array][:1]:
        raise Fault("value", f"expected integers that fit int8 for '{name}', found {lost}")
    return narrow


def as_rows(array: NDArray[np.int8]) -> Stored:
    shape = math.prod(array.shape[:-1]), array.shape[-1]
    return Stored(shape, ((array if array.flags.c_contiguous else array.copy()).reshape(shape),))


def one_for_each_row(stored: Stored, shape: tuple[int, ...]) -> NDArray[Any]:
    """On the host, a single number is a scalar."""
    array = stored.parts[0].reshape(shape)
    return array if is_on_device(array) else array[()]


@cache
def _transpose(backend: str, element: str) -> Engine:
    tensor, buffer = tensor_type(3, element), f"memref<?x?x?x{element}>"
    body = [
        f"%in = det.open %x : {tensor}",
        *(f"%n{dim} = det.dim %in[{dim}] : {buffer}" for dim in range(3)),
        f"%out = det.alloc(%n0, %n2, %n1) : {buffer}",
        "det.parallel %i < %n0, %k < %n2, %j < %n1 {",
        f"  %element = det.load %in[%i, %j, %k] : {buffer}",
        f"  det.store %element, %out[%i, %k, %j] : {buffer}",
        "}",
        f"%y = det.seal(%n0, %n2, %n1) %out : {buffer} to {tensor}",
    ]
    return load_program(backend, {"x": tensor}, body, {"y": tensor})


def rotated(
    array: NDArray[Any], start: int, split: int, backend: str, threads: int | None
) -> NDArray[Any]:
    """With the axes from `start` up to `split` moved behind the others.

    On the host that is a view. The GPU's arrays have no strides, so there it is a copy.
    """
    if split in (start, array.ndim):
        return array
    groups = range(start), range(start, split), range(split, array.ndim)
    order = *groups[0], *groups[2], *groups[1]
    if not is_on_device(array):
        return array.transpose(order)
    shape = tuple(math.prod(array.shape[axis] for axis in group) for group in groups)
    engine = _transpose(backend, f"i{8 * array.dtype.itemsize}")
    (stored,) = engine.run([Stored(shape, (array.reshape(shape),))], thread_count(threads))
    return cast(Stored, stored).parts[0].reshape([array.shape[axis] for axis in order])
