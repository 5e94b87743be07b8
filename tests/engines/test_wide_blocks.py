"""FP8 blocks at the edges of what their fast sums may hold."""

import numpy as np
import pytest
from support import assert_same_bits

from t81 import arrays as mx


def lines(rng, count, tiny_share):
    """Each line's large elements are of one size and mostly of one sign, so that sums are large."""
    tops = rng.integers(0x58, 0x7F, (count, 1))
    codes = tops - rng.integers(0, 2, (count, 96)) * rng.integers(0, 2, (count, 1))
    codes[:, 32:48] *= rng.integers(0, 2, (count, 1))
    is_tiny = rng.random(codes.shape) < tiny_share
    codes = np.where(is_tiny, rng.choice([1, 7, 0x0F, 0x17, 0x1F, 0x27], codes.shape), codes)
    is_negative = (rng.random(codes.shape) < 0.03) ^ (rng.random((count, 1)) < 0.5)
    scales = rng.integers(120, 135, (count, 3), np.uint8)
    return mx.MXArray.from_codes((codes | is_negative << 7).astype(np.uint8), scales, "mxfp8_e4m3")


@pytest.mark.parametrize("accumulate", ["block", "ace"])
def test_residues_on_either_side_and_on_both(accumulate):
    rng = np.random.default_rng(0)
    for shares in ((0, 0), (0.5, 0), (0, 0.5), (0.01, 0.003), (0.3, 0.3)):
        for rows in (2, 13, 40):
            a, b = lines(rng, rows, shares[0]), lines(rng, 41, shares[1]).T
            expected = mx.matmul(a, b, accumulate, backend="oracle")
            assert_same_bits(mx.matmul(a, b, accumulate), expected)


@pytest.mark.parametrize("accumulate", ["block", "ace"])
def test_e5m2_blocks_of_every_span(accumulate):
    """The large products cancel, so the result is what a sum in one f64 would lose."""

    def side(sign):
        codes = np.zeros((30, 32), np.uint8)
        codes[:, 1], codes[:, 0], codes[:, 2] = np.arange(30) * 4 + 3, 0x7B, 0x7B | sign
        return mx.MXArray.from_codes(codes, np.full((30, 1), 127, np.uint8), "mxfp8_e5m2")

    a, b = side(0), side(0x80).T
    expected = mx.matmul(a, b, accumulate, backend="oracle")
    assert_same_bits(mx.matmul(a, b, accumulate), expected)
    assert expected.all()
