"""From the values of a call to those that an engine takes."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..dialects.diagnostics import Fault, Position
from ..dialects.values import Stored
from .arguments import as_held, as_numpy, as_scalar, as_tensor, check_shape, refusal
from .mxarray import MXArray
from .signature import Parameter, Signature


def bind(
    signature: Signature,
    positional: tuple[Any, ...],
    named: dict[str, Any],
    *,
    may_copy: bool = True,
) -> tuple[list[Any], list[tuple[NDArray[Any], NDArray[Any]]], bool]:
    """Gives the values, the buffers that had to be copied, and whether any written ones overlap."""
    parameters = signature.parameters
    try:
        given = _in_order(parameters, positional, named)
        values = [_to_engine(*pair) for pair in zip(given, parameters, strict=True)]
        for triple in () if may_copy else zip(given, values, parameters, strict=True):
            _expect_in_place(*triple)
        for parameter in parameters:
            if parameter.is_written:
                return values, *_separate(parameters, given, values)
        return values, [], False
    except Fault as fault:
        position = signature.position
        raise Fault(fault.kind, fault.message, position and Position(*position)) from None


def _in_order(
    parameters: Sequence[Parameter], positional: tuple[Any, ...], named: dict[str, Any]
) -> tuple[Any, ...]:
    if not named and len(positional) == len(parameters):
        return positional
    names = [parameter.name for parameter in parameters]
    if len(positional) > len(names) or set(named) != set(names[len(positional) :]):
        found = ", ".join([f"{len(positional)} by position", *named])
        raise Fault("value", f"expected the arguments ({', '.join(names)}), found {found}")
    return (*positional, *(named[name] for name in names[len(positional) :]))


def _expect_in_place(given: Any, value: Any, parameter: Parameter) -> None:
    is_array = parameter.kind == "buffer" and value.size
    if is_array and not np.may_share_memory(as_numpy(given, parameter.name), value):
        raise refusal(
            parameter, "one that would be copied; give a contiguous array in native order"
        )


def _separate(
    parameters: Sequence[Parameter], given: tuple[Any, ...], values: list[Any]
) -> tuple[list[tuple[NDArray[Any], NDArray[Any]]], bool]:
    """Gives the strided buffers to copy back, and whether a written buffer overlaps another.

    A tensor that overlaps a written buffer is replaced by a copy, since it must not change.
    """
    buffers = [
        (parameter, as_numpy(original, parameter.name), value)
        for parameter, original, value in zip(parameters, given, values, strict=True)
        if parameter.kind == "buffer"
    ]
    written = [(original, value) for parameter, original, value in buffers if parameter.is_written]
    for number, value in enumerate(values):
        if isinstance(value, Stored) and any(
            np.may_share_memory(part, buffer) for part in value.parts for _, buffer in written
        ):
            values[number] = Stored(value.shape, tuple(part.copy() for part in value.parts))
    overlapping = False
    for (first, *one), (second, *other) in combinations(buffers, 2):
        if (first.is_written or second.is_written) and np.shares_memory(one[0], other[0]):
            if not np.may_share_memory(one[1], other[1]):
                raise refusal(second, f"a strided array that overlaps '{first.name}'")
            overlapping = True
    return [pair for pair in written if not np.may_share_memory(*pair)], overlapping


def _to_engine(value: Any, parameter: Parameter) -> Any:
    if parameter.kind == "mx":
        if not isinstance(value, MXArray):
            raise refusal(parameter, f"{type(value).__name__}, not an MXArray")
        if (value.format, value.axis) != (parameter.element, parameter.axis):
            raise refusal(parameter, f"{value.format} blocked on axis {value.axis}")
        check_shape(parameter, value.shape)
        return value.stored
    if parameter.kind == "tensor":
        return as_tensor(value, parameter)
    if parameter.kind == "scalar":
        return as_scalar(value, parameter)
    array = as_numpy(value, parameter.name)
    check_shape(parameter, array.shape)
    if parameter.is_written and not (hasattr(value, "__dlpack__") and array.flags.writeable):
        raise refusal(parameter, "something that cannot be written in place")
    return as_held(array, parameter)
