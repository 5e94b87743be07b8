"""tract's three panel layouts, against the byte offset of each element."""

import ml_dtypes
import numpy as np
import pytest
from support import assert_same_bits, random_bits, random_mx

from t81.arrays import ace
from t81.dialects.formats import BLOCK_FORMATS

pytestmark = pytest.mark.parametrize("backend", ["oracle", "cpu"])

SHAPES = [(16, 32), (1, 1), (19, 37), (33, 96), (0, 5), (5, 0)]


def round_up(size, multiple):
    return -(-size // multiple) * multiple


def laid_out(lanes, scales=None):
    (count, depth), width = lanes.shape, lanes.itemsize
    step = 4 // width
    padded_depth = round_up(depth, step if scales is None else 32)
    size = 16 * padded_depth * width
    size = size if scales is None else round_up(size + padded_depth // 2, 64)
    panels = np.zeros((round_up(count, 16) // 16, size), np.uint8)
    for lane, k in np.ndindex(lanes.shape):
        offset = 64 * (k // step) + 4 * (lane % 16) + width * (k % step)
        panels[lane // 16, offset : offset + width] = list(lanes[lane, k].tobytes())
    if scales is not None:
        for lane, block in np.ndindex(16 * len(panels), scales.shape[1]):
            scale = scales[lane, block] if lane < count else 127
            panels[lane // 16, 16 * padded_depth + 16 * block + lane % 16] = scale
    return panels


@pytest.mark.parametrize("dtype", [np.int8, ml_dtypes.bfloat16])
@pytest.mark.parametrize("shape", SHAPES)
def test_without_scales(shape, dtype, backend):
    lanes = random_bits(np.random.default_rng(0), shape, dtype)
    expected = laid_out(lanes.view(f"u{lanes.itemsize}"))
    assert_same_bits(ace.pack(lanes, backend=backend), expected)
    assert_same_bits(ace.pack(lanes.T, axis=0, backend=backend), expected)


@pytest.mark.parametrize("shape", SHAPES)
def test_with_scales(shape, backend):
    rng = np.random.default_rng(1)
    lanes = random_bits(rng, shape, np.uint8)
    scales = random_bits(rng, (shape[0], round_up(shape[1], 32) // 32), np.uint8)
    expected = laid_out(lanes, scales)
    assert_same_bits(ace.pack(lanes, scales=scales, backend=backend), expected)
    assert_same_bits(ace.pack(lanes.T, axis=0, scales=scales.T, backend=backend), expected)


def test_a_depth_of_96(backend):
    scales = np.tile(np.uint8([1, 2, 3]), (16, 1))
    (panel,) = ace.pack(np.full((16, 96), 9, np.uint8), scales=scales, backend=backend)
    assert panel.tolist() == [9] * 1536 + [1] * 16 + [2] * 16 + [3] * 16 + [0] * 16


@pytest.mark.parametrize(
    ("format", "axis"), [("mxfp8_e5m2", -1), ("mxint8", -2), ("mxfp6_e3m2", -1), ("mxfp4", -2)]
)
def test_a_batch_in_a_block_format(format, axis, backend):
    q = random_mx(np.random.default_rng(2), format, (2, 1, 35, 41), axis, finite=False)
    codes, scales = (np.moveaxis(part[:, 0], axis, -1) for part in q.to_codes(backend="oracle"))
    if (element := BLOCK_FORMATS[format].element).bits < 8:
        numbers = codes.view(getattr(ml_dtypes, element.dtype)).astype(np.float32)
        codes = numbers.astype(ml_dtypes.float8_e4m3fn).view(np.uint8)
    expected = np.stack([laid_out(*matrix) for matrix in zip(codes, scales, strict=True)])
    assert_same_bits(ace.pack(q, backend=backend), expected[:, None])
