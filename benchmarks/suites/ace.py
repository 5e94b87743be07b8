"""Products by ACE's rules: the library's, and the kernels written by hand in `examples/`."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from cases import matmul
from startup import EXAMPLE
from t81.arrays import ace
from t81.runtime import compile
from table import Case, Measurement
from timing import Contender, rate_against
from workloads import Floats, Product, blas, normal, same_bits, sample_of

_SIZE = 1024
_PLAIN = {"int8": (np.int8, 30, 1.5), "bf16": (ml_dtypes.bfloat16, 1, 0.55)}
_E4M3, _E5M2 = "mxfp8_e4m3", "mxfp8_e5m2"
# The formats, the target, the example, and what stands there in place of `top4mxhf8ps`.
_SCALED = (
    ("mxint8", "mxint8", 0.6, "mxint8", "top4mxhf8ps"),
    ("mxfp4", "mxfp4", 0.6, "mxfp4", "top4mxhf8ps"),
    (_E4M3, _E4M3, 0.3, "mxfp8", "top4mxhf8ps"),
    (_E4M3, _E5M2, 0.3, "mxfp8", "top4mxhbf8ps"),
    (_E5M2, _E4M3, 0.3, "mxfp8", "top4mxbhf8ps"),
    (_E5M2, _E5M2, 0.3, "mxfp8", "top4mxbf8ps"),
)


def _example(name: str, instruction: str = "top4mxhf8ps") -> Callable[..., Any]:
    text = EXAMPLE.with_name(f"ace_{name}.mlir").read_text()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.mlir")
        path.write_text(text.replace("top4mxhf8ps", instruction))
        return compile(path, threads=1)


def _plain(name: str, how: str, function: Callable[[], Callable[..., Any]]) -> Case:
    dtype, spread, _ = _PLAIN[name]

    def measure() -> Measurement:
        x, w = normal(_SIZE, _SIZE), normal(_SIZE, _SIZE)
        a, b = (np.clip(each * spread, -128, 127).astype(dtype) for each in (x, w))

        def is_right(found: Floats) -> bool:
            rows, columns = sample_of(_SIZE), sample_of(_SIZE)
            expected = ace.matmul(a[rows], b[:, columns], backend="oracle")
            return same_bits(found[rows][:, columns], expected)

        ours = Contender("t81", partial(function(), a, b), is_right=is_right)
        return rate_against(ours, blas(x, w))

    return Case(f"matmul {name} {_SIZE}x{_SIZE}x{_SIZE}{how}", measure)


def _scaled_by_hand(product: Product, example: str, instruction: str) -> Case:
    def measure() -> Measurement:
        x, w = product.floats()
        sides = product.quantized(x, w)
        if example == "mxfp4":
            # That example takes its codes packed, as they are stored.
            operands = [part.reshape(_SIZE, -1) for side in sides for part in side.stored.parts]
        else:
            operands = [part for side in sides for part in side.to_codes()]
        call = partial(_example(example, instruction), *operands)
        ours = Contender("t81", call, is_right=partial(product.is_right, x, w))
        return rate_against(ours, blas(x, w))

    return Case(f"matmul {product}, by hand", measure)


def _product(lhs: str, rhs: str) -> Product:
    return Product(lhs, rhs, (_SIZE,) * 3, "ace")


CASES = [
    *(
        _plain(name, "", lambda: partial(ace.matmul, threads=1)).aiming(at_least=rate)
        for name, (_, _, rate) in _PLAIN.items()
    ),
    *(
        matmul(_product(lhs, rhs)).aiming(at_least=0.5 if lhs == rhs == _E4M3 else rate)
        for lhs, rhs, rate, *_ in _SCALED
    ),
    *(
        _plain(name, ", by hand", partial(_example, name)).aiming(at_least=rate / 2)
        for name, (_, _, rate) in _PLAIN.items()
    ),
    *(
        _scaled_by_hand(_product(lhs, rhs), *source).aiming(at_least=rate / 2)
        for lhs, rhs, rate, *source in _SCALED
    ),
]
