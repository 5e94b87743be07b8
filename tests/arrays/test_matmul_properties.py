"""Every route through a product gives the oracle's bits, and those are the exact ones."""

from fractions import Fraction
from itertools import product

import ml_dtypes
import numpy as np
import pytest
from oracle_fractions import nearest
from sampling import sampled
from support import (
    BACKENDS,
    COMPILED,
    assert_same_bits,
    float_mode,
    in_every_float_mode,
    on_compiled_backends,
    on_every_backend,
    random_mx,
)

from t81 import arrays as mx
from t81.dialects.formats import BLOCK_FORMATS, INT8

OCP = [format for format in BLOCK_FORMATS if format != "nvfp4"]
PAIRS = [*product(OCP, OCP), ("nvfp4", "nvfp4")]
# Bytes, words, doubles, compensated doubles, and scales that are not powers of two.
ONE_PAIR_PER_ARITHMETIC = [
    ("mxint8", "mxfp4"),
    ("mxfp6_e3m2", "mxint8"),
    ("mxfp8_e4m3", "mxfp8_e4m3"),
    ("mxfp8_e5m2", "mxfp8_e5m2"),
    ("nvfp4", "nvfp4"),
]
per_arithmetic = pytest.mark.parametrize("formats", ONE_PAIR_PER_ARITHMETIC, ids="-".join)


def operands(rng, formats, rows, depth, columns, **options):
    return (
        random_mx(rng, formats[0], (rows, depth), 1, **options),
        random_mx(rng, formats[1], (depth, columns), 0, **options),
    )


def assert_agrees(a, b, backend, **options):
    expected = mx.matmul(a, b, backend="oracle")
    assert_same_bits(mx.matmul(a, b, backend=backend, **options), expected)


# The tests below need these programs anyway.
COMPILED_ANYWAY = [(*pair, backend) for pair in ONE_PAIR_PER_ARITHMETIC for backend in COMPILED]
# Sums in 16 bits, low bits apart on one side only, and both kinds of FP8 together.
OTHER_ROUTES = [("mxfp4", "mxfp4"), ("mxfp4", "mxfp8_e4m3"), ("mxfp8_e4m3", "mxfp8_e5m2")]


@pytest.mark.parametrize(
    ("lhs", "rhs", "backend"),
    sampled(
        [(*pair, "cpu") for pair in PAIRS]
        + [(*pair, "cpu-portable") for pair in ONE_PAIR_PER_ARITHMETIC],
        always=COMPILED_ANYWAY + [(*pair, "cpu") for pair in OTHER_ROUTES],
    ),
)
def test_every_pair_of_formats(lhs, rhs, backend):
    rng = np.random.default_rng(1)
    for rows, scales, finite in product((2, 19), (None, range(256), [0, 127, 254]), (True, False)):
        a, b = operands(rng, (lhs, rhs), rows, 70, 37, scales=scales, finite=finite)
        assert_agrees(a, b, backend)


def exact_blocks(q):
    """For each line and block, the values as fractions, decoded by ml_dtypes."""
    block = BLOCK_FORMATS[q.format]
    codes, scales = (np.moveaxis(each, q.axis, -1) for each in q.to_codes(backend="oracle"))
    if block.element is INT8:
        elements = codes.view(np.int8) / 64
    else:
        elements = codes.view(getattr(ml_dtypes, block.element.dtype)).astype(float)
    factors = scales.view(getattr(ml_dtypes, block.scale.dtype)).astype(float)
    values = elements.reshape(*scales.shape, block.block_size) * factors[..., None]
    return np.vectorize(Fraction, otypes=[object])(values)


@per_arithmetic
def test_against_exact_fractions(formats):
    rng = np.random.default_rng(2)
    # The second range makes E8M0 terms subnormal.
    for scales in (None, range(45, 62)):
        a, b = operands(rng, formats, 4, 96, 5, scales=scales)
        expected = np.zeros((4, 5), np.float32)
        for (m, row), (n, column) in product(*(enumerate(exact_blocks(q)) for q in (a, b))):
            for term in (row * column).sum(axis=1):
                expected[m, n] += nearest(term, np.float32)
        if a.tensor_scale is not None:
            expected *= a.tensor_scale * b.tensor_scale
        for backend in BACKENDS:
            assert_same_bits(mx.matmul(a, b, backend=backend), expected)


# Empty; around the few rows that are streamed, a register tile and a task; then past a stage of
# blocks, a slab's depth, and a slab's rows.
SIZES = [(0, 32, 3), (3, 0, 4), (5, 0, 4), (3, 32, 0), (1, 1, 1), (3, 33, 17), (4, 31, 16)]
SIZES += [(6, 64, 8), (7, 65, 9), (13, 32, 33), (192, 32, 128), (193, 40, 129), (1, 64, 257)]
SIZES += [(5, 1100, 9), (2, 4130, 5), (7, 4130, 3), (2500, 33, 3)]


@on_compiled_backends
@per_arithmetic
def test_sizes_around_every_boundary(backend, formats):
    rng = np.random.default_rng(3)
    for sizes in SIZES:
        assert_agrees(*operands(rng, formats, *sizes), backend)


@pytest.mark.parametrize(
    ("lhs", "rhs"),
    [
        ((40,), (40,)),
        ((40,), (40, 3)),
        ((3, 40), (40,)),
        ((2, 3, 5, 40), (40, 7)),
        ((2, 3, 5, 40), (2, 3, 40, 7)),
        ((3, 1, 40), (3, 40, 150)),
        ((0, 5, 40), (0, 40, 7)),
    ],
    ids=str,
)
@pytest.mark.parametrize("backend", ["oracle", "cpu"])
def test_ranks_follow_numpy(backend, lhs, rhs):
    # With one scale throughout, float64 holds every sum exactly, and so does float32.
    rng = np.random.default_rng(4)
    a = random_mx(rng, "mxint8", lhs, scales=[127])
    b = random_mx(rng, "mxfp4", rhs, max(len(rhs) - 2, 0), scales=[127])
    wide = [mx.dequantize(q, backend="oracle").astype(float) for q in (a, b)]
    assert_same_bits(mx.matmul(a, b, backend=backend), np.array(np.matmul(*wide) + 0, np.float32))


@on_compiled_backends
@pytest.mark.parametrize("formats", ONE_PAIR_PER_ARITHMETIC[:3], ids="-".join)
def test_scales_on_both_sides_of_the_guards(backend, formats):
    """Each product has one scale a side, so that no other can force the general route."""
    rng = np.random.default_rng(5)
    exponents = [-127, -126, -101, -100, -70, -51, -50, 0, 50, 51, 60, 100, 101, 127, 128]
    lefts = [random_mx(rng, formats[0], (4, 64), 1, scales=[127 + e]) for e in exponents]
    rights = [random_mx(rng, formats[1], (64, 5), 0, scales=[127 + e]) for e in exponents]
    for a, b in product(lefts, rights):
        assert_agrees(a, b, backend)


def dot(format, lhs, rhs, backend, scales=(127, 127)):
    """One block's dot product, in a row that is streamed and in rows that are staged."""
    dtype = getattr(ml_dtypes, BLOCK_FORMATS[format].element.dtype)

    def lines(values, scale, count):
        codes = np.tile(np.array(values, float).astype(dtype), (count, 1))
        scale_bytes = np.full((count, 1), scale, np.uint8)
        return mx.MXArray.from_codes(codes, scale_bytes, format, backend="oracle")

    b = lines(rhs, scales[1], 1).T
    alone, several = (mx.matmul(lines(lhs, scales[0], n), b, backend=backend) for n in (1, 5))
    assert_same_bits(several, np.tile(alone, (5, 1)))
    return alone[0, 0]


TINY = 2.0**-16
E5M2_SUMS = {
    "cancellation leaves the least product": (
        [57344, TINY, 57344],
        [57344, TINY, -57344],
        2.0**-32,
    ),
    "the least product breaks a tie upward": ([2**15, 8, TINY], [2**15, 8, TINY], 2.0**30 + 128),
    "and downward": ([2**15, 24, TINY], [2**15, 8, -TINY], 2.0**30 + 128),
    "a true tie goes to even": ([2**15, 24, TINY, TINY], [2**15, 8, TINY, -TINY], 2.0**30 + 256),
    "an exact zero is positive": ([-57344, TINY, 57344], [57344, -0.0, 57344], 0.0),
    "Inf stays": ([np.inf, TINY, 57344], [-TINY, TINY, 57344], -np.inf),
    "Inf times zero": ([np.inf, 1], [0, 1], np.nan),
    "Inf minus Inf": ([np.inf, 1], [1, -np.inf], np.nan),
}


@on_every_backend
@pytest.mark.parametrize("case", E5M2_SUMS)
def test_e5m2_sums_beyond_53_bits(backend, case):
    lhs, rhs, expected = E5M2_SUMS[case]
    assert_same_bits(dot("mxfp8_e5m2", lhs, rhs, backend), np.float32(expected))


@on_every_backend
def test_e5m2_sums_on_both_sides_of_the_guard(backend):
    """Many large products cancel around one small one, which too narrow a sum would lose."""
    for exponent in range(-14, 0):
        small = 1.25 * 2.0**exponent
        lhs, rhs = [57344] * 15 + [small] + [-57344] * 15, [57344] * 15 + [small] + [57344] * 15
        assert_same_bits(dot("mxfp8_e5m2", lhs, rhs, backend), np.float32(small * small))


@on_every_backend
@pytest.mark.parametrize("format", ["mxfp4", "mxfp8_e4m3"])
def test_extreme_scales(backend, format):
    for lhs, scales, expected in [
        (0, (255, 127), np.nan),
        (0, (0, 255), np.nan),
        (0, (254, 254), 0.0),
        (3, (0, 254), 3.0),
        (-3, (254, 254), -np.inf),
        (3, (0, 104), 2.0**-148),
    ]:
        assert_same_bits(dot(format, [lhs], [1], backend, scales), np.float32(expected))


@on_compiled_backends
@pytest.mark.parametrize("formats", ONE_PAIR_PER_ARITHMETIC[:2], ids="-".join)
def test_the_largest_integer_sums_do_not_saturate(backend, formats):
    def every_code(format):
        count = 1 << BLOCK_FORMATS[format].element.bits
        codes, scales = np.indices((count, 32), np.uint8)[0], np.full((count, 1), 127, np.uint8)
        return mx.MXArray.from_codes(codes, scales, format, backend="oracle")

    assert_agrees(every_code(formats[0]), every_code(formats[1]).T, backend)


@per_arithmetic
def test_a_row_is_the_same_alone_and_beside_awkward_rows(formats):
    rng = np.random.default_rng(6)
    a, b = operands(rng, formats, 20, 200, 40)
    codes, scales = a.to_codes(backend="oracle")
    scales[::3] = rng.integers(0, 256, scales[::3].shape)

    def times_b(rows):
        options = {"tensor_scale": a.tensor_scale, "backend": "oracle"}
        return mx.matmul(mx.MXArray.from_codes(codes[rows], scales[rows], a.format, **options), b)

    assert_same_bits(np.stack([times_b(row) for row in range(20)]), times_b(slice(None)))


@per_arithmetic
@pytest.mark.parametrize("sizes", [(401, 530, 391), (1, 4200, 4000)], ids=str)
def test_thread_counts(formats, sizes):
    a, b = operands(np.random.default_rng(7), formats, *sizes[:2], 100)
    codes, scales = (np.tile(each.T, (sizes[2] // 100 + 1, 1)) for each in b.to_codes())
    expected = np.tile(mx.matmul(a, b, backend="oracle"), sizes[2] // 100 + 1)
    for threads in (1, 2, 7):
        # A new weight each time, so that it is packed on that many threads too.
        weight = mx.MXArray.from_codes(codes, scales, b.format, tensor_scale=b.tensor_scale)
        assert_same_bits(mx.matmul(a, weight.T, threads=threads), expected)


@on_every_backend
@in_every_float_mode
def test_the_callers_float_mode_reaches_no_thread(backend, mode):
    rng = np.random.default_rng(8)
    a, b = operands(rng, ("mxfp8_e4m3",) * 2, 200, 256, 260, scales=range(40, 56))
    expected = mx.matmul(a, b, threads=1)
    with float_mode(mode):
        found = mx.matmul(a, b, backend=backend, threads=3)
    assert_same_bits(found, expected)


def test_one_weight_serves_other_formats_back_ends_and_shapes():
    rng = np.random.default_rng(9)
    weight = random_mx(rng, "mxfp4", (6, 64))
    for _ in range(2):
        for format, backend in [
            ("mxint8", "cpu"),
            ("mxfp8_e4m3", "cpu"),
            ("mxint8", "cpu-portable"),
        ]:
            assert_agrees(random_mx(rng, format, (5, 64)), weight.T, backend)
        assert_agrees(weight, weight.T, "cpu")
