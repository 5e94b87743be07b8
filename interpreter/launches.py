"""Launches: each item is a coroutine, which stops at barriers and subgroup dots."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xdsl.interpreter import Interpreter, InterpreterFunctions, PythonValues, impl, register_impls

from ..dialects import det
from ..dialects.storage import shape_of
from .buffers import Buffer, allocate, outside
from .coroutines import Coroutine
from .engine import Binder, Engine, Kernel
from .lanewise import dtype_of
from .races import RaceDetector, Turns, point_of

_Words = NDArray[np.int32]


class _Stop(NamedTuple):
    """What an item yields when it needs the others."""

    op: det.BarrierOp | det.SubgroupDotOp
    operands: Sequence[_Words] = ()


@register_impls
@dataclass
class LaunchFunctions(InterpreterFunctions):
    races: RaceDetector
    _turns: Turns = field(init=False)
    """Of the group that is running."""

    @impl(det.LaunchOp)
    def run_launch(self, engine: Interpreter, op: det.LaunchOp, args: PythonValues) -> PythonValues:
        assert isinstance(engine, Engine)
        counts, shape = [int(count) for count in args[: len(op.group_counts)]], op.item_shape
        items = [tuple(map(np.int64, item)) for item in np.ndindex(shape)]
        for point in self.races.iterations(op, counts, "group"):
            group, shared = tuple(map(np.int64, point)), self._shared_buffers(op)
            with self.races.turns(op, shape) as self._turns:
                self._run_group([engine.start(op.body, (*group, *item, *shared)) for item in items])
        return ()

    def _shared_buffers(self, op: det.LaunchOp) -> list[Buffer]:
        zeros = ((shape_of(each), dtype_of(each.type)) for each in op.shared)
        arrays = ((shape, allocate(shape, dtype)) for shape, dtype in zeros)
        return [Buffer(shape, array, self.races.new_place(array)) for shape, array in arrays]

    def _run_group(self, items: Sequence[Coroutine]) -> None:
        """Items that stopped in different places would have raced before, so all stop alike."""
        answers: Sequence[Any] = [None] * len(items)
        while True:
            stops: list[_Stop] = []
            for number, (item, answer) in enumerate(zip(items, answers, strict=True)):
                self._turns.give(number)
                try:
                    stops.append(item.send(answer))
                except StopIteration:
                    continue
            if not stops:
                return
            if isinstance(op := stops[0].op, det.SubgroupDotOp):
                held = (np.array(side) for side in zip(*(s.operands for s in stops), strict=True))
                answers = list(subgroup_dot(*held, unsigned=op.unsigned))
            else:
                self._turns.pass_barrier()

    @impl(det.GroupForOp)
    def run_group_for(
        self, engine: Interpreter, op: det.GroupForOp, args: PythonValues
    ) -> PythonValues:
        turns, shape = self._turns, [int(count) for count in args]
        for iteration in range(turns.item, math.prod(shape), turns.size):
            point = point_of(iteration, shape)
            with turns.apart(f"iteration {point} of a {op.name}"):
                engine.run_ssacfg_region(op.body, tuple(map(np.int64, point)))
        return ()

    def binders(self) -> dict[str, Binder]:
        return {
            det.BarrierOp.name: _bind_barrier,
            det.SubgroupDotOp.name: _bind_dot,
            det.GroupLoadOp.name: self._bind_copy,
            det.GroupStoreOp.name: self._bind_copy,
        }

    def _bind_copy(self, op: det.GroupCopyOp) -> Kernel:
        box, rank, count = op.box, len(op.outer_indices), math.prod(op.tile_shape)

        def copy(outer: Buffer, tile: Buffer, *indices: np.int64) -> tuple[()]:
            if self._turns.item:
                return ()
            sides = [
                (outer, _start_of(box, indices[:rank], outer.shape)),
                (tile, _start_of([1] * len(op.tile_indices), indices[rank:], tile.shape)),
            ]
            (source, start), (target, to) = sides[:: 1 if isinstance(op, det.GroupLoadOp) else -1]
            with self._turns.apart(f"a {op.name}"):
                self.races.record(op, source.place, start, start + count, writes=False)
                self.races.record(op, target.place, to, to + count, writes=True)
            target.elements[to : to + count] = source.elements[start : start + count]
            return ()

        return copy


def _start_of(box: Sequence[int], indices: Sequence[np.int64], shape: Sequence[int]) -> int:
    """The first flat element of a box over a shape's leading dimensions."""
    start = 0
    for dim, (length, index) in enumerate(zip(box, map(int, indices), strict=True)):
        if index < 0 or index + length > shape[dim]:
            raise outside(index, shape[dim], dim)
        start = start * shape[dim] + index
    return start * math.prod(shape[len(box) :])


def _bind_barrier(op: det.BarrierOp) -> Kernel:
    def wait() -> Coroutine:
        yield _Stop(op)
        return ()

    return wait


def _bind_dot(op: det.SubgroupDotOp) -> Kernel:
    def multiply(*operands: _Words) -> Coroutine:
        return (yield _Stop(op, operands))

    return multiply


def subgroup_dot(*sides: _Words, unsigned: tuple[bool, bool]) -> _Words:
    """The sides and the result have a row for each item."""
    lhs, rhs, start = sides
    a, b = (
        words.astype("<i4").view(np.uint8 if is_unsigned else np.int8).astype(np.int32)
        for words, is_unsigned in zip((lhs, rhs), unsigned, strict=True)
    )
    # After the run come an item's g and t, the half of the depth, the half of the rows, the byte.
    a = np.einsum("sgtkrb->srgktb", a.reshape(-1, 8, 4, 2, 2, 4)).reshape(-1, 16, 32)
    b = np.einsum("sgtkb->sktbg", b.reshape(-1, 8, 4, 2, 4)).reshape(-1, 32, 8)
    return start + np.einsum("srgtc->sgtrc", (a @ b).reshape(-1, 2, 8, 4, 2)).reshape(-1, 4)
