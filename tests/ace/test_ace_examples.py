"""The hand-written kernels give the bits of the matmul ops."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support import agreed, assert_same_bits, awkward_floats, lowered, random_bits, random_mx

from t81 import arrays as mx
from t81.arrays import ace

EXAMPLES = Path(__file__).parents[2] / "examples"
MX_FORMATS = {"mxint8": "mxint8", "mxfp8": "mxfp8_e4m3", "mxfp4": "mxfp4"}
each_example = pytest.mark.parametrize("name", ["int8", "bf16", *MX_FORMATS])


def source(name):
    return (EXAMPLES / f"ace_{name}.mlir").read_text()


def nibbles(codes):
    return np.ascontiguousarray(codes[:, ::2] | codes[:, 1::2] << 4)


def arguments_and_product(name, m, k, n):
    rng = np.random.default_rng([m, k, n])
    if name in MX_FORMATS:
        a, b = (random_mx(rng, MX_FORMATS[name], *side) for side in [((m, k), 1), ((k, n), 0)])
        arguments = [a.codes, a.scales, b.codes, b.scales]
        if name == "mxfp4":
            arguments = [nibbles(a.codes), a.scales, nibbles(b.codes.T), b.scales.T.copy()]
        return arguments, mx.matmul(a, b, accumulate="ace", backend="oracle")
    make, dtype = (random_bits, np.int8) if name == "int8" else (awkward_floats, ml_dtypes.bfloat16)
    sides = [make(rng, shape, dtype) for shape in [(m, k), (k, n)]]
    return sides, ace.matmul(*sides, backend="oracle")


@each_example
@pytest.mark.parametrize("shape", [(32, 64, 32), (35, 70, 49), (1, 2, 1), (2, 0, 3)], ids=str)
def test_bits(name, shape):
    arguments, expected = arguments_and_product(name, *shape)
    assert_same_bits(agreed(source(name), *arguments, backends=["cpu"]).results, expected)


@each_example
def test_the_loop_over_tiles_is_threaded(name):
    (loop,) = (line for line in lowered(source(name)).splitlines() if "< %across" in line)
    assert "threads(" in loop
