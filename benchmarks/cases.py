"""The kinds of row that set a call of `t81.arrays` against NumPy, or against itself."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from table import Case, Measurement
from timing import Contender, microseconds, rate_against, time_against
from workloads import Product, blas, normal, plain_copy


def matmul(
    product: Product,
    note: str = "",
    *,
    yardstick: type = np.float32,
    reused: bool = False,
    threads: int = 1,
    burst: int = 1,
    spoil: Callable[[Any, Any], None] | None = None,
) -> Case:
    """`spoil` alters the two float operands in place, before they are quantized."""

    def measure() -> Measurement:
        x, w = product.floats()
        if spoil is not None:
            spoil(x, w)
        ours = product.ours(x, w, reused=reused, threads=threads)
        return rate_against(ours, blas(x, w, yardstick), threads=threads, burst=burst)

    notes = ["weight reused" * reused, f"{threads} threads" * (threads > 1), note]
    return Case(", ".join([f"matmul {product}", *filter(None, notes)]), measure)


def two_threads(product: Product) -> Case:
    def measure() -> Measurement:
        x, w = product.floats()
        one = replace(product.ours(x, w), name="one thread")
        return rate_against(product.ours(x, w, threads=2), one, threads=2)

    return Case(f"two threads, matmul {product}", measure)


def conversion(
    verb: str,
    workload: Callable[..., Contender],
    format: str,
    note: str = "",
    *,
    shape: tuple[int, int] = (4096, 4096),
    dtype: Any = np.float32,
    view: Callable[[Any], Any] = np.asarray,
    **options: Any,
) -> Case:
    """The yardstick copies as many contiguous floats as `view` leaves."""

    def measure() -> Measurement:
        x = view(normal(*shape).astype(dtype, copy=False))
        return time_against(workload(x, format, **options), plain_copy(np.ascontiguousarray(x)))

    return Case(f"{verb} {format} {shape[0]}x{shape[1]}{note and ', '}{note}", measure)


def small_call(name: str, ours: Callable[[], Contender]) -> Case:
    return Case(f"small call, {name}", lambda: microseconds(ours()))
