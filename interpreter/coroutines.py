"""Structured control flow, stated once for runs that can suspend and for those that cannot.

Each op is a *walk*: a generator that yields the region to run next with its arguments, is sent
what that region yielded, and returns the op's results.
"""

from collections.abc import Callable, Generator, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import func, scf
from xdsl.interpreter import PythonValues
from xdsl.ir import Region

from ..dialects import det
from ..dialects.diagnostics import Fault

Coroutine = Generator[Any, Any, PythonValues]
"""A region's run. It yields what its kernels yield, and returns its terminator's operands."""

Walk = Generator[tuple[Region, PythonValues], PythonValues, PythonValues]


def _call(regions: Sequence[Region], args: PythonValues) -> Walk:
    return (yield regions[0], args)


def _if(regions: Sequence[Region], args: PythonValues) -> Walk:
    region = regions[0 if args[0] else 1]
    return (yield region, ()) if region.first_block else ()


def _while(regions: Sequence[Region], args: PythonValues) -> Walk:
    before, after = regions
    while True:
        goes_on, *passed = yield before, args
        if not goes_on:
            return tuple(passed)
        args = yield after, tuple(passed)


def _scf_for(regions: Sequence[Region], args: PythonValues) -> Walk:
    # As a signed number, a true `i1` is -1.
    lower, upper, step = (-int(each) if each.dtype == np.bool_ else int(each) for each in args[:3])
    if step <= 0:
        raise Fault("value", f"expected a positive step, found {step}")
    body, integer, carried = regions[0], args[0].dtype.type, args[3:]
    for variable in range(lower, upper, step):
        carried = yield body, (integer(variable), *carried)
    return carried


def _det_for(regions: Sequence[Region], args: PythonValues) -> Walk:
    body, count, carried = regions[0], args[0], args[1:]
    for variable in range(count):
        carried = yield body, (np.int64(variable), *carried)
    return carried


WALKS: dict[str, Callable[[Sequence[Region], PythonValues], Walk]] = {
    func.CallOp.name: _call,
    scf.IfOp.name: _if,
    scf.WhileOp.name: _while,
    scf.ForOp.name: _scf_for,
    det.ForOp.name: _det_for,
}
"""Each takes the op's regions, or a call's callee, and its operands."""


def follow(walk: Walk, run: Callable[[Region, PythonValues], PythonValues]) -> PythonValues:
    try:
        region, args = next(walk)
        while True:
            region, args = walk.send(run(region, args))
    except StopIteration as end:
        return end.value


def follow_suspending(walk: Walk, run: Callable[[Region, PythonValues], Coroutine]) -> Coroutine:
    try:
        region, args = next(walk)
        while True:
            region, args = walk.send((yield from run(region, args)))
    except StopIteration as end:
        return end.value
