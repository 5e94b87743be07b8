"""Inputs on which other MX implementations have gone wrong or disagree, with the right values."""

import numpy as np
import pytest
from support import assert_same_bits, on_every_backend

from t81 import arrays as mx
from t81.dialects.formats import NARROW_FORMATS

pytestmark = on_every_backend

E4M3, E5M2, E2M3, FP4, INT8 = "mxfp8_e4m3", "mxfp8_e5m2", "mxfp6_e2m3", "mxfp4", "mxint8"
NAN, INF, LARGEST = np.nan, np.inf, np.finfo(np.float32).max
FP4_TIES = [6, 0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5]


def above(number):
    return np.nextafter(np.float32(number), np.float32(INF))


def below(number):
    return np.nextafter(np.float32(number), np.float32(0))


def named(cases):
    return [pytest.param(*case, id=name) for name, case in cases.items()]


def rule(name):
    return {"scale_rule": name}


BLOCKS = {
    "zeros take the least scale": (E4M3, {}, [0, 0], 0, [0, 0]),
    "minus zero stays": (FP4, {}, [-0.0, 4], 127, [-0.0, 4]),
    "a small negative gives minus zero": (FP4, {}, [-0.1, 4], 127, [-0.0, 4]),
    "the least scale does not halve": (E4M3, {}, [2.0**-120], 0, [2.0**-120]),
    "the least scale under rceil": (E4M3, rule("rceil"), [2.0**-120], 0, [2.0**-120]),
    "subnormals are not flushed": (E4M3, {}, [3 * 2.0**-133], 0, [3 * 2.0**-133]),
    "the scale does not wrap by one": (FP4, {}, [2.0**-126], 0, [2.0**-126]),
    "the scale does not wrap by two": (FP4, {}, [2.0**-127], 0, [2.0**-127]),
    "NaN takes the whole FP8 block": (E4M3, {}, [1, NAN], 255, [NAN, NAN]),
    "NaN takes the whole FP4 block": (FP4, {}, [1, NAN], 255, [NAN, NAN]),
    "Inf takes the whole block": (E5M2, {}, [1, -INF], 255, [NAN, NAN]),
    "Inf under rceil": (E4M3, rule("rceil"), [1, INF], 255, [NAN, NAN]),
    "no log2 rounds an FP8 amax up": (E4M3, {}, [below(128)], 125, [112]),
    "no log2 rounds an FP4 amax up": (FP4, {}, [below(128)], 131, [96]),
    "the largest float stays finite": (E4M3, {}, [LARGEST], 246, [1.75 * 2.0**127]),
    "the largest float in INT8": (INT8, {}, [LARGEST], 254, [127 * 2.0**121]),
    "ties go to even": (FP4, {}, FP4_TIES, 127, [6, 0, 1, 1, 2, 2, 4, 4]),
    "ties away": (FP4, {"rounding": "away"}, FP4_TIES, 127, [6, 0.5, 1, 1.5, 2, 3, 4, 6]),
    "ties to zero": (FP4, {"rounding": "ties_zero"}, FP4_TIES, 127, [6, 0, 0.5, 1, 1.5, 2, 3, 4]),
    "the neighbours of a tie": (FP4, {}, [6, below(0.25), above(0.25)], 127, [6, 0, 0.5]),
    "rceil at its threshold": (E4M3, rule("rceil"), [448 * 16], 131, [448 * 16]),
    "rceil just past it": (E4M3, rule("rceil"), [above(448 * 16)], 132, [448 * 16]),
    "INT8 stays symmetric": (INT8, {}, [-1.999], 127, [-127 / 64]),
    "even looks at amax alone": (E2M3, rule("even"), [4.25], 127, [4]),
    "even below its threshold": (E2M3, rule("even"), [below(7.75)], 127, [7.5]),
    "even at its threshold": (E2M3, rule("even"), [7.75], 128, [8]),
    "floor clips near the top": (E4M3, {}, [957, 960], 128, [896, 896]),
    "rceil does not clip": (E4M3, rule("rceil"), [957, 960], 129, [960, 960]),
    "floor clips the E5M2 maximum": (E5M2, {}, [1, below(128)], 118, [1, 112]),
    "even spares it": (E5M2, rule("even"), [1, below(128)], 119, [1, 128]),
    "rceil spares it": (E5M2, rule("rceil"), [1, below(128)], 119, [1, 128]),
}


@pytest.mark.parametrize(("format", "options", "block", "scale", "values"), named(BLOCKS))
def test_short_block(backend, format, options, block, scale, values):
    q = mx.quantize(np.float32(block), format, backend=backend, **options)
    assert q.to_codes(backend=backend)[1].tolist() == [scale]
    assert_same_bits(mx.dequantize(q, backend=backend), np.float32(values))


CASTS = {
    "E4M3 saturates": ("e4m3", np.float32([464, 465, 1e6, INF, -INF]), [448, 448, 448, 448, -448]),
    "E5M2 saturates": ("e5m2", np.float32([1e6, -INF]), [57344, -57344]),
    "a tie from f16": ("e5m2", np.float16([9, 11]), [8, 12]),
    "no rounding through f16": ("e4m3", np.float32([above(1.0625)]), [1.125]),
    "FP4 ties": ("e2m1", np.float32([0.25, above(0.25), 1.25, 2.5, 5]), [0, 0.5, 1, 2, 4]),
    "E8M0 ties go to the even code": ("e8m0", np.float32([0.75, 3, 1.6]), [0.5, 2, 2]),
    "E8M0 has no zero or sign": ("e8m0", np.float32([0, -1]), [2.0**-127, NAN]),
}


@pytest.mark.parametrize(("element", "x", "values"), named(CASTS))
def test_bare_cast(backend, element, x, values):
    codes = mx.encode(x, element, backend=backend)
    assert_same_bits(mx.decode(codes, element, backend=backend), np.float32(values))


def test_e8m0_toward_zero_keeps_the_exponent(backend):
    assert mx.encode(np.float32([1.6]), "e8m0", rounding="zero", backend=backend).tolist() == [127]


def test_the_ends_of_e8m0_are_not_zero_and_inf(backend):
    ends, expected = np.uint8([[0], [255]]), np.float32([[2.0**-127], [NAN]])
    assert_same_bits(mx.decode(ends, "e8m0", backend=backend), expected)
    ones = mx.MXArray.from_codes(np.uint8([[0x38], [0x38]]), ends, E4M3, backend=backend)
    assert_same_bits(mx.dequantize(ones, backend=backend), expected)


@pytest.mark.parametrize("element", NARROW_FORMATS)
def test_every_finite_code_survives_a_round_trip(backend, element):
    codes = np.arange(1 << NARROW_FORMATS[element].bits).astype(np.uint8)
    values = mx.decode(codes, element, backend=backend)
    kept = np.isfinite(values) & ((codes != 0x80) | (element != "int8"))
    assert_same_bits(mx.encode(values[kept], element, backend=backend), codes[kept])


@pytest.mark.parametrize("element", ["e2m1", "e2m3", "e3m2", "int8"])
def test_a_lone_nan_without_a_code_is_a_fault(backend, element):
    x = np.ones(100, np.float32)
    x[37] = NAN
    with pytest.raises(mx.Fault, match="can hold, found NaN"):
        mx.encode(x, element, backend=backend)


def test_float64_is_refused_rather_than_rounded_twice(backend):
    with pytest.raises(mx.Fault, match="found float64"):
        mx.encode(np.array([1.0625 + 2**-40]), "e4m3", backend=backend)


def test_neighbours_share_a_byte_low_nibble_first(backend):
    """GGUF pairs element j with j + 16 instead, and mistaking one for the other permutes blocks."""
    codes = np.uint8([*range(16), *[0] * 16])
    q = mx.MXArray.from_codes(codes, np.uint8([127]), FP4, backend=backend)
    assert q.stored.parts[0].tobytes() == bytes.fromhex("1032547698BADCFE") + bytes(8)


def test_fp6_is_a_stream_of_bits_lowest_first(backend):
    codes = np.arange(31, 63, dtype=np.uint8)
    q = mx.MXArray.from_codes(codes, np.uint8([127]), E2M3, backend=backend)
    stream = sum(int(code) << 6 * position for position, code in enumerate(codes))
    assert q.stored.parts[0].tobytes() == stream.to_bytes(24, "little")
