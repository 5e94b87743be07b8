"""Bad arguments say what was expected and what was found."""

import re

import numpy as np
import pytest
from support import on_every_backend

from t81 import arrays as mx
from t81.arrays import Fault, MXArray

X = np.ones((2, 32), np.float32)
CODES, SCALES = np.ones((2, 32), np.uint8), np.ones((2, 1), np.uint8)


def ones(shape, format="mxfp4", axis=-1):
    return mx.quantize(np.ones(shape, np.float32), format, axis, backend="oracle")


def quantize(**options):
    return mx.quantize(**{"x": X, "format": "mxfp4", **options})


def stochastic(**options):
    return quantize(rounding="stochastic", **options)


REFUSALS = [
    (lambda: quantize(format="fp4"), ValueError, "mxint8, nvfp4, found 'fp4'"),
    (lambda: quantize(axis=2), ValueError, "with 2 dimensions, found 2"),
    (lambda: quantize(x=np.float32(1)), ValueError, "with 0 dimensions, found -1"),
    (lambda: quantize(x=X.astype(int)), Fault, "float32, bfloat16, float16, found int64"),
    (lambda: quantize(x=[[1.0], []]), Fault, "expected an array for 'x'"),
    (lambda: quantize(x=ones(3)), Fault, "an MXArray must be dequantized"),
    (lambda: X @ ones((32, 2), axis=0), TypeError, "dequantized before NumPy can use it"),
    (lambda: quantize(scale_rule="up"), ValueError, "floor, ceil, even, rceil, found 'up'"),
    (lambda: quantize(format="nvfp4", scale_rule="ceil"), ValueError, "floor, found 'ceil'"),
    (lambda: quantize(rounding="up"), ValueError, "stochastic, found 'up'"),
    (lambda: quantize(seed=1), ValueError, "neither of seed and random_bits"),
    (lambda: stochastic(), ValueError, "one of seed and random_bits"),
    (lambda: stochastic(seed=1 << 64), ValueError, "a seed of 64 bits"),
    (lambda: stochastic(random_bits=CODES), Fault, "'random_bits', found an array of uint8"),
    (lambda: stochastic(random_bits=np.uint16([1])), Fault, "'random_bits', found the shape [1]"),
    (lambda: quantize(tensor_scale=2), ValueError, "no tensor scale for mxfp4"),
    (lambda: quantize(format="nvfp4", tensor_scale="max"), Fault, "'tensor_scale', found str"),
    (lambda: quantize(backend="tpu"), Fault, "found 'tpu'"),
    (lambda: quantize(threads=0), ValueError, "at least 1 thread, found 0"),
    (lambda: mx.dequantize(X), Fault, "an MXArray for 'q', found ndarray"),
    (lambda: mx.dequantize(ones(3), np.float64), Fault, "found float64"),
    (lambda: mx.encode(X, "mxfp4"), ValueError, "e8m0, found 'mxfp4'"),
    (lambda: mx.encode(X, "e8m0", rounding="away"), ValueError, "even, zero, found 'away'"),
    (lambda: mx.decode(X, "e4m3"), Fault, "[2, 32] for 'codes', found an array of float32"),
    (lambda: MXArray.from_codes(X, SCALES, "mxfp4"), Fault, "'codes', found an array of float32"),
    (lambda: MXArray.from_codes(CODES, CODES, "mxfp4"), Fault, "shape [2, 1], found [2, 32]"),
    (lambda: ones((2, 3, 4), axis=0).T, ValueError, "one of the last two axes, found 0"),
    (lambda: mx.matmul(ones((2, 3)), X), Fault, "an MXArray for 'b', found ndarray"),
    (lambda: mx.matmul(ones((2, 3)), ones((3, 2))), Fault, "along K, found axes 1 and 1"),
    (lambda: mx.matmul(ones((2, 3)), ones((2, 4)).T), Fault, "found [2, 3] and [4, 2]"),
    (lambda: mx.matmul(ones((2, 1, 3)), ones((3, 1, 3)).T), Fault, "[2, 1, 3] and [3, 3, 1]"),
    (lambda: mx.matmul(ones(3), ones(3, "nvfp4")), Fault, "found mxfp4 and nvfp4"),
    (lambda: mx.matmul(ones(3), ones(3), "fast"), ValueError, "found 'fast'"),
]


@pytest.mark.parametrize(("call", "error", "message"), REFUSALS, ids=[row[2] for row in REFUSALS])
def test_refusal(call, error, message):
    with pytest.raises(error, match=re.escape(message)):
        call()


@on_every_backend
@pytest.mark.parametrize("tensor_scale", [0, -1, np.inf, np.nan, 1e-60])
def test_a_tensor_scale_is_positive_and_finite(backend, tensor_scale):
    with pytest.raises(Fault, match="finite tensor scale"):
        quantize(format="nvfp4", tensor_scale=tensor_scale, backend=backend)


@on_every_backend
def test_codes_must_fit_their_bits(backend):
    with pytest.raises(Fault, match=r"below 16.*, found 16"):
        MXArray.from_codes(CODES * 16, SCALES, "mxfp4", backend=backend)


@pytest.mark.parametrize("backend", ["oracle", "cpu"])
def test_a_fault_names_no_line_of_a_program_that_the_user_never_saw(backend):
    with pytest.raises(mx.Fault, match=r"^error: expected a number") as raised:
        mx.encode(np.float32([np.nan]), "e2m1", backend=backend)
    assert raised.value.position is None
