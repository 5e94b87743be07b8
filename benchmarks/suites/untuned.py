"""Shapes, formats and data that the kernels were not tuned for."""

from functools import partial

import numpy as np
from ml_dtypes import bfloat16

from cases import conversion, matmul
from t81.arrays import ace
from table import Case, Measurement
from timing import Contender, rate_against
from workloads import Floats, Product, blas, dequantizing, normal, quantizing, same_bits, sample_of

_CUBE = (1024, 1024, 1024)
_SHAPES = (
    (8, 32, 8),
    (64, 64, 64),
    (257, 255, 253),
    (1001, 999, 1003),
    (4096, 32, 4096),
    (4096, 4096, 1),
    (16, 65536, 16),
    (32, 128, 128, 128),
    (1024, 8, 64, 8),
    (10240, 1024, 10240),
    (1024, 40960, 1024),
)
_THIN = ((1, 4096, 4096), (8, 4096, 4096), (4096, 4096, 1))
_PAIRS = (
    ("nvfp4", "nvfp4"),
    ("mxfp4", "mxint8"),
    ("mxfp6_e3m2", "mxfp4"),
    ("mxfp8_e4m3", "mxfp4"),
    ("mxfp8_e4m3", "mxfp8_e5m2"),
)


def _one_nan(x: Floats, w: Floats) -> None:
    w[0, 0] = np.nan


def _one_huge(x: Floats, w: Floats) -> None:
    x[0, 0] = 1e36


def _tiny_values(x: Floats, w: Floats) -> None:
    x *= 2.0**-55
    w *= 2.0**-55


def _wide_blocks(x: Floats, w: Floats) -> None:
    """An outlier in each block spreads its elements over all of E5M2's range."""
    x[:, ::32] *= 2.0**24
    w[::32] *= 2.0**24


def _after_softmax(x: Floats, w: Floats) -> None:
    np.exp(4 * x - 16, out=x)


def _heavy_tails(x: Floats, w: Floats) -> None:
    for each in (x, w):
        each *= np.exp(2 * normal(*each.shape))


def _sparse(x: Floats, w: Floats) -> None:
    x[x < 2], w[w < 2] = 0, 0


def _plain(dtype: type, shape: tuple[int, int, int], *, transposed: bool = False) -> Case:
    def measure() -> Measurement:
        x, w = normal(*shape[:2]), normal(*shape[1:])
        a, b = (x * 20).astype(dtype), (w * 20).astype(dtype, order="F" if transposed else "C")

        def is_right(found: Floats) -> bool:
            rows, columns = sample_of(shape[0]), sample_of(shape[2])
            expected = ace.matmul(a[rows], b[:, columns], backend="oracle")
            return same_bits(found[rows][:, columns], expected)

        ours = Contender("t81", partial(ace.matmul, a, b, threads=1), is_right=is_right)
        return rate_against(ours, blas(x, w))

    name = f"ace.matmul {dtype.__name__} {'x'.join(map(str, shape))}"
    return Case(name + ", transposed b" * transposed, measure)


_DATA = {"after a softmax": _after_softmax, "heavy tails": _heavy_tails, "98% zeros": _sparse}

CASES = [
    *(matmul(Product("mxfp4", "mxfp4", shape)) for shape in _SHAPES),
    matmul(Product("mxint8", "mxfp4", (1, 4096, 4096))),
    *(
        matmul(Product("mxint8", "mxfp4", (rows, 4096, 4096)), reused=True)
        for rows in (2, 3, 4, 8, 16, 32, 64)
    ),
    *(
        matmul(Product(format, format, (1, 4096, 4096)), reused=True)
        for format in ("mxint8", "mxfp8_e4m3", "nvfp4")
    ),
    *(matmul(Product(lhs, rhs, _CUBE)) for lhs, rhs in _PAIRS),
    *(
        matmul(Product(format, format, _CUBE), note, spoil=spoil)
        for format in ("mxfp4", "mxfp8_e4m3", "mxfp8_e5m2")
        for note, spoil in (*_DATA.items(), ("one NaN scale", _one_nan))
    ),
    *(
        matmul(Product(format, format, _THIN[0], "ace"), note, reused=True, spoil=spoil)
        for format in ("mxfp4", "mxfp8_e5m2")
        for note, spoil in (("rule ace", None), ("rule ace, one extreme scale", _one_huge))
    ),
    matmul(Product("mxfp4", "mxfp4", (4096, 4096, 1)), reused=True),
    matmul(Product("mxfp4", "mxfp4", _CUBE), "every guard fails", spoil=_tiny_values),
    matmul(Product("mxfp8_e5m2", "mxfp8_e5m2", _CUBE), "every guard fails", spoil=_wide_blocks),
    matmul(Product("mxfp4", "mxfp4", (4096, 4096, 4096)), threads=2),
    *(
        _plain(dtype, shape, transposed=transposed)
        for dtype in (np.int8, bfloat16)
        for shape, transposed in (
            *((each, False) for each in _THIN),
            (_THIN[0], True),
            (_CUBE, True),
        )
    ),
    conversion("quantize", quantizing, "nvfp4"),
    conversion("quantize", quantizing, "mxfp4", shape=(4099, 4001)),
    conversion("quantize", quantizing, "mxfp4", shape=(524288, 32)),
    conversion("quantize", quantizing, "mxfp4", shape=(40960, 4096)),
    conversion("quantize", quantizing, "mxfp4", "axis 0", axis=0),
    conversion("quantize", quantizing, "mxfp4", "axis 0", shape=(1864135, 9), axis=0),
    conversion("quantize", quantizing, "mxfp4", shape=(419430, 40)),
    conversion("quantize", quantizing, "mxfp4", "transposed", view=np.transpose),
    conversion("quantize", quantizing, "mxfp4", "every other column", view=lambda x: x[:, ::2]),
    conversion("quantize", quantizing, "mxfp4", "from bf16", dtype=bfloat16),
    conversion("quantize", quantizing, "mxfp4", "rceil", scale_rule="rceil"),
    conversion("quantize", quantizing, "mxfp4", "stochastic", rounding="stochastic", seed=1),
    conversion("dequantize", dequantizing, "nvfp4"),
    conversion("dequantize", dequantizing, "mxfp4", shape=(40960, 4096)),
    conversion("dequantize", dequantizing, "mxfp4", "axis 0", axis=0),
]
