"""`linear` is `quantize` and then `matmul`."""

import ml_dtypes
import numpy as np
import pytest
from support import assert_same_bits

from t81 import arrays as mx

RANDOM = np.random.default_rng(0)
WEIGHT = RANDOM.standard_normal((5, 70), np.float32)


@pytest.mark.parametrize(
    ("dtype", "weights", "activations", "scale_rule", "accumulate"),
    [
        (np.float32, "nvfp4", None, "floor", "block"),
        (ml_dtypes.bfloat16, "mxfp4", "mxfp8_e4m3", "rceil", "ace"),
    ],
)
def test_it_has_the_bits_of_its_two_steps(dtype, weights, activations, scale_rule, accumulate):
    weight = mx.quantize(WEIGHT, weights, backend="oracle")
    for shape in [(70,), (0, 70), (2, 3, 70)]:
        x = np.ldexp(RANDOM.standard_normal(shape), RANDOM.integers(-9, 9, shape)).astype(dtype)
        rows = mx.quantize(x, activations or weights, scale_rule=scale_rule, backend="oracle")
        found = mx.linear(x, weight, activations, scale_rule=scale_rule, accumulate=accumulate)
        assert_same_bits(found, mx.matmul(rows, weight.T, accumulate, backend="oracle"))


def test_wrong_operands_are_named():
    weight = mx.quantize(WEIGHT, "mxfp4", backend="oracle")
    for operands, message in [
        ((WEIGHT, WEIGHT), "an MXArray for 'weight'"),
        ((WEIGHT[:, :64], weight), r"found \[5, 64\] and MXArray"),
        ((WEIGHT[:, :5], weight.T), "blocked on axis 1"),
        ((WEIGHT.astype(float), weight), "found float64"),
        ((WEIGHT, weight, "nvfp4"), "blocks of 16 on both sides"),
        ((WEIGHT, weight, "mxfp5"), "found 'mxfp5'"),
    ]:
        with pytest.raises((mx.Fault, ValueError), match=message):
            mx.linear(*operands)
