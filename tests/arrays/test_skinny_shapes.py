"""Shapes that take a path of their own give the bits of the usual one."""

import numpy as np
import pytest
from support import assert_same_bits, awkward_floats, random_mx

from t81 import arrays as mx
from t81.arrays import ace


@pytest.mark.parametrize("columns", [1, 5])
def test_a_tall_product_is_the_top_of_a_wide_one(columns):
    rng = np.random.default_rng(0)
    a, (codes, scales) = (
        random_mx(rng, "mxint8", (70, 40)),
        random_mx(rng, "mxfp4", (20, 40)).to_codes(),
    )
    wide, few = (mx.MXArray.from_codes(codes[:n], scales[:n], "mxfp4").T for n in (20, columns))
    found = mx.matmul(a, few)
    assert found.flags.c_contiguous
    assert_same_bits(found, mx.matmul(a, wide)[:, :columns])


@pytest.mark.parametrize("inner", [3, 23, 24, 131])
def test_blocks_along_a_middle_axis(inner):
    x = awkward_floats(np.random.default_rng(0), (2, 70, inner))
    found, moved = mx.quantize(x, "mxfp4", 1), mx.quantize(x.swapaxes(1, 2).copy(), "mxfp4")
    assert_same_bits(found.codes, moved.codes.swapaxes(1, 2))
    assert_same_bits(mx.dequantize(found), mx.dequantize(moved).swapaxes(1, 2))


def test_a_transposed_operand_of_several_panels():
    rng = np.random.default_rng(0)
    x, w = rng.integers(-128, 128, (3, 70), np.int8), rng.integers(-128, 128, (1100, 70), np.int8)
    assert_same_bits(ace.matmul(x, w.T), x.astype(np.int32) @ w.T.astype(np.int32))
