"""The fold over K that `det.contract` and every matmul share."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..dialects.formats import ElementFormat, IntegerFormat, NumberFormat
from .buffers import allocate, expect_shape
from .codes import Numbers, decode, unpack
from .floats import with_one_nan
from .steps import STEPS, Accumulator, Group, Step


class Side(NamedTuple):
    """The rows of a left side, or the columns of a right one."""

    element: ElementFormat
    codes: NDArray[Any]
    """[batch, lines, K], one for each element."""
    scales: Numbers | None = None
    """[batch, lines, blocks], where the blocks divide K evenly."""

    def groups(self, size: int) -> Iterator[Group]:
        """In ascending order. A short last group is padded with zeros."""
        codes, depth = self.codes, self.codes.shape[2]
        if depth % size:
            codes = np.pad(codes, [(0, 0), (0, 0), (0, -depth % size)])
        for k in range(0, depth, size):
            scales = self.scales
            scale = None if scales is None else scales[:, :, k * scales.shape[2] // depth]
            yield Group(self.element, codes[:, :, k : k + size], scale)


def block_side(
    element: ElementFormat, packed: NDArray[np.int8], scale: NumberFormat, scales: NDArray[np.int8]
) -> Side:
    """From packed codes, [batch, lines, blocks, bytes], and a scale's code for each block."""
    expect_shape("scales", packed.shape[:3], scales.shape)
    batch, lines, blocks, size = (codes := unpack(packed, element.bits)).shape
    return Side(element, codes.reshape(batch, lines, blocks * size), decode(scales, scale))


def packed_side(element: ElementFormat, packed: NDArray[np.int8], depth: int) -> Side:
    """From [batch, lines, bytes], where a line has just the bytes that `depth` elements need."""
    expect_shape("a right side", (*packed.shape[:2], -(-depth * element.bits // 8)), packed.shape)
    return Side(element, unpack(packed, element.bits)[:, :, :depth])


class ProductSizes(NamedTuple):
    shape: tuple[int, ...]
    matrices: int
    rows: int
    columns: int


def product_sizes(lhs: Sequence[int], rhs: Sequence[int]) -> ProductSizes:
    """The shape of [..., M, K] times [K, N] or [..., K, N], and the sizes of its fold."""
    (*batch, rows, depth), columns = lhs, rhs[-1]
    # A right side without batch axes meets all the left side's rows as one matrix.
    shared = len(rhs) - 2
    expect_shape("a right side", (*batch[:shared], depth, columns), rhs)
    matrices, lines = math.prod(batch[:shared]), math.prod(batch[shared:]) * rows
    return ProductSizes((*batch, rows, columns), matrices, lines, columns)


def fold(step: Step, group: int, lhs: Side, rhs: Side, start: Accumulator | None) -> Accumulator:
    """Takes one step for each group along K, into [batch, lhs lines, rhs lines]."""
    (batch, rows, depth), columns = lhs.codes.shape, rhs.codes.shape[1]
    expect_shape("a right side", (batch, depth, columns), rhs.codes.swapaxes(1, 2).shape)
    shape = (batch, rows, columns)
    if start is not None:
        expect_shape("a start", shape, start.shape)
    wraps = isinstance(lhs.element, IntegerFormat) and lhs.scales is None
    acc = allocate(shape, np.int32 if wraps else np.float32).reshape(shape)
    if start is not None:
        acc[...] = start
    if acc.size:
        for a, b in zip(lhs.groups(group), rhs.groups(group), strict=True):
            acc = step(acc, a, b)
    return acc


def contract(
    step: str, group: int, lhs: Side, rhs: Side, start: Accumulator | None = None
) -> Accumulator:
    acc = fold(STEPS[step], group, lhs, rhs, start)
    return acc if step == "wrap" else with_one_nan(acc)
