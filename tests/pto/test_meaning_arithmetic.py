"""PTO's elementwise ops, reductions and products in the oracle, against worked values."""

from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from meaning_support import ACC, BF16, E4M3, NZ, ZN, Bench, assert_bits

from t81.dialects import pto
from t81.dialects.diagnostics import Fault
from t81.dialects.pto.effects import WITHOUT_EFFECT
from t81.interpreter.pto.tiles import MEANINGS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

BIG = 2.0**24
"""In f32, adding 1 to it changes nothing."""
COLUMN = "blayout=col_major"


def test_every_tile_op_has_a_meaning():
    ops = {name for name, op in pto.OPS.items() if issubclass(op, pto.TileOp)}
    assert ops - set(WITHOUT_EFFECT) == set(MEANINGS)


def samples(dtype, seed):
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind in "iu":
        return (rng.integers(1, 1 << 32, (4, 32)) | 2).astype(dtype)
    x = rng.normal(size=(4, 32)) * 2.0 ** rng.integers(-6, 6, (4, 32))
    x[0, seed : seed + 2] = np.inf, -np.nan
    return x.astype(dtype)


BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "fmod": np.fmod,
    "rem": np.remainder,
}


@pytest.mark.parametrize("dtype", [np.float32, np.float16, BF16, np.int16, np.uint32])
def test_elementwise_ops_are_numpys(dtype):
    bench, (a, b, c) = Bench(), (samples(dtype, seed) for seed in range(3))
    s, zero = b[1, 1], dtype(0)
    wide = s.astype(np.float32) if dtype is BF16 else s
    table = dict(BINARY)
    if np.dtype(dtype).kind in "iu":
        table |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
        table["div"] = lambda x, y: np.trunc(x / y).astype(dtype)
    else:
        table["div"] = np.divide
    for name, reference in table.items():
        assert_bits(bench.result(f"t{name}", c, a=a, b=b), reference(a, b))
        assert_bits(bench.result(f"t{name}s", c, a=a, s=wide), reference(a, s))
    for mnemonic, roles, expected in [
        ("tdivs", {"s": wide, "a": a}, table["div"](s, a)),
        ("taddc", {"a": a, "b": b, "c": c}, a + b + c),
        ("tsubsc", {"a": a, "s": wide, "b": b}, a - s + b),
        ("taxpy", {"a": a, "s": wide}, c + a * s),
        ("tprelu", {"a": a, "b": b}, np.where(a > 0, a, a * b)),
        ("taddrelu", {"a": a, "b": b}, np.maximum(a + b, zero)),
        ("tneg", {"a": a}, -a),
        ("tabs", {"a": a}, abs(a)),
    ]:
        assert_bits(bench.result(mnemonic, c, **roles), expected)


def test_elementary_functions_round_once_from_f64():
    bench, a = Bench(), samples(np.float16, 0)
    for mnemonic, reference in {
        "texp": np.exp,
        "tlog": np.log,
        "tsqrt": np.sqrt,
        "trecip": np.reciprocal,
        "trsqrt": lambda x: x**-0.5,
    }.items():
        assert_bits(bench.result(mnemonic, a, a=a), reference(np.float64(a)).astype(np.float16))


def test_integer_powers_shifts_and_faults():
    bench = Bench()
    a, b = np.int8([[3, 2, -1, -1, 1, 5, 0, -128]]), np.int8([[5, 7, -3, -2, -9, -1, 0, -1]])
    assert bench.result("tpow", a, a=a, b=b).tolist() == [[-13, -128, -1, 1, 1, 0, 1, 0]]
    assert bench.result("tshrs", a, a=a, s=np.int32(7))[0, -1] == -1
    assert bench.result("tshrs", np.uint8(a), a=np.uint8(a), s=np.int32(7))[0, -1] == 1
    for mnemonic, s, kind in [
        ("tdivs", 0, "division"),
        ("trems", -1, "division"),
        ("tshls", 8, "shift"),
    ]:
        with pytest.raises(Fault) as fault:
            bench.result(mnemonic, a, a=a, s=np.int32(s))
        assert fault.value.kind == kind


def test_zeros_keep_their_order_and_remainders_their_sign():
    bench, a = Bench(), np.float32([[0.0, -0.0, 4, -4]])
    assert_bits(bench.result("tmax", a, a=a, b=-a), np.float32([0, 0, 4, 4]))
    assert_bits(bench.result("tmin", a, a=a, b=-a), -np.float32([0, 0, 4, 4]))
    assert_bits(bench.result("trems", a, a=a, s=np.float32(-2)), np.float32(-0.0))


def test_broadcasts():
    bench, a = Bench(), samples(np.float32, 0)
    column, block, row = a[:, 5:6] + 1, a[:, 8:16] * 3, a[2:3]
    narrow = bench.tile(column, COLUMN)
    assert_bits(bench.result("trowexpandsub", a, a=a, b=narrow), a - column)
    assert_bits(bench.result("trowexpanddiv", a, a=narrow, b=a), column / a)
    assert_bits(bench.result("trowexpandmul", a, a=a, b=block), a * np.tile(block, 4))
    assert_bits(bench.result("trowexpand", a, a=block), block[:, :1])
    assert_bits(bench.result("tcolexpand", a, a=row), row)
    expected = np.exp(np.float64(a - row)).astype(np.float32)
    assert_bits(bench.result("tcolexpandexpdif", a, a=a, b=row), expected)


def test_partial_ops():
    bench, old = Bench(), np.full((2, 3), 9, np.float32)
    a = bench.tile(np.float32([[1, 5, 7], [0, 0, 0]]), "valid=1x3")
    b = bench.tile(np.float32([[2, 5, 0], [3, 4, 0]]), "valid=2x2")
    assert bench.result("tpartadd", old, a=a, b=b).tolist() == [[3, 10, 7], [3, 4, 9]]
    index = bench.tile(np.int32(old))
    indices = {"ia": np.int32(old + 1), "ib": np.int32(old + 2), "id": index}
    assert bench.result("tpartargmax", old, a=a, b=b, **indices).tolist() == [[2, 5, 7], [3, 4, 9]]
    assert bench.read(index).tolist() == [[11, 10, 10], [11, 11, 9]]


def test_compare_and_select():
    bench, a = Bench(), np.float32([[1, 2, np.nan, 1, 0, 1, 1, 1, 5, 1]])
    old, one = np.full((1, 3), 0xAA, np.uint8), np.float32(1)
    assert bench.result("tcmps", old, {"cmpMode": "le"}, a=a, s=one).tolist() == [[0xF9, 2, 0xAA]]
    mask = bench.result("tcmp", old, {"cmpMode": "ne"}, a=a, b=np.ones_like(a))
    assert mask.tolist() == [[0x16, 1, 0xAA]]
    assert_bits(bench.result("tsels", a, mask=mask, a=a, s=-one), np.where(a != 1, a, -one))


def test_fills():
    bench, old = Bench(), np.full((2, 3), 7, np.int16)
    found = bench.result("tci", old, {"descending": True}, s=np.int32(-32767))
    assert found.tolist() == [[-32767, -32768, 32767], [7, 7, 7]]
    square = np.ones((4, 4), np.float16)
    assert_bits(bench.result("ttri", square, s=np.int32(-1)), np.tril(square, -1))
    assert_bits(
        bench.result("ttri", square, {"upperOrLower": 1}, s=np.int32(1)), np.triu(square, 1)
    )


def test_a_scratch_tile_changes_nothing_and_keeps_its_bytes():
    bench, old = Bench("a2a3"), np.int32([[7, 7]])
    tmp = bench.tile(old)
    assert bench.result("tci", old, s=np.int32(1), tmp=tmp).tolist() == [[1, 2]]
    assert bench.result("tcvt", old, a=np.float32([[1.5, 2.5]]), tmp=tmp).tolist() == [[2, 2]]
    assert_bits(bench.read(tmp), old)


def test_random_words_are_the_known_answers_of_random123():
    def random(key, counter, rounds=10):
        words = np.uint32([*key, *counter]).view(np.int32)
        roles = dict(zip(("k0", "k1", "c0", "c1", "c2", "c3"), words, strict=True))
        return Bench().result("trandom", np.zeros((2, 256), np.uint32), {"rounds": rounds}, **roles)

    zeros = [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    assert random((0, 0), (0, 0, 0, 0))[0, ::64].tolist() == zeros
    # Lane 3 of the second row is 67 further on, and carries through all four words.
    assert random((0, 0), (2**32 - 67, *[2**32 - 1] * 3))[1, 3::64].tolist() == zeros
    seven_rounds = [0x5F6FB709, 0x0D893F64, 0x4F121F81, 0x4F730A48]
    assert random((0, 0), (0, 0, 0, 0), 7)[0, ::64].tolist() == seven_rounds


def row_sum(target, shape, ones, *fields):
    """The part of a row's sum above `BIG`, which stands in column 0.

    Two ones survive only if they meet each other before either meets `BIG`.
    """
    bench, a = Bench(target), np.zeros(shape, np.float32)
    a[:, 0], a[:, ones] = BIG, 1
    d = bench.tile(a[:, :1], *fields)
    bench.run("trowsum", a=a, d=d)
    return bench.read(d)[0, 0] - BIG


@pytest.mark.parametrize(
    ("cols", "ones", "on_a5", "on_a2a3"),
    [
        (8, [2, 3], 2, 2),
        (8, [1, 2], 0, 0),
        (128, [1, 65], 0, 2),
        (128, [64, 65], 2, 0),
        (256, [128, 192], 0, 2),
        # On a2a3 an odd group, and a partial one, go to the first pair's sum.
        (320, [192, 256], 0, 0),
        (260, [192, 256], 0, 0),
        # After that, an odd leftover goes to the last sum.
        (640, [384, 512], 0, 2),
    ],
)
def test_row_sums_follow_the_target(cols, ones, on_a5, on_a2a3):
    assert row_sum("a5", (1, cols), ones) == on_a5
    assert row_sum("a2a3", (1, cols), ones) == on_a2a3


@pytest.mark.parametrize(
    ("shape", "ones", "special", "usual"),
    [
        ((64, 128), [64, 65], 2, 0),
        ((64, 128), [8, 72], 2, 2),
        ((32, 256), [1, 65], 0, 2),
        ((32, 256), [8, 64], 0, 0),
        ((16, 512), [8, 72], 0, 2),
        ((8, 1024), [64, 576], 2, 0),
    ],
)
def test_a2a3_sums_some_shapes_into_a_column_by_runs(shape, ones, special, usual):
    assert row_sum("a2a3", shape, ones, COLUMN) == special
    assert row_sum("a2a3", shape, ones) == usual


def test_column_sums():
    a = np.float32([[BIG] * 2, [0, 0], [1, 1], [1, 0], [0, 1]])
    for target, is_binary, excess in [
        ("a5", False, [0, 0]),
        ("a2a3", True, [2, 0]),
        ("a5", True, [2, 2]),
    ]:
        found = Bench(target).result("tcolsum", a[:1], {"isBinary": is_binary}, a=a, tmp=a)
        assert (found[0] - BIG).tolist() == excess
    halves = np.float16([[2048], [1], [1]])
    assert Bench().result("tcolsum", halves[:1], a=halves) == 2048


def test_extremes_and_their_positions():
    bench, a = Bench(), np.float32([[1, 3, 3, -2, -2], [0, -np.nan, np.inf, np.nan, -0.0]])
    column = a[:, :1]
    assert_bits(bench.result("trowmax", column, a=a), np.float32([[3], [np.nan]]))
    assert_bits(bench.result("trowprod", column, a=a), np.float32([[36], [np.nan]]))
    assert_bits(bench.result("tcolmin", a[:1], a=a[1:]), a[1])
    value = bench.tile(column)
    assert bench.result("trowargmax", np.int32(column), a=a, value=value).tolist() == [[1], [1]]
    assert_bits(bench.read(value), a[:, 1:2].view(np.uint32))
    assert bench.result("trowargmin", np.int32(column), a=a).tolist() == [[3], [0]]
    assert bench.result("tcolargmax", np.int32(a[:1]), a=a).tolist() == [[0, 1, 1, 1, 1]]


def test_histograms_are_cumulative():
    bench, bins = Bench(), np.zeros((1, 256), np.uint32)
    a = np.uint16([[0x0102, 0x0100, 0x0302, 0x0102]])
    found = bench.result("thistogram", bins, a=a, idx=np.uint8([[9]]))
    assert found[0, [0, 1, 2, 3, 255]].tolist() == [0, 3, 3, 4, 4]
    found = bench.result("thistogram", bins, {"byte": 0}, a=a, idx=np.uint8([[1]]))
    assert found[0, [0, 1, 2, 255]].tolist() == [1, 1, 3, 3]
    a = np.uint32([[0x05060100, 0x06050100, 0x05060200]])
    found = bench.result("thistogram", bins, a=a, idx=np.uint8([[5], [6]]))
    assert found[0, :4].tolist() == [0, 1, 2, 2]


def multiply(a, b, suffix="", options=(), fp4=False, **others):
    bench, result = Bench(), np.int32 if a.dtype == np.int8 else np.float32
    places = {"c0": "acc", "bias": "bias", "sa": "scaling", "sb": "scaling"}
    roles = {role: bench.tile(values, loc=places[role]) for role, values in others.items()}
    if fp4:
        roles["a"] = bench.tile(a, NZ, loc="left", shape=f"{len(a)}x{2 * len(b)}x!pto.f4E2M1x2")
        roles["b"] = bench.tile(b, ZN, loc="right", shape=f"{2 * len(b)}x{len(a)}x!pto.f4E2M1x2")
    else:
        roles |= {"a": bench.tile(a, NZ, loc="left"), "b": bench.tile(b, ZN, loc="right")}
    d = bench.tile(np.ones((len(a), b.shape[1]), result), ACC, loc="acc")
    bench.run(f"tmatmul{suffix}", options, **roles, d=d)
    return bench.read(d)


def nearest_f32(exact):
    guess = np.float32(float(exact))
    near = [np.nextafter(guess, np.float32(side)) for side in (-np.inf, np.inf)] + [guess]
    return min(near, key=lambda x: (abs(Fraction(float(x)) - exact), x.view(np.uint32) & 1))


@pytest.mark.parametrize(
    ("dtype", "scale"), [(np.float32, 1), (np.float16, 1), (BF16, 1), (BF16, 2.0**-70), (E4M3, 1)]
)
def test_products_fuse_each_step(dtype, scale):
    rng = np.random.default_rng(3)
    a, b = ((rng.normal(size=shape) * scale).astype(dtype) for shape in ((2, 32), (32, 3)))
    expected = np.zeros((2, 3), np.float32)
    for i, j, k in np.ndindex(2, 3, 32):
        product = Fraction(float(a[i, k])) * Fraction(float(b[k, j]))
        expected[i, j] = nearest_f32(product + Fraction(float(expected[i, j])))
    assert_bits(multiply(a, b), expected)


def test_a_product_just_past_a_tie_is_not_rounded_twice():
    # 641 × 6700417 is 2^32 + 1.
    a, b = np.float32([[641 * 2.0**-32]]), np.float32([[6700417]])
    assert multiply(a, b, ".acc", c0=np.float32([[BIG]])) == BIG + 2


@pytest.mark.parametrize(("suffix", "role"), [(".acc", "c0"), (".bias", "bias")])
def test_a_product_starts_from_the_accumulator(suffix, role):
    ones = np.ones((1, 2), np.float16)
    assert multiply(ones, ones.T, suffix, **{role: np.float32([[BIG]])}) == BIG


def test_integer_and_tf32_products():
    a = np.int8([[-128, 127, 1]])
    assert multiply(a, a.T, ".acc", c0=np.int32([[2**31 - 1]])) == 32514 - 1 - 2**31
    tie, one = np.float32([[1 + 2**-11]]), np.float32([[1]])
    assert multiply(tie, one, options={"tf32_mode": "round_even"}) == 1
    assert multiply(one, tie, options={"tf32_mode": "round_away"}) == 1 + 2**-10


def test_scaled_products_round_once_for_each_block():
    ones, scales = np.ones((1, 40)).astype(E4M3), np.uint8([[127, 128]])
    found = multiply(ones, ones.T, ".mx.acc", c0=np.float32([[BIG]]), sa=scales, sb=scales.T)
    assert found == BIG + 32 + 8 * 4

    a, b = np.random.default_rng(4).integers(0, 16, (2, 2, 64), np.uint8)
    x, y = (codes.view(ml_dtypes.float4_e2m1fn).astype(np.float32) for codes in (a, b))
    a, b = (codes[:, ::2] | codes[:, 1::2] << 4 for codes in (a, b))
    scales = scales.repeat(2, 0)
    found = multiply(a, b.T, ".mx", fp4=True, sa=scales, sb=scales.T)
    assert_bits(found, x[:, :32] @ y[:, :32].T + 4 * x[:, 32:] @ y[:, 32:].T)
