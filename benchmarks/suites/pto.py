"""The example PTO kernels: those with a target, then sizes and variants that nobody tuned for."""

import re
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from t81.runtime import compile
from table import Case, Measurement
from timing import Contender, seconds, time_against
from workloads import Floats, blas, normal, same_bits

_EXAMPLES = Path(__file__).parents[2] / "examples" / "pto"
_TILE = 64
_DTYPES = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16, "i8": np.int8}


def _example(name: str) -> str:
    return (_EXAMPLES / f"{name}.pto").read_text()


def compiled(text: str, backend: str = "cpu") -> Any:
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, "kernel.pto")).write_text(text)
        return compile(path, backend, threads=1)


def _result(kernel: Any, inputs: list[Any], output: Floats, *sizes: int) -> Floats:
    kernel(*inputs, output, *sizes)
    return output


def _gemm_text(element: str, *, transposed: bool) -> str:
    """With `transposed`, b lies as [n, k], as a model's weights often do."""
    text = (
        _example("gemm_f32") if element == "f32" else _example("gemm_f16").replace("f16", element)
    )
    if transposed:
        text = text.replace("[%k, %n], strides = [%n, %c1]", "[%k, %n], strides = [%c1, %k]")
        boxes = r"(%b_l1 [:=][^<]*<[^,]*,[^,]*, )blayout=col_major, slayout=row_major"
        text = re.sub(boxes, r"\1slayout=col_major", text)
    return text.replace("f32", "i32") if element == "i8" else text


def _gemm(element: str, *shape: int, transposed: bool = False, backend: str = "cpu") -> Case:
    def measure() -> Measurement:
        (rows, depth, columns), text = shape, _gemm_text(element, transposed=transposed)
        x, w = normal(rows, depth) * 8, normal(depth, columns) * 8

        def call(on: str, m: int, n: int) -> Callable[[], Floats]:
            """For the last m rows and n columns."""
            right = w[:, -n:].T if transposed else w[:, -n:]
            inputs = [np.ascontiguousarray(each, _DTYPES[element]) for each in (x[-m:], right)]
            output = np.zeros((m, n), np.int32 if element == "i8" else np.float32)
            return partial(_result, compiled(text, on), inputs, output, m, n, depth)

        def is_right(found: Floats) -> bool:
            other = "cpu" if backend == "oracle" else "oracle"
            return same_bits(found[-_TILE:, -_TILE:], call(other, _TILE, _TILE)())

        ours = Contender("t81", call(backend, rows, columns), is_right=is_right)
        return seconds(ours) if backend == "oracle" else time_against(ours, blas(x, w))

    notes = ["transposed b" * transposed, "on the oracle" * (backend == "oracle")]
    name = f"gemm_{element} {'x'.join(map(str, shape))}"
    return Case(", ".join([name, *filter(None, notes)]), measure)


def _numpy_softmax(x: Floats) -> Floats:
    powers = np.exp(x - x.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def _by_rows(name: str, count: int, shape: tuple[int, ...], numpy: Callable[..., Floats]) -> Case:
    """A kernel of `count` inputs, one output and then its sizes, whose rows stand alone."""

    def measure() -> Measurement:
        inputs = [normal(*shape) for _ in range(count)]

        def call(backend: str, rows: int) -> Callable[[], Floats]:
            parts = [each[-rows:] for each in inputs]
            kernel = compiled(_example(name), backend)
            return partial(_result, kernel, parts, np.zeros_like(parts[0]), *parts[0].shape)

        def is_right(found: Floats) -> bool:
            return same_bits(found[-_TILE:], call("oracle", _TILE)())

        ours = Contender("t81", call("cpu", shape[0]), is_right=is_right)
        return time_against(ours, Contender("NumPy", partial(numpy, *inputs)))

    return Case(f"{name} {'x'.join(map(str, shape))}", measure)


CASES = [
    *(_gemm(element, 512, 512, 512).aiming(at_most=2.5) for element in ("f32", "f16")),
    _by_rows("row_softmax", 1, (1024, 1024), _numpy_softmax).aiming(at_most=1),
    _gemm("f32", 256, 256, 256, backend="oracle").aiming(at_most=2),
    _gemm("f32", 1344, 832, 1088),
    _gemm("f32", 512, 512, 512, transposed=True),
    _gemm("bf16", 64, 4096, 4096),
    _gemm("bf16", 64, 4096, 4096, transposed=True),
    _gemm("i8", 512, 512, 512),
    _gemm("i8", 512, 512, 512, transposed=True),
    _by_rows("row_softmax", 1, (4096, 333), _numpy_softmax),
    _by_rows("vadd_tail", 2, (1_000_003,), np.add),
]
