"""A `det.group_for` as each item runs it."""

import math
from collections.abc import Sequence

from xdsl.ir import SSAValue

from ...dialects import det
from ..builder import Builder
from ..value import Value

_MOST_UNROLLED = 8


def number_of(point: Sequence[Value], shape: Sequence[int]) -> Value:
    """In row-major order."""
    number = point[0]
    for variable, count in zip(point[1:], shape[1:], strict=True):
        number = number * count + variable
    return number


def point_of(number: Value, shape: Sequence[int]) -> list[Value]:
    point: list[Value] = []
    for count in reversed(shape[1:]):
        point.insert(0, number % count)
        number //= count
    return [number, *point]


def deal(b: Builder, loop: det.GroupForOp, launch: det.LaunchOp) -> None:
    """Builds the item's own iterations, with indices that constants visibly limit."""
    shape, item_shape, item = list(loop.shape), list(launch.item_shape), launch.item_variables
    # Where the last dimensions agree, an item stays in its column and needs no division.
    while min(len(shape), len(item_shape)) > 1 and shape[-1] == item_shape[-1]:
        del shape[-1], item_shape[-1]
    first = number_of(b.wrap(item[: len(item_shape)]), item_shape)
    total, items = math.prod(shape), math.prod(item_shape)
    rounds, left = divmod(total, items)

    def run(number: Value) -> list[Value]:
        point = [*(value.ssa for value in point_of(number, shape)), *item[len(item_shape) :]]
        copies = dict[SSAValue, SSAValue](zip(loop.body.block.args, point, strict=True))
        for op in list(loop.body.block.ops)[:-1]:
            b.place(op.clone(copies))
        return []

    def run_round(turn: Value) -> list[Value]:
        return run(turn * items + first)

    if rounds:
        b.fold(rounds, [], run_round, unroll=rounds <= _MOST_UNROLLED)
    if left:
        b.branch(first < left, lambda: run(first.min(left - 1) + rounds * items))
