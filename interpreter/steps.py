"""What one group of products does to an accumulator, [batch, rows, columns].

These are the steps of `det.contract`. They leave open which NaN a result is.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..dialects.formats import F32, ElementFormat
from .codes import Numbers, decode
from .floats import add_to_f32, round_and_flush, sum_to_odd, zero_if_tiny

Accumulator = NDArray[Any]

_LIMB_BITS = 16


class Group(NamedTuple):
    """One side's share of a step."""

    element: ElementFormat
    codes: NDArray[Any]
    """[batch, lines, group], one for each element."""
    scale: Numbers | None = None
    """[batch, lines]"""

    @property
    def values(self) -> Numbers:
        """Before scaling."""
        return decode(self.codes, self.element)


Step = Callable[[Accumulator, Group, Group], Accumulator]


def outer(combine: np.ufunc, rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[Any]:
    """From [batch, rows] and [batch, columns] to [batch, rows, columns]."""
    return combine(rows[:, :, None], columns[:, None, :])


def exact_products(lhs: Numbers, rhs: Numbers) -> list[Numbers]:
    """One for each k of a group. f64 holds any product of two f32."""
    return [outer(np.multiply, lhs[:, :, k], rhs[:, :, k]) for k in range(lhs.shape[2])]


def add_and_flush(x: NDArray[Any], y: NDArray[Any]) -> NDArray[np.float32]:
    return round_and_flush(sum_to_odd(x.astype(np.float64), y.astype(np.float64)))


def _dots(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    # Unlike matmul, einsum never goes to BLAS, which may skip a zero that meets an Inf.
    return np.einsum("bmk,bnk->bmn", a, b)


def _finite_units(values: Numbers, element: ElementFormat) -> NDArray[np.int64]:
    return np.where(np.isfinite(values), values / 2.0**element.unit_exponent, 0).astype(np.int64)


def _scaled_sum(a: Group, b: Group) -> Numbers:
    """S, the sum of the products times both scales, rounded to odd; an exact zero is +0."""
    assert a.scale is not None and b.scale is not None
    lhs, rhs = a.values, b.values
    # E5M2 has up to 2^33 units, so 32 products can need 71 bits. With one side cut into two
    # limbs, each half of the sum is an integer below 2^56, which i64 holds.
    high, low = np.divmod(_finite_units(lhs, a.element), 1 << _LIMB_BITS)
    whole = _finite_units(rhs, b.element)
    # Once the low half has carried, f64 holds the two parts as well.
    carry, tail = np.divmod(_dots(low, whole), 1 << _LIMB_BITS)
    top, middle = np.divmod(_dots(high, whole) + carry, 1 << _LIMB_BITS)
    units = sum_to_odd(top * 4.0**_LIMB_BITS, middle * 2.0**_LIMB_BITS + tail)
    total = units * 2.0 ** (a.element.unit_exponent + b.element.unit_exponent)
    # Finite products cannot overflow f64, so this sum is Inf or NaN just when IEEE says S is.
    rough = _dots(lhs, rhs)
    # Exact: scales are powers of two, but for NVFP4, where all three factors take 21 bits.
    scaled = np.where(np.isfinite(rough), total, rough) * outer(np.multiply, a.scale, b.scale)
    return np.where(scaled == 0, 0.0, scaled)


def _round(acc: Accumulator, a: Group, b: Group) -> Accumulator:
    return acc + _scaled_sum(a, b).astype(np.float32)


def _flush(acc: Accumulator, a: Group, b: Group) -> Accumulator:
    return add_and_flush(zero_if_tiny(acc), round_and_flush(_scaled_sum(a, b)))


def _wrap(acc: Accumulator, a: Group, b: Group) -> Accumulator:
    return (acc + _dots(a.values.astype(np.int64), b.values.astype(np.int64))).astype(np.int32)


def _products_stay_normal(lhs: Numbers, rhs: Numbers) -> bool:
    """Whether every product is zero, or within f32's normal range."""
    magnitudes = np.abs(lhs), np.abs(rhs)
    least = math.prod(each.min(initial=np.inf, where=each > 0) for each in magnitudes)
    greatest = math.prod(each.max() for each in magnitudes)
    return bool(least >= 2.0**F32.emin and greatest <= F32.max_value)


def _fuse(acc: Accumulator, a: Group, b: Group) -> Accumulator:
    """One fused multiply-add for each k in turn, so the size of a group changes no result."""
    lhs, rhs = (side.values.transpose(2, 0, 1).copy() for side in (a, b))
    if max(a.element.bits, b.element.bits) <= 16 and _products_stay_normal(lhs, rhs):
        # f32 holds such products, so only the additions round.
        lhs, rhs = lhs.astype(np.float32), rhs.astype(np.float32)
        for rows, columns in zip(lhs, rhs, strict=True):
            acc = acc + outer(np.multiply, rows, columns)
    else:
        for rows, columns in zip(lhs, rhs, strict=True):
            acc = add_to_f32(outer(np.multiply, rows, columns), acc)
    return acc


def _pair(acc: Accumulator, a: Group, b: Group) -> Accumulator:
    products = exact_products(zero_if_tiny(a.values), zero_if_tiny(b.values))
    p0, p1 = (product.astype(np.float32) for product in products)
    return add_and_flush(zero_if_tiny(acc), add_and_flush(p0, p1))


STEPS: dict[str, Step] = {
    "round": _round,
    "flush": _flush,
    "wrap": _wrap,
    "fuse": _fuse,
    "pair": _pair,
}
