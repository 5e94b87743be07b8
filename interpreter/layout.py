"""Between a tensor's logical shape and its storage, in which the block axis is innermost."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..dialects.mx import MXTensorType


def to_lines(array: NDArray[Any], axis: int) -> NDArray[Any]:
    """[lines, length along the axis]."""
    moved = np.moveaxis(array, axis, -1)
    return moved.reshape(math.prod(moved.shape[:-1]), moved.shape[-1])


def from_lines(lines: NDArray[Any], shape: Sequence[int], axis: int) -> NDArray[Any]:
    """The reverse of `to_lines`, for a tensor whose other axes are those of `shape`."""
    moved = lines.reshape(*shape[:axis], *shape[axis + 1 :], lines.shape[1])
    return np.ascontiguousarray(np.moveaxis(moved, -1, axis))


def to_blocks(array: NDArray[Any], tensor: MXTensorType) -> NDArray[Any]:
    """[lines, blocks, elements], with a short last block padded with zero bits."""
    lines, size = to_lines(array, tensor.axis), tensor.format.block_size
    count, length = lines.shape
    padded = np.pad(lines, [(0, 0), (0, -length % size)])
    return padded.reshape(count, tensor.format.block_count(length), size)


def from_blocks(blocks: NDArray[Any], shape: Sequence[int], axis: int) -> NDArray[Any]:
    """The reverse of `to_blocks`."""
    count, block_count, size = blocks.shape
    return from_lines(blocks.reshape(count, block_count * size)[:, : shape[axis]], shape, axis)
