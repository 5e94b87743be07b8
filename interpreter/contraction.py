"""The fold over K that `det.contract` and `mx.matmul` share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..dialects.formats import F32, ElementFormat, NumberFormat
from .buffers import allocate, expect_shape
from .codes import Numbers, decode, decode_packed
from .floats import fma, sum_to_odd, with_one_nan

Accumulator = NDArray[Any]

_LIMB_BITS = 16


class Side(NamedTuple):
    """Packed codes, [batch, lines, blocks, bytes], and any scales, [batch, lines, blocks]."""

    element: ElementFormat
    codes: NDArray[np.int8]
    scale: NumberFormat | None = None
    scales: NDArray[np.int8] | None = None


class _Group(NamedTuple):
    """One side's share of a step. An element is worth its `units` times the line's `weight`."""

    units: Numbers
    """[batch, lines, group]: whole numbers, Inf or NaN."""
    weight: Numbers
    """[batch, lines]: the block's scale times the format's unit."""


def contract(
    step: str, group: int, lhs: Side, rhs: Side, start: Accumulator | None = None
) -> Accumulator:
    """Folds ascending groups of products into [batch, lhs lines, rhs lines]."""
    batch, rows, blocks, _ = lhs.codes.shape
    columns = rhs.codes.shape[1]
    for side, lines in ((lhs, rows), (rhs, columns)):
        expect_shape("codes", (batch, lines, blocks, side.codes.shape[3]), side.codes.shape)
        if side.scales is not None:
            expect_shape("scales", (batch, lines, blocks), side.scales.shape)
    shape = (batch, rows, columns)
    if start is not None:
        expect_shape("a start", shape, start.shape)
    acc = allocate(shape, np.int32 if step == "wrap" else np.float32).reshape(shape)
    if start is not None:
        acc[...] = start
    for block in range(blocks if acc.size else 0):
        for a, b in zip(_groups(lhs, block, group), _groups(rhs, block, group), strict=True):
            acc = _STEPS[step](acc, a, b)
    return acc if step == "wrap" else with_one_nan(acc)


def _groups(side: Side, block: int, size: int) -> list[_Group]:
    unit = 2.0**side.element.unit_exponent
    units = decode_packed(side.codes[:, :, block], side.element) / unit
    weight = np.full(units.shape[:2], unit)
    if side.scale is not None and side.scales is not None:
        weight *= decode(side.scales[:, :, block], side.scale)
    return [_Group(units[:, :, k : k + size], weight) for k in range(0, units.shape[2], size)]


def _dots(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    # Unlike matmul, einsum never goes to BLAS, which may skip a zero that meets an Inf.
    return np.einsum("bmk,bnk->bmn", a, b)


def _finite_integers(units: Numbers) -> NDArray[np.int64]:
    return np.where(np.isfinite(units), units, 0).astype(np.int64)


def _group_sum(a: _Group, b: _Group) -> Numbers:
    """S, the sum of the products times both scales, rounded to odd; an exact zero is +0."""
    # E5M2 has up to 2^32 units, so 32 products can need 69 bits. With one side cut into two
    # limbs, each half of the sum is an integer below 2^53, which f64 holds too.
    high, low = np.divmod(_finite_integers(a.units), 1 << _LIMB_BITS)
    whole = _finite_integers(b.units)
    total = sum_to_odd(_dots(high, whole) * 2.0**_LIMB_BITS, _dots(low, whole).astype(np.float64))
    # Finite products cannot overflow f64, so this sum is Inf or NaN just when IEEE says S is.
    rough = _dots(a.units, b.units)
    total = np.where(np.isfinite(rough), total, rough)
    # Exact: weights are powers of two, but for NVFP4, where all three factors take 21 bits.
    scaled = total * a.weight[:, :, None] * b.weight[:, None, :]
    return np.where(scaled == 0, 0.0, scaled)


def _round(acc: Accumulator, a: _Group, b: _Group) -> Accumulator:
    return acc + _group_sum(a, b).astype(np.float32)


def _flush(acc: Accumulator, a: _Group, b: _Group) -> Accumulator:
    # Rounding the fraction alone leaves the exponent unbounded.
    fraction, exponent = np.frexp(_group_sum(a, b))
    rounded = np.ldexp(fraction.astype(np.float32).astype(np.float64), exponent)
    return _zero_if_tiny(_zero_if_tiny(acc) + _zero_if_tiny(rounded).astype(np.float32))


def _zero_if_tiny(x: NDArray[Any]) -> NDArray[Any]:
    return np.where(np.abs(x) < 2.0**F32.emin, np.copysign(0, x), x)


def _wrap(acc: Accumulator, a: _Group, b: _Group) -> Accumulator:
    return (acc + _dots(a.units.astype(np.int64), b.units.astype(np.int64))).astype(np.int32)


def _fuse(acc: Accumulator, a: _Group, b: _Group) -> Accumulator:
    x, y = ((side.units[:, :, 0] * side.weight).astype(np.float32) for side in (a, b))
    return fma(x[:, :, None], y[:, None, :], acc)


_STEPS: dict[str, Callable[[Accumulator, _Group, _Group], Accumulator]] = {
    "round": _round,
    "flush": _flush,
    "wrap": _wrap,
    "fuse": _fuse,
}
