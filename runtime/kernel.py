"""A compiled program, called with users' values."""

from __future__ import annotations

import operator
import os
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..dialects.diagnostics import Fault, Position
from ..dialects.pto_machine.cores import MAX_BLOCKS
from ..dialects.source.text import read_source
from ..dialects.values import Stored
from .arguments import as_held, as_numpy, as_scalar, as_tensor, check_shape, refusal
from .dtypes import public_dtype
from .engine import Engine, load_engine, thread_count
from .float_mode import default_float_mode
from .mxarray import MXArray
from .signature import Parameter
from .source import Source

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp


def compile(
    program: str | os.PathLike[str] | ModuleOp,
    backend: str = "cpu",
    *,
    threads: int | None = None,
    entry: str | None = None,
    blocks: int = 1,
    target: str | None = None,
) -> Kernel:
    """Compiles an IR file or a module, which is left as it is.

    `entry` names the function; by default it is `main`, or else the only public one. `threads`
    is the most that a call may use, by default every core, and never changes a result.

    A PTO kernel runs `blocks` blocks. `target` overrides the target that its file names.
    """
    if not 1 <= (blocks := operator.index(blocks)) <= MAX_BLOCKS:
        raise ValueError(f"expected 1 to {MAX_BLOCKS} blocks, found {blocks}")
    if isinstance(program, str) and "func.func" in program and "{" in program:
        raise ValueError("expected the path of a file, found a program's text; use parse_module")
    if isinstance(program, str | os.PathLike):
        source = Source(read_source(program), os.fspath(program), entry)
    else:
        source = Source(_text_of(program), "<module>", entry)
    return Kernel(load_engine(source._replace(blocks=blocks, target=target), backend), threads)


def _text_of(module: object) -> str:
    from xdsl.dialects.builtin import ModuleOp

    from ..dialects.source.printer import print_module
    from ..dialects.source.verifier import verify_module

    if not isinstance(module, ModuleOp):
        raise TypeError(f"expected a path or a ModuleOp, found {type(module).__name__}")
    with default_float_mode():
        verify_module(module)
        return print_module(module, locations=True)


class Kernel:
    """Takes one value for each argument, by position or by name, and may be shared by threads.

    It returns `None`, the one result, or a tuple of them. Buffers are written in place.
    """

    def __init__(self, engine: Engine, threads: int | None = None) -> None:
        self.signature = engine.signature
        self.threads = thread_count(threads)
        self._engine = engine
        self._writes = any(parameter.is_written for parameter in self.signature.parameters)

    def cancel(self) -> None:
        """From another thread, ends the calls in progress with a `cancelled` fault."""
        self._engine.cancel()

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        parameters = self.signature.parameters
        try:
            given = self._in_order(positional, named)
            values = [_to_engine(*pair) for pair in zip(given, parameters, strict=True)]
            copied, overlapping = self._separate(given, values) if self._writes else ([], False)
        except Fault as fault:
            position = self.signature.position
            raise Fault(fault.kind, fault.message, position and Position(*position)) from None
        results = self._engine.run(values, self.threads, overlapping=overlapping)
        for original, copy in copied:
            original[...] = copy.view(original.dtype.newbyteorder("="))
        public = [_from_engine(*pair) for pair in zip(results, self.signature.results, strict=True)]
        return tuple(public) if len(public) > 1 else public[0] if public else None

    def _in_order(self, positional: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        parameters = self.signature.parameters
        if not named and len(positional) == len(parameters):
            return positional
        names = [parameter.name for parameter in parameters]
        if len(positional) > len(names) or set(named) != set(names[len(positional) :]):
            found = ", ".join([f"{len(positional)} by position", *named])
            raise Fault("value", f"expected the arguments ({', '.join(names)}), found {found}")
        return (*positional, *(named[name] for name in names[len(positional) :]))

    def _separate(
        self, given: tuple[Any, ...], values: list[Any]
    ) -> tuple[list[tuple[NDArray[Any], NDArray[Any]]], bool]:
        """Gives the strided buffers to copy back, and whether a written buffer overlaps another.

        A tensor that overlaps a written buffer is replaced by a copy, since it must not change.
        """
        buffers = [
            (parameter, as_numpy(original, parameter.name), value)
            for parameter, original, value in zip(
                self.signature.parameters, given, values, strict=True
            )
            if parameter.kind == "buffer"
        ]
        written = [
            (original, value) for parameter, original, value in buffers if parameter.is_written
        ]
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


def _from_engine(value: Any, result: Parameter) -> Any:
    if result.kind == "mx":
        return MXArray(result.element, result.axis, value)
    array = value.parts[0] if result.kind == "tensor" else value
    dtype = public_dtype(result.element)
    return array if array.dtype is dtype else array.view(dtype)
