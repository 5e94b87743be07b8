"""PTO's conversions in the oracle, against ml_dtypes and exact fractions."""

import math
from bisect import bisect_left
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from meaning_support import ACC, BF16, E4M3, E5M2, Bench, assert_bits

from t81.interpreter.pto.conversion import convert
from t81.interpreter.pto.elements import code_values

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

MODES = ("RINT", "ROUND", "FLOOR", "CEIL", "TRUNC", "ODD")
NARROW = {"f16": np.float16, "bf16": BF16, "f8E4M3FN": E4M3, "f8E5M2": E5M2}


def cvt(values, dtype, mode="CAST_RINT", satmode="OFF"):
    values = np.atleast_2d(values)
    options = {"rmode": mode, "satmode": satmode}
    return Bench().result("tcvt", np.zeros(values.shape, dtype), options, a=values)[0]


def pick(x, below, above, below_is_even, mode):
    """Rounds a magnitude that lies between two neighbours."""
    size, middle = abs(x), (below + above) / 2
    is_up = {
        "RINT": size > middle or (size == middle and not below_is_even),
        "ROUND": size >= middle,
        "FLOOR": x < 0,
        "CEIL": x > 0,
        "TRUNC": False,
        "ODD": below_is_even,
    }[mode]
    return math.copysign(above if is_up and size != below else below, x)


def magnitudes(dtype):
    size = np.dtype(dtype).itemsize
    values = np.arange(1 << (8 * size - 1), dtype=f"u{size}").view(dtype).astype(np.float64)
    return values[np.isfinite(values)]


@pytest.mark.parametrize("dtype", NARROW.values())
def test_ties_to_even_is_that_of_ml_dtypes(dtype):
    high = np.arange(1 << 16, dtype=np.uint32) << 16
    x = (high | np.random.default_rng(0).choice([0, 1, 0x1000, 0x8000, 0xFFFF], high.size)).astype(
        np.uint32
    )
    x = x.view(np.float32)
    expected = x.astype(dtype)
    found = cvt(x, dtype, "RINT")
    is_nan = expected != expected
    assert_bits(found[~is_nan], expected[~is_nan])
    nan = {np.float16: 0x7E00, BF16: 0x7FC0, E4M3: 0x7F, E5M2: 0x7E}[dtype]
    assert set(found[is_nan].view(f"u{found.itemsize}")) == {nan}
    assert_bits(cvt(expected, np.float32), expected.astype(np.float32))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", NARROW.values())
def test_narrowing_picks_the_neighbour_that_the_mode_names(dtype, mode):
    rng, grid = np.random.default_rng(1), magnitudes(dtype)
    codes = np.append(rng.integers(0, len(grid) - 1, 60), [0, 1, len(grid) - 2])
    cases = [
        (sign * float(grid[n] + part * (grid[n + 1] - grid[n])), n)
        for n in codes
        for part in (0, 0.25, 0.5, 0.75)
        for sign in (1, -1)
    ]
    expected = [pick(x, grid[n], grid[n + 1], n % 2 == 0, mode) for x, n in cases]
    found = cvt(np.float32([x for x, _ in cases]), dtype, mode)
    assert_bits(found, np.float32(expected).astype(dtype))


@pytest.mark.parametrize("mode", MODES)
def test_wide_integers_round_once(mode):
    near_ties = [(1 << 62) + (n << 38) + d for n in range(4) for d in (-1, 0, 1)]
    x = [sign * n for n in (*near_ties, (1 << 63) - 1, (1 << 24) + 1) for sign in (1, -1)]
    expected = []
    for n in x:
        steps = abs(n) >> (shift := abs(n).bit_length() - 24)
        below, above = Fraction(steps << shift), Fraction(steps + 1 << shift)
        expected.append(pick(n, below, above, steps % 2 == 0, mode))
    assert_bits(cvt(np.int64(x), np.float32, mode), np.float32(expected))


@pytest.mark.parametrize("mode", MODES)
def test_floats_round_to_integral_values(mode):
    x = np.float32([*np.arange(-12, 13) / 4, 0.49999997, -0.49999997, 8388607.5, 1e-45])
    floors = [math.floor(abs(each)) for each in x]
    expected = [pick(float(v), n, n + 1, n % 2 == 0, mode) for v, n in zip(x, floors, strict=True)]
    assert_bits(cvt(x, np.int32, mode), np.int32(expected))
    assert_bits(cvt(x, np.float32, mode), np.float32(expected))


def test_overflow():
    inf, nan = np.inf, np.nan
    x = np.float32([7e4, -7e4, inf, nan])
    for mode, satmode, expected in [
        ("RINT", "OFF", [inf, -inf, inf, nan]),
        ("FLOOR", "OFF", [65504, -inf, inf, nan]),
        ("CEIL", "OFF", [inf, -65504, inf, nan]),
        ("ODD", "OFF", [65504, -65504, inf, nan]),
        ("RINT", "ON", [65504, -65504, 65504, nan]),
    ]:
        assert_bits(cvt(x, np.float16, mode, satmode), np.float16(expected))
    assert list(cvt(x, E4M3, satmode="ON").view(np.uint8)) == [0x7E, 0xFE, 0x7E, 0x7F]
    assert list(cvt(x, np.int16, satmode="ON")) == [32767, -32768, 32767, 0]
    assert list(cvt(x, np.int16)) == [70000 - 65536, 65536 - 70000, -1, 0]
    assert list(cvt(np.float32([1e30, -1e30]), np.int64)) == [2**63 - 1, -(2**63)]
    assert list(cvt(np.int32([300, -3]), np.uint8)) == [44, 253]
    assert list(cvt(np.int32([300, -3]), np.uint8, satmode="ON")) == [255, 0]
    assert list(cvt(np.uint32([2**31]), np.int16, satmode="ON")) == [32767]


def test_hif8_has_the_published_range_and_precision():
    values = code_values("hif8")
    finite = np.sort(values[np.isfinite(values) & (values > 0)])
    binades, counts = np.unique(np.frexp(finite)[1] - 1, return_counts=True)
    assert list(binades) == list(range(-22, 16))
    assert list(counts) == [1] * 7 + [2] * 8 + [4] * 4 + [8] * 7 + [4] * 4 + [2] * 7 + [1]
    assert (values[0x08], values[0x6E], values[0xEF]) == (1, 2**15, -np.inf)
    codes = np.arange(256, dtype=np.uint8)[None]
    assert_bits(convert(convert(codes, "hif8", "f32"), "f32", "hif8"), codes)

    x = np.float32([*finite[:-1] * 1.03, *(finite[:-1] + finite[1:]) / 2])
    above = [bisect_left(finite, each) for each in x]
    expected = [
        pick(v, finite[n - 1], finite[n], True, "ROUND") for v, n in zip(x, above, strict=True)
    ]
    assert list(values[convert(x[None], "f32", "hif8", "ROUND")[0]]) == expected
    assert list(convert(np.float32([[-0.0, 4e4, 5e4]]), "f32", "hif8")[0]) == [0, 0x6E, 0x6F]


def test_four_bit_numbers_pair_up_from_the_low_bits():
    bench = Bench()
    x = (np.arange(-64, 64) / 8).astype(BF16)[None]
    packed, back = bench.empty("vec, 1x64x!pto.f4E2M1x2"), bench.tile(np.zeros_like(x))
    bench.run("tcvt", a=x, d=packed)
    bench.run("tcvt", a=packed, d=back)
    narrow = x.astype(np.float32).clip(-6, 6).astype(ml_dtypes.float4_e2m1fn)
    codes = narrow.view(np.uint8)
    assert_bits(bench.read(packed), codes[:, ::2] | codes[:, 1::2] << 4)
    assert_bits(bench.read(back), narrow.astype(np.float32).astype(BF16))

    nibbles = convert(np.float16([[1, -2, 9, -9]]), "f16", "i4", saturate=True)
    assert nibbles.tolist() == [[0xE1, 0x87]]
    assert convert(nibbles, "i4", "f16").tolist() == [[1, -2, 7, -8]]
    assert convert(np.float32([[0.3, -9]]), "f32", "f4E1M2x2").tolist() == [[0xF1]]


def leave(values, dtype, options=(), **roles):
    bench, out = Bench(), np.zeros((1, len(values)), dtype)
    if "fp" in roles:
        roles["fp"] = bench.tile(roles["fp"], loc="scaling")
    bench.run("tstore", options, a=bench.tile(values, ACC, loc="acc"), **roles, d=bench.view(out))
    return out[0].tolist()


def word(factor, offset=0, signed=False, shift=0):
    bits = int(np.float32(factor).view(np.uint32))
    return np.int64(bits | shift << 32 | offset % 512 << 37 | signed << 46)


def test_leaving_acc():
    relu = {"reluPreMode": "normal_relu"}
    assert leave(np.float32([-1, 2049, 2051, 1e5]), np.float16, relu) == [0, 2048, 2052, np.inf]
    x = np.int32([5, 7, -900, 900])
    assert leave(x, np.int8, quant=word(0.5, -2, signed=True)) == [0, 2, -128, 127]
    assert leave(x, np.uint8, quant=word(0.5, 3)) == [6, 6, 0, 255]
    assert leave(x, np.float16, quant=word(100)) == [500, 700, -65504, 65504]
    assert leave(x << 8, np.int16, quant=word(0, shift=1)) == [320, 448, -32768, 32767]
    factors = np.uint64([word(1 + 2**-11), word(1 + 2**-10)])
    assert leave(np.int32([1536, 1024]), np.float16, fp=factors) == [1536, 1025]


def test_row_quantization():
    bench = Bench()
    a = np.float32([[0.5, 1.5, -300, 300], [1, 2, 3, 4]])
    scale, offset = np.float32([[1], [0.5]]), np.float32([[10], [1]])
    found = bench.result("tquant", np.int8(0 * a), {"quant_type": "INT8_SYM"}, a=a, scale=scale)
    assert found.tolist() == [[0, 2, -128, 127], [0, 1, 2, 2]]
    options = {"quant_type": "INT8_ASYM"}
    found = bench.result("tquant", np.uint8(0 * a), options, a=a, scale=scale, offset=offset)
    assert found.tolist() == [[10, 12, 0, 255], [2, 2, 2, 3]]
    found = bench.result("tdequant", 0 * a, a=found, scale=scale, offset=offset)
    assert found.tolist() == [[0, 2, -10, 245], [0.5, 0.5, 0.5, 1]]


def quantize_mx(x, shape, exp_shape=None, **options):
    bench = Bench()
    tiles = {
        "d": bench.tile(np.zeros(x.shape, np.uint8)),
        "exp": bench.tile(np.zeros(exp_shape or shape, np.uint8)),
        "max": bench.tile(np.zeros(shape, x.dtype)),
        "scaling": bench.tile(np.zeros(shape, x.dtype)),
    }
    bench.run("tquant.mx", {"quant_type": "MXFP8", **options}, a=x, **tiles)
    return [bench.read(tile) for tile in tiles.values()]


@pytest.mark.parametrize("algorithm", ["ocp", "nv"])
def test_mx_quantization(algorithm):
    rng = np.random.default_rng(2)
    groups = np.float32(rng.normal(size=(16, 2, 32)) * 2.0 ** rng.integers(-60, 60, (16, 2, 1)))
    largest = abs(groups).max(2)
    ideal = (
        np.floor(np.log2(largest)) - 8 if algorithm == "ocp" else np.ceil(np.log2(largest / 448))
    )
    scaled = (groups / 2 ** ideal[..., None]).clip(-448, 448).reshape(16, 64).astype(E4M3)
    expected = [scaled, np.uint8(ideal + 127), largest, 2**-ideal]
    x, options = groups.reshape(16, 64), {"quantScaleAlg": algorithm}

    by_rows = quantize_mx(x, (16, 2), **options)
    flat = quantize_mx(x, (1, 32), **options)
    by_columns = quantize_mx(x.T, (2, 16), grpAxis="axis0", **options)
    for wanted, *found in zip(expected, by_rows, flat, by_columns, strict=True):
        for each in (found[0], found[1].reshape(wanted.shape), found[2].T):
            assert_bits(each, wanted)
    paired = quantize_mx(x.T, (2, 16), (1, 32), grpAxis="axis0", interleave=True, **options)
    assert_bits(paired[1], expected[1].ravel())


def test_mx_quantization_of_special_groups():
    x = np.zeros((3, 32), np.float32)
    x[1, 0], x[2, 0] = np.nan, -np.inf
    d, exp, _, scaling = quantize_mx(x, (3, 1))
    assert exp.ravel().tolist() == [0, 255, 247]
    assert d[:, :2].tolist() == [[0, 0], [0x7F, 0x7F], [0xFE, 0]]
    assert_bits(scaling.ravel(), np.float32([2.0**127, np.nan, 2.0**-120]))
