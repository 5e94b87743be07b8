"""Scales in the tiles of 128 rows and 4 columns that cuBLAS and CUTLASS read."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..runtime.arguments import as_numpy


def tile_counts(shape: Sequence[int]) -> tuple[int, int]:
    if len(shape) < 2:
        raise ValueError(f"expected scales of at least 2 dimensions, found the shape {list(shape)}")
    return -(-shape[-2] // 128), -(-shape[-1] // 4)


def swizzled_shape(shape: Sequence[int]) -> tuple[int, ...]:
    return (*shape[:-2], math.prod(tile_counts(shape)) * 128 * 4)


def swizzle(scales: ArrayLike) -> NDArray[Any]:
    """Turns each matrix of [..., rows, blocks] into one run of tiles, padded with zero bytes."""
    array = as_numpy(scales, "scales")
    (down, across), (*batch, rows, columns) = tile_counts(array.shape), array.shape
    padded = np.zeros((*batch, 128 * down, 4 * across), array.dtype)
    padded[..., :rows, :columns] = array
    tiles = padded.reshape(*batch, down, 4, 32, across, 4).swapaxes(-4, -2)
    return tiles.reshape(swizzled_shape(array.shape))


def unswizzle(tiles: ArrayLike, shape: Sequence[int]) -> NDArray[Any]:
    """The reverse of `swizzle`, for scales of this shape. The tiles may come in any shape."""
    array = as_numpy(tiles, "tiles")
    (down, across), (*batch, rows, columns) = tile_counts(shape), shape
    if array.size != (count := math.prod(swizzled_shape(shape))):
        raise ValueError(f"expected {count} swizzled scales for {list(shape)}, found {array.size}")
    padded = array.reshape(*batch, down, across, 32, 4, 4).swapaxes(-4, -2)
    return padded.reshape(*batch, 128 * down, 4 * across)[..., :rows, :columns].copy()
