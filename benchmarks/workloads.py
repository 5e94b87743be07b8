"""Calls of `t81.arrays` on fresh random data, each with its check against the oracle.

The oracle is slow, so it gets a sample of rows and columns. It starts from the same floats, and
shares no intermediate result with the call that it checks.
"""

import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from t81 import arrays as mx
from timing import Contender

OCP_FORMATS = ("mxfp4", "mxint8", "mxfp6_e2m3", "mxfp6_e3m2", "mxfp8_e4m3", "mxfp8_e5m2")

_SAMPLE = 6
_rng = np.random.default_rng()

Floats = NDArray[Any]


def normal(*shape: int) -> Floats:
    return _rng.standard_normal(shape, np.float32)


def same_bits(found: NDArray[Any], expected: NDArray[Any]) -> bool:
    return found.shape == expected.shape and found.tobytes() == expected.tobytes()


def sample_of(count: int) -> NDArray[np.intp]:
    """Both ends, where tiles are partial, and a few places between."""
    return np.unique([0, count - 1, *_rng.integers(0, count, _SAMPLE)])


@dataclass(frozen=True)
class Product:
    """[*batch, M, K] times [*batch, K, N], with `shape` being (*batch, M, K, N)."""

    lhs_format: str
    rhs_format: str
    shape: tuple[int, ...]
    accumulate: str = "block"

    def __str__(self) -> str:
        formats = " x ".join(dict.fromkeys((self.lhs_format, self.rhs_format)))
        return f"{formats} {'x'.join(map(str, self.shape))}"

    def floats(self) -> tuple[Floats, Floats]:
        *batch, rows, depth, columns = self.shape
        return normal(*batch, rows, depth), normal(*batch, depth, columns)

    def quantized(self, x: Floats, w: Floats, backend: str = "cpu") -> tuple[Any, Any]:
        return (
            mx.quantize(x, self.lhs_format, -1, backend=backend),
            mx.quantize(w, self.rhs_format, -2, backend=backend),
        )

    def is_right(self, x: Floats, w: Floats, found: Floats) -> bool:
        rows, columns = sample_of(x.shape[-2]), sample_of(w.shape[-1])
        a, b = self.quantized(x[..., rows, :], w[..., columns], "oracle")
        expected = mx.matmul(a, b, self.accumulate, backend="oracle")
        return same_bits(found[..., rows, :][..., columns], expected)

    def ours(self, x: Floats, w: Floats, *, reused: bool = False, threads: int = 1) -> Contender:
        a, b = self.quantized(x, w)
        # A copy leaves the packed weight behind, so the call has to pack it again.
        operands = (lambda: (a, b)) if reused else (lambda: (copy.copy(a), copy.copy(b)))
        call = partial(mx.matmul, accumulate=self.accumulate, threads=threads)
        return Contender("t81", call, operands, partial(self.is_right, x, w))


def blas(x: Floats, w: Floats, dtype: type = np.float32) -> Contender:
    """NumPy's product of the floats, under the name of the routine that it calls."""
    has_vector = 1 in (x.shape[-2], w.shape[-1])
    name = ("s" if dtype is np.float32 else "d") + ("gemv" if has_vector else "gemm")
    x, w = x.astype(dtype, copy=False), w.astype(dtype, copy=False)
    return Contender(name, lambda: x @ w)


def plain_copy(x: Floats) -> Contender:
    return Contender("a copy", x.copy)


def quantizing(x: Floats, format: str, axis: int = 1, **options: Any) -> Contender:
    across = 1 - axis
    # Random bits go by an element's index, which only the leading rows keep in a sample.
    lines = np.arange(_SAMPLE) if "seed" in options else sample_of(x.shape[across])

    def is_right(found: mx.MXArray) -> bool:
        expected = mx.quantize(x.take(lines, across), format, axis, backend="oracle", **options)
        pairs = zip(found.to_codes(), expected.to_codes(backend="oracle"), strict=True)
        return all(same_bits(whole.take(lines, across), part) for whole, part in pairs)

    call = partial(mx.quantize, x, format, axis, threads=1, **options)
    return Contender("t81", call, is_right=is_right)


def dequantizing(x: Floats, format: str, axis: int = 1) -> Contender:
    across = 1 - axis
    lines = sample_of(x.shape[across])

    def is_right(found: Floats) -> bool:
        sample = mx.quantize(x.take(lines, across), format, axis, backend="oracle")
        return same_bits(found.take(lines, across), mx.dequantize(sample, backend="oracle"))

    call = partial(mx.dequantize, mx.quantize(x, format, axis), threads=1)
    return Contender("t81", call, is_right=is_right)
