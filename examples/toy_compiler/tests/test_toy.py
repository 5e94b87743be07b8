from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from toy.compiler import compile_toy

from t81 import arrays as mx
from t81.arrays import ace
from t81.runtime import Fault

NETWORK = Path(__file__).parents[1] / "network.mlir"


def test_the_network_has_the_bits_of_its_layers():
    rng = np.random.default_rng(0)
    shapes = (3, 64), (64, 40), (40, 5)
    x, first, second = (rng.standard_normal(shape, np.float32) for shape in shapes)
    sides = (
        mx.quantize(*each, backend="oracle") for each in ((x, "mxfp4", 1), (first, "mxfp4", 0))
    )
    hidden = mx.matmul(*sides, backend="oracle")
    halves = (each.astype(ml_dtypes.bfloat16) for each in (hidden, second))
    expected = ace.matmul(*halves, backend="oracle")
    assert compile_toy(NETWORK)(x, first, second).tobytes() == expected.tobytes()


def test_a_fault_names_the_line_of_the_layer():
    x = np.ones((2, 2), np.float32)
    with pytest.raises(Fault, match=r"network.mlir:5:3"):
        compile_toy(NETWORK, "oracle")(x, x, x[:1])
