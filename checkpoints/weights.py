"""Quantizing one weight a piece at a time, and measuring what it loses."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import arrays as mx
from ..dialects.formats import BLOCK_FORMATS
from ..runtime.arguments import row_major
from .entries import Entry

Floats = NDArray[np.float32]

STORED_AS = {"F32": np.float32, "F16": np.float16, "BF16": np.uint16}
"""The types that can be quantized. Loading ml_dtypes would take longer than a small model does."""

_PIECE = 1 << 16
"""In elements. A piece and what is derived from it stay in the processor's cache."""


class Recipe(NamedTuple):
    """The options of `t81.arrays.quantize`."""

    format: str = "mxfp4"
    scale_rule: str = "floor"
    rounding: str = "even"


@dataclass(frozen=True)
class Loss:
    """What quantizing did to some elements. Losses add up."""

    elements: int = 0
    nbytes: int = 0
    """Of codes and block scales."""
    signal: float = 0.0
    noise: float = 0.0
    clipped: int = 0
    """Elements beyond the largest magnitude that their block's scale allows."""

    def __add__(self, other: Loss) -> Loss:
        return Loss(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @property
    def snr(self) -> float:
        """In dB, and infinite where nothing was lost."""
        return 10 * (math.log10(self.signal) - math.log10(self.noise)) if self.noise else math.inf

    @property
    def clipped_share(self) -> float:
        return self.clipped / self.elements

    @property
    def bits(self) -> float:
        """For each element."""
        return 8 * self.nbytes / self.elements


class Weight:
    """A tensor of floats in memory, with the block axis last."""

    def __init__(self, entry: Entry, axis: int) -> None:
        self._entry, self._axis = entry, axis
        array = entry.read().view(STORED_AS[entry.type]).reshape(entry.shape)
        self._lines = row_major(np.moveaxis(array, axis, -1)).reshape(-1, entry.shape[axis])

    def largest_magnitude(self) -> float:
        return max(self._finite(float(np.abs(piece).max())) for piece in self._pieces())

    def measure(self, recipe: Recipe, tensor_scale: float | None) -> Loss:
        return sum((loss for _, loss in self._quantized(recipe, tensor_scale)), Loss())

    def quantize(self, recipe: Recipe, tensor_scale: float | None) -> tuple[mx.MXArray, Loss]:
        codes, scales, total = bytearray(), bytearray(), Loss()
        for piece, loss in self._quantized(recipe, tensor_scale):
            for whole, part in zip((codes, scales), piece.to_packed(), strict=True):
                whole += part.data
            total += loss
        shape, axis = self._entry.shape, self._axis
        array = mx.MXArray.from_packed(
            codes, scales, recipe.format, shape, axis, tensor_scale=tensor_scale
        )
        return array, total

    def _quantized(
        self, recipe: Recipe, tensor_scale: float | None
    ) -> Iterator[tuple[mx.MXArray, Loss]]:
        block = BLOCK_FORMATS[recipe.format]
        for piece in self._pieces():
            x = _in_whole_blocks(piece, block.block_size)
            signal = self._finite(_energy(x))
            q = mx.quantize(
                x,
                recipe.format,
                scale_rule=recipe.scale_rule,
                rounding=recipe.rounding,
                tensor_scale=tensor_scale,
                threads=1,
            )
            codes, scales = q.to_packed()
            noise = _energy(mx.dequantize(q, threads=1) - x)
            limits = mx.decode(scales, block.scale.name, threads=1).reshape(-1, 1)
            with np.errstate(over="ignore"):
                limits = limits * (tensor_scale or 1.0) * block.element.max_value
            clipped = int(np.count_nonzero(np.abs(x).reshape(-1, block.block_size) > limits))
            yield q, Loss(piece.size, codes.nbytes + scales.nbytes, signal, noise, clipped)

    def _pieces(self) -> Iterator[Floats]:
        """In the order of storage: several whole lines, or whole blocks of a long one."""
        count, length = self._lines.shape
        step = max(_PIECE // length, 1)
        for line in range(0, count, step):
            for start in range(0, length, _PIECE):
                yield _widened(self._lines[line : line + step, start : start + _PIECE])

    def _finite(self, number: float) -> float:
        # One such element would turn its whole block into NaN.
        if not math.isfinite(number):
            raise self._entry.error("finite values", "NaN or Inf, so it has to be skipped")
        return number


def _widened(piece: NDArray[Any]) -> Floats:
    if piece.dtype == STORED_AS["BF16"]:
        return np.left_shift(piece, 16, dtype=np.uint32, order="C").view(np.float32)
    return np.ascontiguousarray(piece, np.float32)


def _in_whole_blocks(piece: Floats, block_size: int) -> Floats:
    missing = -piece.shape[1] % block_size
    return (np.pad(piece, [(0, 0), (0, missing)]) if missing else piece).ravel()


def _energy(values: Floats) -> float:
    with np.errstate(invalid="ignore"):
        wide = values.astype(np.float64)
        return float(wide @ wide)
