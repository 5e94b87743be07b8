"""The `det` ops on buffers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.interpreter import Interpreter, InterpreterFunctions, PythonValues, impl, register_impls
from xdsl.ir import Attribute, SSAValue

from ..dialects import det
from ..dialects.diagnostics import Fault
from ..dialects.formats import I2
from ..dialects.storage import part_shapes, shape_of
from ..dialects.values import Stored
from .buffers import Buffer, allocate, expect_shape, expect_sizes, outside
from .contraction import Side, block_side, contract, packed_side
from .coroutines import Coroutine
from .engine import Binder, Kernel
from .floats import Lanes
from .lanewise import dtype_of
from .races import RaceDetector
from .tasks import Blocked


@register_impls
@dataclass
class MemoryFunctions(InterpreterFunctions):
    races: RaceDetector

    def adopt_arguments(self, types: Sequence[Attribute], values: Sequence[Any]) -> PythonValues:
        """A function's arguments, with the arrays that stand for memrefs made into buffers."""
        pairs = [(isinstance(t, MemRefType), value) for t, value in zip(types, values, strict=True)]
        memrefs = [value for is_memref, value in pairs if is_memref]
        parts = [part for value in values if isinstance(value, Stored) for part in value.parts]
        self.races.watch_arguments(memrefs, parts)
        return tuple(self._adopt(value) if is_memref else value for is_memref, value in pairs)

    def _adopt(self, array: NDArray[Any]) -> Buffer:
        return Buffer(array.shape, array.reshape(-1), self.races.find_place(array))

    def _new_buffer(self, shape: tuple[int, ...], elements: NDArray[Any]) -> Buffer:
        return Buffer(shape, elements, self.races.new_place(elements))

    @impl(det.AllocOp)
    def run_alloc(self, _: Interpreter, op: det.AllocOp, args: PythonValues) -> PythonValues:
        shape = _result_shape(op, args)
        return (self._new_buffer(shape, allocate(shape, dtype_of(op.result.type))),)

    @impl(det.ViewOp)
    def run_view(self, _: Interpreter, op: det.ViewOp, args: PythonValues) -> PythonValues:
        buffer, *sizes = args
        shape = _result_shape(op, sizes)
        if (count := math.prod(shape)) != len(buffer.elements):
            message = f"expected a view of {len(buffer.elements)} elements, found {count}"
            raise Fault("shape", message)
        return (buffer._replace(shape=shape),)

    @impl(det.WindowOp)
    def run_window(self, _: Interpreter, op: det.WindowOp, args: PythonValues) -> PythonValues:
        buffer, offset, shape = args[0], int(args[1]), _result_shape(op, args[2:])
        width, room = det.element_bytes(op.result.type), buffer.elements.nbytes
        size = math.prod(shape) * width
        if offset < 0 or offset + size > room:
            found = f"{size} bytes at offset {offset}"
            raise Fault("bounds", f"expected a window within {room} bytes, found {found}")
        part = buffer.elements.view(np.uint8)[offset : offset + size]
        place = buffer.place and buffer.place.window(offset, width)
        return (Buffer(shape, part.view(dtype_of(op.result.type)), place),)

    @impl(det.DimOp)
    def run_dim(self, _: Interpreter, op: det.DimOp, args: PythonValues) -> PythonValues:
        return (np.int64(args[0].shape[op.dim.data]),)

    @impl(det.OpenOp)
    def run_open(self, _: Interpreter, op: det.OpenOp, args: PythonValues) -> PythonValues:
        return tuple(self._adopt(part) for part in args[0].parts)

    @impl(det.SealOp)
    def run_seal(self, _: Interpreter, op: det.SealOp, args: PythonValues) -> PythonValues:
        parts = [value for value in args if isinstance(value, Buffer)]
        shape = _result_shape(op, [value for value in args if not isinstance(value, Buffer)])
        for part, expected in zip(parts, part_shapes(op.result.type, shape), strict=True):
            expect_shape("a buffer", expected, part.shape)
        return (Stored(shape, tuple(part.array() for part in parts)),)

    @impl(det.ContractOp)
    def run_contract(self, _: Interpreter, op: det.ContractOp, args: PythonValues) -> PythonValues:
        arrays = {operand: buffer.array() for operand, buffer in zip(op.inputs, args, strict=True)}
        lhs = _side(op.lhs, arrays, depth_axis=2)
        if op.rhs.element is I2:
            rhs = packed_side(I2, arrays[op.rhs.codes], depth=lhs.codes.shape[2])
        else:
            rhs = _side(op.rhs, arrays, depth_axis=1)
        result = contract(op.step.data, op.group.data, lhs, rhs, op.start and arrays[op.start])
        for buffer in args:
            self.races.record(op, buffer.place, 0, len(buffer.elements), writes=False)
        return (self._new_buffer(result.shape, result.reshape(-1)),)

    def binders(self) -> dict[str, Binder]:
        return {
            det.LoadOp.name: self._bind_load,
            det.StoreOp.name: self._bind_store,
            det.AwaitOp.name: self._bind_await,
            det.UploadOp.name: self._bind_transfer,
            det.DownloadOp.name: self._bind_transfer,
            det.WriteBackOp.name: self._bind_write_back,
        }

    def _bind_write_back(self, op: det.WriteBackOp) -> Kernel:
        def write_back(source: Buffer, target: Buffer) -> tuple[()]:
            expect_shape("a buffer", source.shape, target.shape)
            self.races.record(op, source.place, 0, len(source.elements), writes=False)
            self.races.record(op, target.place, 0, len(target.elements), writes=True)
            target.elements[:] = source.elements
            return ()

        return write_back

    def _bind_transfer(self, op: det.TransferOp) -> Kernel:
        def copy(source: Buffer) -> Buffer:
            self.races.record(op, source.place, 0, len(source.elements), writes=False)
            return self._new_buffer(source.shape, source.elements.copy())

        return copy

    def _bind_load(self, op: det.LoadOp) -> Kernel:
        lanes, clips, record = det.lanes_of(op.value_type), op.clip is not None, self.races.record
        dtype, count = dtype_of(op.value_type), lanes or 1

        def load(buffer: Buffer, *indices: np.int64) -> Lanes:
            start, stop, first_lane = _locate(buffer.shape, indices, count, clips)
            record(op, buffer.place, start, stop, writes=False)
            if stop - start == count:
                return buffer.elements[start:stop].copy() if lanes else buffer.elements[start]
            clipped = np.zeros(count, dtype)
            clipped[first_lane : first_lane + stop - start] = buffer.elements[start:stop]
            return clipped if lanes else clipped[0]

        return load

    def _bind_store(self, op: det.StoreOp) -> Kernel:
        lanes, clips, record = det.lanes_of(op.value_type), op.clip is not None, self.races.record

        def store(buffer: Buffer, *operands: Lanes) -> tuple[()]:
            *indices, value = operands
            start, stop, first_lane = _locate(buffer.shape, indices, lanes or 1, clips)
            record(op, buffer.place, start, stop, writes=True)
            inside = value[first_lane : first_lane + stop - start] if lanes else value
            buffer.elements[start:stop] = inside
            return ()

        return store

    def _bind_await(self, op: det.AwaitOp) -> Kernel:
        def wait(counters: Buffer, place: np.int64, least: np.int64) -> Coroutine:
            start, stop, _ = _locate(counters.shape, [place], 1, clips=False)
            self.races.record(op, counters.place, start, stop, writes=False)
            if counters.elements[start] < least:
                yield Blocked(op, counters.elements, start, least)
            return ()

        return wait


def _side(factor: det.Factor, arrays: Mapping[SSAValue, NDArray[Any]], depth_axis: int) -> Side:
    codes = arrays[factor.codes]
    if factor.scale is None or factor.scales is None:
        return Side(factor.element, np.moveaxis(codes, depth_axis, 2))
    return block_side(factor.element, codes, factor.scale, arrays[factor.scales])


def _result_shape(op: det.SizedOp, sizes: Sequence[np.int64]) -> tuple[int, ...]:
    given = map(int, sizes)
    shape = tuple(next(given) if size == DYNAMIC_INDEX else size for size in shape_of(op.result))
    expect_sizes(shape)
    return shape


def _locate(
    shape: tuple[int, ...], indices: Sequence[np.int64], lanes: int, clips: bool
) -> tuple[int, int, int]:
    """The start and stop of the flat elements that an access touches, and the lane at the start."""
    start, stop, first_lane, last_dim = 0, 1, 0, len(shape) - 1
    for dim, size in enumerate(shape):
        index = int(indices[dim])
        low, high = index, index + (lanes if dim == last_dim else 1)
        if low < 0 or high > size:
            if not clips:
                raise outside(index, size, dim)
            low, high = max(low, 0), min(high, size)
            if low >= high:
                return 0, 0, 0
        start, stop, first_lane = start * size + low, start * size + high, low - index
    return start, stop, first_lane
