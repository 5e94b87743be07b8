"""Private copies of the buffers that a run writes, so that one that fails leaves no mark."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ..cuda.array import on_host
from ..signature import Signature


def _host_buffers(signature: Signature, values: Sequence[Any]) -> dict[int, NDArray[Any]]:
    pairs = enumerate(zip(signature.parameters, values, strict=True))
    return {
        number: cast(NDArray[Any], value)
        for number, (parameter, value) in pairs
        if parameter.kind == "buffer" and isinstance(value, np.ndarray)
    }


def stage(signature: Signature, values: Sequence[Any]) -> list[Any]:
    """Buffers that overlap still do, in the same way."""
    buffers, staged = _host_buffers(signature, values), list(values)
    starts = {number: each.ctypes.data for number, each in buffers.items() if each.size}
    groups: list[tuple[list[int], int]] = []
    for number in sorted(starts, key=starts.__getitem__):
        members, end = groups.pop() if groups and starts[number] < groups[-1][1] else ([], 0)
        groups.append(([*members, number], max(end, starts[number] + buffers[number].nbytes)))
    for members, end in groups:
        if any(signature.parameters[number].is_written for number in members):
            memory = np.empty(end - (first := starts[members[0]]), np.uint8)
            for number in members:
                given = buffers[number]
                staged[number] = np.ndarray(
                    given.shape, given.dtype, memory, starts[number] - first
                )
                staged[number][...] = given
    return staged


def run_on_host(
    signature: Signature, values: Sequence[Any], run: Callable[[Sequence[Any]], list[Any]]
) -> list[Any]:
    """With copies of what lies on a GPU. The results stay on the host."""
    results = run(copies := [on_host(value) for value in values])
    for parameter, value, copy in zip(signature.parameters, values, copies, strict=True):
        if parameter.is_written and copy is not value:
            value.copy_from(copy)
    return results


def commit(signature: Signature, values: Sequence[Any], staged: Sequence[Any]) -> None:
    for number, buffer in _host_buffers(signature, values).items():
        if signature.parameters[number].is_written:
            buffer[...] = staged[number]
