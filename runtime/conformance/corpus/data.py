"""Seeded data, from the ordinary to the awkward."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ....dialects.formats import BLOCK_FORMATS, E8M0, FloatFormat
from ...dtypes import public_dtype
from ...mxarray import MXArray
from .cases import Rng

Array = NDArray[Any]

STYLES = ("ordinary", "awkward", "tiny", "huge", "edges", "bits")
"""`tiny` and `huge` lie around the ends of the normal range, or their products do."""

_E8M0_SCALES = {
    "awkward": range(100, 155),
    "tiny": range(54, 66),
    "huge": range(180, 194),
    "edges": (0, 1, 126, 127, 127, 128, 253, 254, 255),
    "bits": range(256),
}


def is_float(element: str) -> bool:
    return element.startswith(("f", "bf"))


def limits_of(dtype: Any) -> Any:
    return cast(Any, ml_dtypes.finfo(dtype))


def from_bits(patterns: Any, dtype: Any) -> Any:
    return np.array(patterns, f"u{np.dtype(dtype).itemsize}").view(dtype)[()]


def random_bits(rng: Rng, shape: Sequence[int] | int, dtype: Any) -> Array:
    """Every pattern is as likely as any other."""
    size = np.dtype(dtype).itemsize
    return rng.integers(0, 1 << 8 * size, shape, f"u{size}").view(dtype)


def awkward_floats(rng: Rng, shape: Sequence[int] | int, dtype: Any = np.float32) -> Array:
    """Normal data at any magnitude, with ties, zeros of both signs and a few arbitrary patterns."""
    numbers = rng.standard_normal(shape)
    numbers = np.where(rng.random(shape) < 0.3, np.round(numbers * 8) / 8, numbers)
    reach = 20 if dtype == np.float16 else 140
    with np.errstate(over="ignore"):
        numbers = np.ldexp(numbers, rng.choice([0, int(rng.integers(-reach, reach))])).astype(dtype)
    return np.where(rng.random(shape) < 0.004, random_bits(rng, shape, dtype), numbers)


def random_mx(
    rng: Rng,
    format: str,
    shape: Sequence[int],
    axis: int = -1,
    *,
    scales: Sequence[int] | None = None,
    finite: bool = True,
) -> MXArray:
    """Random codes under scale bytes drawn from `scales`, by default near 1."""
    block, element = BLOCK_FORMATS[format], BLOCK_FORMATS[format].element
    codes = rng.integers(0, 1 << element.bits, shape, np.uint8)
    if isinstance(element, FloatFormat):
        is_special = codes & element.magnitude_mask > element.max_code
        codes[is_special & (finite | (rng.random(shape) < 0.8))] = 0
    if scales is None:
        scales = range(118, 137) if block.scale is E8M0 else range(8, 127)
    scales_shape = list(shape)
    scales_shape[axis] = block.block_count(shape[axis])
    scale_bytes = rng.choice(scales, scales_shape).astype(np.uint8)
    scale = rng.uniform(0.1, 3) if block.has_tensor_scale else None
    return MXArray.from_codes(
        codes, scale_bytes, format, axis, tensor_scale=scale, backend="oracle"
    )


def edges(name: str) -> Array:
    dtype, width = public_dtype(name), 8 * public_dtype(name).itemsize
    if name == "i1":
        return np.array([False, True])
    top = 1 << width - 1
    if not is_float(name):
        # The last three round differently in f32 if they pass through f64 or lose their low bit.
        numbers = [0, 1, 2, 7, -1, -3, top, top - 1, top + 1, top + (top >> 24) + 1]
        numbers += [(top >> 1) + (top >> 25) + 1, (1 << 24) + 1]
        return from_bits([number % (2 * top) for number in numbers], dtype)
    numbers = [0, 0.5, 1, 1.5, 1 / 3, 127.5, 128, 256, 2**15, 65520, 2**31, 2**32, 2**63, 2**64]
    with np.errstate(over="ignore"):
        patterns = np.array([*numbers, np.inf]).astype(dtype).view(f"u{dtype.itemsize}").tolist()
    infinity = patterns[-1]
    patterns += [1, infinity - 1, infinity + 1, top - 1]
    return from_bits([*patterns, *(top | pattern for pattern in patterns)], dtype)


class Draw(NamedTuple):
    """The data of one call."""

    rng: Rng
    sizes: Mapping[str, int]
    """Each dimension is a letter."""
    style: str = "ordinary"

    def shape(self, dims: str) -> tuple[int, ...]:
        return tuple(self.sizes[dim] for dim in dims)

    def numbers(self, element: str, shape: Sequence[int]) -> Array:
        rng, dtype = self.rng, public_dtype(element)
        if element == "i1":
            return rng.random(shape) < 0.5
        if self.style == "bits" or (dtype.itemsize == 1 and self.style != "edges"):
            return random_bits(rng, shape, dtype)
        if self.style == "edges":
            as_bits = is_float(element) and dtype.itemsize == 1
            return rng.choice(edges("i8").view(dtype) if as_bits else edges(element), shape)
        if not is_float(element):
            shift = 0 if self.style == "huge" else rng.integers(0, 8 * dtype.itemsize, shape)
            return (random_bits(rng, shape, dtype) >> np.asarray(shift, dtype)).astype(dtype)
        if self.style == "awkward":
            return awkward_floats(rng, shape, dtype.type)
        limits = limits_of(dtype)
        end = {"tiny": limits.minexp, "huge": limits.maxexp - 2}.get(self.style, 0)
        exponent = end // rng.integers(1, 3) + rng.integers(-3, 2, shape) * bool(end)
        with np.errstate(over="ignore"):
            return np.ldexp(rng.standard_normal(shape), exponent).astype(dtype)

    def mx(self, format: str, shape: Sequence[int], axis: int) -> MXArray:
        is_wild = self.style in ("edges", "bits")
        if BLOCK_FORMATS[format].scale is E8M0:
            scales = _E8M0_SCALES.get(self.style)
        else:
            scales = range(256) if is_wild else range(12) if self.style == "tiny" else None
        return random_mx(self.rng, format, shape, axis, scales=scales, finite=not is_wild)
