"""Each kernel of a contraction, past the edges of its tiles and stages, against `cpu`."""

import ml_dtypes
import numpy as np
import pytest
from gpu_support import CUDA, MAPPED_CPU, MAPPED_ORACLE, needs_a_gpu
from support import assert_same_bits, awkward_floats, random_mx

from t81 import arrays as mx
from t81.arrays import ace, trit
from t81.dialects.formats import BLOCK_FORMATS
from t81.passes.contraction.floats import CompensatedSums
from t81.runtime.governance import Backend

with_and_without_a_gpu = pytest.mark.parametrize(
    "backend", [pytest.param(MAPPED_CPU, id="mapped"), CUDA]
)
SHAPES = [(131, 200, 261), (3, 1100, 70), (1, 31, 1), (5, 0, 4), (0, 32, 3)]


def operand_pairs(formats, rows, depth, columns):
    """Ordinary data; then with lines that the tensor cores must leave out; then any bits."""
    rng = np.random.default_rng([rows, depth, columns])
    x, w = rng.standard_normal((rows, depth), np.float32), rng.standard_normal((depth, columns))
    w = w.astype(np.float32)
    yield mx.quantize(x, formats[0]), mx.quantize(w, formats[1], axis=0)
    x[-1:, :40], x[:1, 32:64], w[:, 2:3], w[5:6, -1] = 1e-38, 0, 3e30, np.nan
    x[1:2, 7:8] = 1e-8
    yield mx.quantize(x, formats[0]), mx.quantize(w, formats[1], axis=0)
    for scales, finite in ((None, True), (None, False), (range(256), True)):
        yield (
            random_mx(rng, formats[0], (rows, depth), 1, scales=scales, finite=finite),
            random_mx(rng, formats[1], (depth, columns), 0, scales=scales, finite=finite),
        )


def check_products(formats, backend, accumulate="block", shapes=SHAPES):
    for shape in shapes:
        for a, b in operand_pairs(formats, *shape):
            found = mx.matmul(a, b, accumulate, backend=backend)
            assert_same_bits(found, mx.matmul(a, b, accumulate))


@pytest.mark.parametrize(
    "formats", [("nvfp4", "nvfp4"), ("mxfp4", "mxfp4"), ("mxfp6_e3m2", "mxfp8_e5m2")], ids="-".join
)
def test_rule_block(formats):
    # Past 512 rows, several groups share the search for tiles to redo.
    check_products(formats, MAPPED_CPU, shapes=[*SHAPES, (577, 40, 130)])


@with_and_without_a_gpu
@pytest.mark.parametrize(
    ("scales", "depth"), [((120, 123), 200), ((120, 124), 200), ((120, 123), 9000)], ids=str
)
def test_fp4_lines_take_one_scale_only_if_their_sums_stay_exact(backend, scales, depth):
    """Scales that just fit the bytes; that just do not; and sums of over 24 bits."""
    rng = np.random.default_rng(0)
    codes = rng.choice(np.uint8([1, 7, 7, 7]), (2, 6, depth))
    exponents = rng.choice(np.uint8(scales), (2, 6, -(-depth // 32)), p=[0.2, 0.8])
    codes[0, 1], codes[1, 2, :32], exponents[1, 2, 0] = 0, 0, 254
    a, b = (mx.MXArray.from_codes(*side, "mxfp4") for side in zip(codes, exponents, strict=True))
    assert_same_bits(mx.matmul(a, b.T, backend=backend), mx.matmul(a, b.T))


@needs_a_gpu
@pytest.mark.parametrize("lhs", BLOCK_FORMATS)
@pytest.mark.parametrize("rhs", BLOCK_FORMATS)
def test_every_pair_of_formats(lhs, rhs):
    if (lhs == "nvfp4") == (rhs == "nvfp4"):
        check_products((lhs, rhs), "cuda", shapes=[*SHAPES, (700, 1000, 900)])


@with_and_without_a_gpu
def test_rule_ace(backend):
    check_products(("mxfp8_e5m2", "mxfp8_e4m3"), backend, "ace", [(70, 75, 67)])


def test_only_e5m2_blocks_of_wide_span_keep_their_rounding_errors(monkeypatch):
    def spoiled(self, site, group):
        return site.b.constant(np.nan, self.slot_type).spread(site.lanes)

    x = np.ones((2, 32), np.float32)
    x[1, 0] = 2.0**-28
    narrow, wide = (mx.quantize(row[None], "mxfp8_e5m2") for row in x)
    monkeypatch.setattr(CompensatedSums, "_sum_to_odd", spoiled)
    backend = Backend("spoiled", MAPPED_CPU.load)
    assert mx.matmul(narrow, wide.T, "ace", backend=backend) == 31
    assert np.isnan(mx.matmul(wide, wide.T, "ace", backend=backend))


@with_and_without_a_gpu
def test_plain_matrices(backend):
    rng = np.random.default_rng(0)
    a, b = (
        rng.integers(0, 256, (2, 130, 150), np.uint8),
        rng.integers(-128, 128, (2, 150, 259), "i1"),
    )
    assert_same_bits(ace.matmul(a, b, backend=backend), a.astype(np.int32) @ b.astype(np.int32))
    a, b = (awkward_floats(rng, shape, ml_dtypes.bfloat16) for shape in ((67, 71), (71, 65)))
    assert_same_bits(ace.matmul(a, b, backend=backend), ace.matmul(a, b))


@with_and_without_a_gpu
def test_ternary_weights(backend):
    rng = np.random.default_rng(0)
    x, w = rng.integers(-128, 128, (9, 173), np.int8), rng.integers(-1, 2, (270, 173), np.int8)
    found = trit.matmul(x, trit.pack(w).T, backend=backend)
    assert_same_bits(found, x.astype(np.int32) @ w.T.astype(np.int32))


@pytest.mark.parametrize("rows", [1, 5])
def test_the_oracle_finds_no_race(rows):
    _, (a, b), *_ = operand_pairs(("mxint8", "mxint8"), rows, 8, 3)
    assert_same_bits(mx.matmul(a, b, backend=MAPPED_ORACLE), mx.matmul(a, b, backend="oracle"))
