"""Results that must be rounded just once, against exact fractions."""

from fractions import Fraction

import numpy as np
import pytest
from oracle_fractions import nearest
from oracle_programs import one_op
from support import assert_same_bits, from_bits

from t81.interpreter.floats import sum_to_odd

LANES = 1024
FLOATS = [("f32", np.float32), ("f64", np.float64)]


def lanewise(mnemonic, value_type, arity):
    operands = ", ".join(f"%{name}" for name in "abc"[:arity])
    return one_op(f"det.{mnemonic} {operands} : {value_type}", [value_type] * arity, value_type)


def test_sum_to_odd_survives_a_second_rounding():
    rng = np.random.default_rng(1)
    # An odd number of 25 bits is a tie in f32, and the addend is too small for f64 to keep.
    ties = np.ldexp(rng.integers(2**23, 2**24, LANES) * 2.0 + 1, rng.integers(-180, 104, LANES))
    ties *= rng.choice([-1, 1], LANES)
    nudges = ties * rng.choice([-1, 0, 1], LANES) * np.ldexp(1.0, rng.integers(-90, -50, LANES))
    pairs = zip(ties, nudges, strict=True)
    expected = np.array([nearest(Fraction(a) + Fraction(b), np.float32) for a, b in pairs])
    with np.errstate(over="ignore"):
        assert_same_bits(sum_to_odd(ties, nudges).astype(np.float32), expected)
        assert ((ties + nudges).astype(np.float32) != expected).sum() > 100


def fma_operands(kind, dtype):
    rng, info = np.random.default_rng(2), np.finfo(dtype)
    a, b, c = (rng.uniform(1, 2, (3, LANES)) * rng.choice([-1, 1], (3, LANES))).astype(dtype)
    if kind == "cancelling":
        return a, b, -(a * b)
    if kind == "just off a tie":
        offset = rng.integers(1, 64, LANES).astype(dtype) * info.eps
        return (1 + offset) * np.sign(a), (1 - offset) * info.eps / 2, c
    exponent = info.minexp - rng.integers(0, 60, LANES) if kind == "tiny" else info.maxexp - 1
    return np.ldexp(a, exponent // 2), np.ldexp(b, exponent - exponent // 2), np.ldexp(c, exponent)


@pytest.mark.parametrize("kind", ["cancelling", "just off a tie", "tiny", "huge"])
@pytest.mark.parametrize(("name", "dtype"), FLOATS)
def test_fma_rounds_once(name, dtype, kind):
    a, b, c = fma_operands(kind, dtype)
    triples = [list(map(Fraction, lane)) for lane in np.stack((a, b, c), 1).tolist()]
    expected = np.array([nearest(x * y + z, dtype) for x, y, z in triples])
    assert_same_bits(lanewise("fma", f"vector<{LANES}x{name}>", 3)(a, b, c), expected)
    assert_same_bits(lanewise("fma", name, 3)(a[0], b[0], c[0]), expected[0])


@pytest.mark.parametrize(("name", "dtype"), FLOATS)
def test_fma_of_special_values(name, dtype):
    huge = np.finfo(dtype).max
    a, b, c, expected = np.array(
        [
            (-0.0, 1, -0.0, -0.0),
            (-0.0, 1, 0, 0),
            (-2, 3, 6, 0),
            (huge, huge, -np.inf, -np.inf),
            (np.inf, 0, 1, np.nan),
            (np.inf, 1, -np.inf, np.nan),
            (np.inf, -1, huge, -np.inf),
            (1, 1, -np.nan, np.nan),
        ],
        dtype,
    ).T.copy()
    assert_same_bits(lanewise("fma", f"vector<8x{name}>", 3)(a, b, c), expected)


@pytest.mark.parametrize(("mnemonic", "reading"), [("sitofp", np.int64), ("uitofp", np.uint64)])
@pytest.mark.parametrize(("name", "dtype"), FLOATS)
def test_wide_integers_round_once(name, dtype, mnemonic, reading):
    precision = np.finfo(dtype).nmant + 1
    ties = [2**top + odd * 2 ** (top - precision) for top in range(55, 64) for odd in (1, 3)]
    patterns = [sign * (tie + by) % 2**64 for tie in ties for by in (-1, 0, 1) for sign in (1, -1)]
    integers = from_bits(patterns, np.int64)
    source, target = (f"vector<{len(patterns)}x{element}>" for element in ("i64", name))
    convert = one_op(f"det.{mnemonic} %a : {source} to {target}", [source], target)
    expected = np.array([nearest(n, dtype) for n in integers.view(reading).tolist()])
    assert_same_bits(convert(integers), expected)


@pytest.mark.parametrize(
    ("name", "f32_bits", "narrow_bits"),
    [
        ("bf16", 0x3F808000, 0x3F80),
        ("bf16", 0x3F808001, 0x3F81),
        ("bf16", 0xBF818000, 0xBF82),
        ("bf16", 0x7F7F8000, 0x7F80),
        ("bf16", 0x00018000, 0x0002),
        ("bf16", 0xFFFFFFFF, 0x7FC0),
        ("bf16", 0x7F800001, 0x7FC0),
        ("f16", 0x3F801000, 0x3C00),
        ("f16", 0x477FF000, 0x7C00),
        ("f16", 0xB3000000, 0x8000),
        ("f16", 0x33000001, 0x0001),
        ("f16", 0xFF800001, 0x7E00),
    ],
)
def test_truncf_to_halves(name, f32_bits, narrow_bits):
    truncf = one_op(f"det.truncf %a : f32 to {name}", ["f32"], name)
    expected = from_bits(narrow_bits, np.uint16 if name == "bf16" else np.float16)
    assert_same_bits(truncf(from_bits(f32_bits, np.float32)), expected)
