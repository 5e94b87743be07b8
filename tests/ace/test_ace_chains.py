"""A whole product has the bits of a loop over single instructions."""

import ml_dtypes
import numpy as np
import pytest
from sampling import sampled
from support import assert_same_bits, random_bits

from t81 import arrays as mx
from t81.arrays import ace
from t81.dialects.formats import ACE_PROFILES, BLOCK_FORMATS

ROWS, COLUMNS = 19, 33
BACKENDS = ("oracle", "cpu")
in_both_profiles = pytest.mark.parametrize("profile", ACE_PROFILES)

LETTERS = {"mxfp8_e5m2": "b", "mxfp8_e4m3": "h", "mxfp6_e3m2": "h", "mxfp6_e2m3": "h", "mxfp4": "h"}
WIDENING = {"mxfp6_e3m2": ace.vcvtbf62hf8, "mxfp6_e2m3": ace.vcvthf62hf8, "mxfp4": ace.vcvtbf42hf8}


def panels(lanes, depth_multiple, fill=0):
    """[lanes, K] as [panels, 16, padded K]."""
    widths = [(0, -len(lanes) % 16), (0, -lanes.shape[1] % depth_multiple)]
    padded = np.pad(lanes, widths, constant_values=fill)
    return padded.reshape(len(padded) // 16, 16, -1)


def chained(mnemonic, a, b, profile, a_scales=None, b_scales=None):
    """Every tile at once: the left side's panels broadcast against the right side's."""
    step, options = 4 // a.itemsize, {"profile": profile, "backend": "oracle"}
    multiple = step if a_scales is None else 32
    lhs, rhs = panels(a, multiple)[:, None], panels(b.T, multiple)[None, :]
    tiles = ace.tilezero(**options)
    for k in range(0, lhs.shape[-1], step):
        operands = [side[..., k : k + step].reshape(*side.shape[:2], -1) for side in (lhs, rhs)]
        if a_scales is not None:
            strips = (panels(scales, 1, 127)[..., k // 32] for scales in (a_scales, b_scales.T))
            high, low = (strip.astype("<u4").view(np.uint8) for strip in strips)
            operands.append(ace.bsrmovf(high[:, None], low[None, :], **options))
        tiles = getattr(ace, mnemonic)(tiles, *operands, **options)
    return np.block([list(row) for row in tiles])[: len(a), : b.shape[1]]


def assert_product(a, b, profile, expected, dtype):
    for backend in BACKENDS:
        assert_same_bits(ace.matmul(a, b, profile, backend=backend), expected.view(dtype))


@pytest.mark.parametrize("signs", ["ss", "su", "us", "uu"])
def test_bytes(signs):
    rng = np.random.default_rng(0)
    dtypes = [np.int8 if sign == "s" else np.uint8 for sign in signs]
    a, b = random_bits(rng, (ROWS, 37), dtypes[0]), random_bits(rng, (37, COLUMNS), dtypes[1])
    assert_product(a, b, "spec", chained(f"top4b{signs}d", a, b, "spec"), np.int32)


def test_bytes_wrap():
    a = np.full((1, 40_000), 255, np.uint8)
    assert_product(a, a.T, "spec", np.uint32([[255 * 255 * 40_000]]), np.int32)


@in_both_profiles
@pytest.mark.parametrize("depth", [1, 2, 13])
def test_bfloat16(depth, profile):
    """Each line has a magnitude of its own, so products are subnormal, ordinary and infinite."""
    rng = np.random.default_rng(depth)

    def lanes(count):
        exponents = np.resize([0, -64, -62, -129, 62, 64, 120], (count, 1))
        numbers = np.ldexp(rng.normal(size=(count, depth)), exponents).astype(ml_dtypes.bfloat16)
        specials = np.uint16([0, 0x8000, 0x7F80, 0xFF80, 0x7F81, 0xFFC5, 0x7FA0])
        bits = numbers.view(np.uint16)
        bits[range(-7, 0), rng.integers(0, depth, 7)] = specials
        return bits

    a, b = lanes(ROWS), lanes(COLUMNS).T
    expected = chained("top2bf16ps", a, b, profile)
    assert {0x7F800000, 0xFFC00000} <= set(expected.flat)
    assert_product(a, b, profile, expected, np.float32)


@in_both_profiles
@pytest.mark.parametrize(("depth", "expected"), [(6, 0x80000000), (5, 0)])
def test_padding_an_odd_depth_turns_a_negative_zero_positive(depth, expected, profile):
    """Two pairs cancel to a negative subnormal, which is flushed. Products of −0 follow."""
    a = np.uint16([[0x8081, 0, 0x0080, 0, 0x8000, 0x8000]])[:, :depth]
    b = np.full((depth, 1), 0x3F80, np.uint16)
    assert_product(a, b, profile, np.uint32([[expected]]), np.float32)


def awkward_side(rng, format, lanes, depth):
    """Any codes at all, under scales that flush, overflow, cancel each other or are NaN."""
    codes = rng.integers(0, 1 << BLOCK_FORMATS[format].element.bits, (lanes, depth), np.uint8)
    centres = np.resize([127, 0, 254, 50, 56, 62, 160, 182, 188, 194], (lanes, 1))
    scales = (centres + rng.integers(-3, 4, (lanes, -(-depth // 32)))).clip(0, 254).astype(np.uint8)
    scales[-1, 0] = scales[-2, -1] = 255
    return mx.MXArray.from_codes(codes, scales, format, backend="oracle"), codes, scales


def as_bytes(format, codes):
    if format not in WIDENING:
        return codes
    return WIDENING[format](codes.reshape(-1, 1), backend="oracle")[:, 0].reshape(codes.shape)


SIDES = [
    ("mxfp8_e5m2", "mxfp8_e5m2", 64),
    ("mxfp8_e4m3", "mxfp8_e4m3", 41),
    ("mxfp8_e5m2", "mxfp4", 32),
    ("mxfp6_e3m2", "mxfp8_e5m2", 3),
    ("mxfp4", "mxfp6_e2m3", 64),
    ("mxint8", "mxint8", 64),
]


@pytest.mark.parametrize(
    ("lhs", "rhs", "depth", "profile"),
    sampled(
        [(*sides, profile) for sides in SIDES for profile in ACE_PROFILES],
        lambda case: {case[:3], case[3]},
    ),
)
def test_block_formats(lhs, rhs, depth, profile):
    rng = np.random.default_rng(depth)
    a, a_codes, a_scales = awkward_side(rng, lhs, ROWS, depth)
    b, b_codes, b_scales = awkward_side(rng, rhs, COLUMNS, depth)
    letters = (
        "bss" if lhs == "mxint8" else "".join(dict.fromkeys(LETTERS[lhs] + LETTERS[rhs])) + "f8"
    )
    sides = as_bytes(lhs, a_codes), as_bytes(rhs, b_codes).T
    expected = chained(f"top4mx{letters}ps", *sides, profile, a_scales, b_scales.T)
    assert {0, 0x7F800000, 0xFFC00000 if profile == "spec" else 0x7FC00000} <= set(expected.flat)
    assert_product(a, b.T, profile, expected, np.float32)
    found = mx.matmul(a, b.T, "ace", profile=profile, backend="oracle")
    assert_same_bits(found, expected.view(np.float32))


@in_both_profiles
@pytest.mark.parametrize(("depth", "expected"), [(32, 0x80000000), (28, 0)])
def test_padding_to_whole_blocks_turns_a_negative_zero_positive(depth, expected, profile):
    """Two steps cancel to a negative subnormal, which is flushed. Each later t flushes to −0."""
    a_codes, b_codes = np.zeros((2, 1, depth), np.uint8)
    a_codes[0, ::4], b_codes[0, ::4] = 0x81, 0x38
    a_codes[0, [0, 4]] = 0xC1, 0x40
    a = mx.MXArray.from_codes(a_codes, np.uint8([[0]]), "mxfp8_e4m3", backend="oracle")
    b = mx.MXArray.from_codes(b_codes, np.uint8([[127]]), "mxfp8_e4m3", backend="oracle")
    assert_product(a, b.T, profile, np.uint32([[expected]]), np.float32)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("lhs", "rhs"),
    [
        ((2, 3, 4, 5), (5, 6)),
        ((2, 3, 4, 5), (2, 3, 5, 6)),
        ((5,), (5, 6)),
        ((4, 5), (5,)),
        ((5,), (5,)),
        ((4, 0), (0, 6)),
        ((0, 4, 5), (0, 5, 6)),
    ],
)
def test_shapes_follow_numpy(lhs, rhs, backend):
    rng = np.random.default_rng(1)
    a, b = random_bits(rng, lhs, np.uint8), random_bits(rng, rhs, np.int8)
    expected = np.asarray(a.astype(np.int32) @ b.astype(np.int32))
    assert_same_bits(ace.matmul(a, b, backend=backend), expected)
