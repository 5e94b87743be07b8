"""`t81.arrays.trit` against T81's tables (RFC-0040, 0044 and 0049) and Python's integers."""

import copy
import itertools
import pickle

import numpy as np
import pytest

from t81.arrays import Fault, trit

on_each_backend = pytest.mark.parametrize("backend", ["oracle", "cpu"])

# a, b, and, or, xor, mul, sum, carry
TABLE = np.array(
    [
        [-1, -1, -1, -1, 0, 1, 1, -1],
        [-1, 0, -1, 0, -1, 0, -1, 0],
        [-1, 1, -1, 1, 1, -1, 0, 0],
        [0, -1, -1, 0, 1, 0, -1, 0],
        [0, 0, 0, 0, 0, 0, 0, 0],
        [0, 1, 0, 1, -1, 0, 1, 0],
        [1, -1, -1, 1, -1, -1, 0, 0],
        [1, 0, 0, 1, 1, 0, 1, 0],
        [1, 1, 1, 1, 0, 1, -1, 1],
    ]
).T
BINARY = (trit.and_, trit.or_, trit.xor, trit.multiply)
# Around a byte, a word, and each size of vector.
LENGTHS = (0, 1, 3, 4, 5, 6, 31, 32, 33, 63, 64, 65, 79, 80, 81, 127, 129, 255, 256, 257, 1001)


def trits(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(-1, 2, shape, np.int8)


def int8s(*shape):
    return np.random.default_rng(shape).integers(-128, 128, shape, np.int8)


def number(row):
    total = 0
    for each in reversed(row.tolist()):
        total = 3 * total + each
    return total


def bytes_of(row, packing):
    digit, radix, count = {
        "canonical": (lambda t: t % 4, 4, 4),
        "base243": (lambda t: t + 1, 3, 5),
    }[packing]
    padded = [*row.tolist(), *[0] * (-len(row) % count)]
    groups = (padded[at : at + count] for at in range(0, len(row), count))
    return [sum(digit(t) * radix**j for j, t in enumerate(group)) for group in groups]


@on_each_backend
def test_the_published_example(backend):
    example = [1, 0, -1, 1, -1]
    assert trit.pack(example, backend=backend).packed.tobytes() == b"\x71\x03"
    assert trit.pack(example, "base243", backend=backend).packed.tolist() == [59]
    assert trit.pack([0] * 5, "base243", backend=backend).packed.tolist() == [121]
    loaded = trit.TritArray.from_packed(b"\x71\x03", 5, backend=backend)
    assert trit.unpack(loaded, backend=backend).tolist() == example


@on_each_backend
@pytest.mark.parametrize(("packing", "other"), [("canonical", "base243"), ("base243", "canonical")])
def test_packings_round_trip(backend, packing, other):
    every_byte = np.array([*itertools.product([-1, 0, 1], repeat=5)], np.int8)
    for x in (every_byte, every_byte.reshape(1, -1), *(trits(3, n) for n in LENGTHS)):
        packed = trit.pack(x, packing, backend=backend)
        assert packed.packed.tolist() == [bytes_of(row, packing) for row in x]
        assert np.array_equal(trit.unpack(packed, backend=backend), x)
        converted = trit.repack(packed, other, backend=backend)
        assert converted.packed.tolist() == [bytes_of(row, other) for row in x]


@on_each_backend
def test_the_truth_tables_hold_in_every_lane(backend):
    for n in LENGTHS:
        picks = np.random.default_rng(n).integers(0, 9, (9, n))
        picks[:, :40] = (np.arange(9)[:, None] + np.arange(n)[:40]) % 9
        a, b = (trit.pack(column[picks]) for column in TABLE[:2])
        results = [trit.not_(a, backend=backend), *(op(a, b, backend=backend) for op in BINARY)]
        for result, column in zip(results, [-TABLE[0], *TABLE[2:6]], strict=True):
            assert np.array_equal(result.packed, trit.pack(column[picks]).packed)


@on_each_backend
def test_the_table_of_sums(backend):
    a, b = (trit.pack(column[:, None]) for column in TABLE[:2])
    total, carry = trit.add_with_carry(a, b, backend=backend)
    assert [trit.unpack(total)[:, 0].tolist(), carry.tolist()] == TABLE[6:].tolist()


def check_sums(x, y, carry, backend):
    a, b = trit.pack(x), trit.pack(y)
    total, out = trit.add_with_carry(a, b, carry, backend=backend)
    for row, digits in enumerate(trit.unpack(total)):
        found = number(digits) + 3 ** x.shape[1] * int(out[row])
        assert found == number(x[row]) + number(y[row]) + int(carry[row]), (x.shape, row)


@on_each_backend
def test_sums_are_those_of_integers(backend):
    every = np.array([*itertools.product([-1, 0, 1], repeat=7)], np.int8)
    check_sums(every[:, :3], every[:, 3:6], every[:, 6], backend)
    for n in LENGTHS:
        check_sums(trits(9, n), trits(9, n, seed=1), trits(9), backend)


@on_each_backend
@pytest.mark.parametrize("n", [32, 65, 4096, 4097, 8300])
def test_a_carry_runs_through_words_and_segments(backend, n):
    x, y = np.ones((8, n), np.int8), np.zeros((8, n), np.int8)
    y[1, 0], y[2, n // 3], x[3, n // 2], x[4, min(4095, n - 1)] = 1, 1, 0, -1
    x[5], y[5] = trits(n), trits(n, seed=1)
    x[6], y[6] = 0, 1
    carry = np.array([1, 0, 0, 1, 1, 1, 1, -1], np.int8)
    check_sums(np.vstack([x, -x]), np.vstack([y, -y]), np.hstack([carry, -carry]), backend)


@on_each_backend
def test_overflow_is_a_fault_at_the_lowest_row(backend):
    greatest, steps = trit.pack(np.ones((4, 40))), np.zeros((4, 40))
    steps[:, 0] = 0, -1, 0, 0
    total = trit.unpack(trit.add(greatest, trit.pack(steps), backend=backend))
    assert [number(row) - (3**40 - 1) // 2 for row in total] == [0, -1, 0, 0]
    steps[2:, 0] = 1
    with pytest.raises(Fault, match="fits 40 trits in row 2, found a carry of -1") as fault:
        trit.subtract(trit.not_(greatest), trit.pack(steps), backend=backend)
    assert fault.value.kind == "value"


def test_the_laws_of_algebra():
    # Two zeros on top leave room for the sums.
    a, b, c = (trit.pack(np.pad(trits(50, 99, seed=n), [(0, 0), (0, 2)])) for n in range(3))
    laws = [
        (trit.not_(trit.not_(a)), a),
        (trit.subtract(trit.add(a, b), b), a),
        (trit.subtract(a, a), trit.pack(np.zeros(a.shape))),
        (trit.add(trit.add(a, b), c), trit.add(a, trit.add(b, c))),
        *((op(a, b), op(b, a)) for op in (trit.and_, trit.or_, trit.multiply, trit.add)),
        (trit.xor(a, b), trit.not_(trit.xor(b, a))),
        (trit.not_(trit.and_(a, b)), trit.or_(trit.not_(a), trit.not_(b))),
        (trit.and_(a, trit.or_(b, c)), trit.or_(trit.and_(a, b), trit.and_(a, c))),
        (trit.multiply(a, trit.xor(b, c)), trit.xor(trit.multiply(a, b), trit.multiply(a, c))),
    ]
    for law, (left, right) in enumerate(laws):
        assert np.array_equal(left.packed, right.packed), law


@on_each_backend
def test_dot_products(backend):
    for n in (*LENGTHS, 3968, 3969, 40_000):
        x, y = trits(4, n), trits(4, n, seed=1)
        x[:2], y[0], y[1] = 1, 1, -1
        found = trit.dot(trit.pack(x), trit.pack(y), backend=backend)
        assert found.dtype == np.int64
        assert found.tolist() == (x * y).sum(axis=1).tolist()


@pytest.mark.parametrize("backend", ["oracle", "cpu", "cpu-portable"])
def test_products_are_exact(backend):
    shapes = [(1, 1, 1), (0, 5, 3), (2, 0, 3), (2, 5, 0), (3, 127, 33), (4, 129, 17), (7, 515, 130)]
    for rows, depth, columns in [*shapes, (1, 4101, 40), (200, 70, 9), (13, 8200, 5)]:
        x, w = int8s(rows, depth), trits(depth, columns)
        # The sums that come nearest to leaving 16 bits.
        x[:1], x[1:2], w[:, :1], w[:, 1:2] = -128, 127, -1, 1
        found = trit.matmul(x, trit.pack(w, axis=0), backend=backend)
        assert found.dtype == np.int32
        assert np.array_equal(found, x.astype(np.int64) @ w)


@pytest.mark.parametrize("packing", ["canonical", "base243"])
def test_matmul_takes_the_shapes_that_numpy_does(packing):
    for w in (trits(6, 9), trits(9)):
        packed = trit.pack(w, packing)
        for x in (int8s(9), int8s(9, 9), int8s(2, 9, 9), int8s(9, 18)[:, ::2]):
            assert np.array_equal(trit.matmul(x, packed.T), x.astype(int) @ w.T)
            assert np.array_equal(trit.matmul(packed, x), w @ x.astype(int))


def test_a_weight_is_packed_once_and_a_copy_starts_afresh():
    x, w = int8s(2, 300), trit.pack(trits(40, 300))
    first = trit.matmul(x, w.T)
    kept = dict(w.stored.parts.kept)
    assert kept
    assert np.array_equal(trit.matmul(x, w.T), first)
    assert all(w.stored.parts.kept[key] is slot for key, slot in kept.items())
    for twin in (copy.copy(w), pickle.loads(pickle.dumps(w))):
        assert not twin.stored.parts.kept
        assert np.array_equal(trit.matmul(x, twin.T), first)


def test_threads_change_nothing():
    x, y = trits(3, 4_000_003), trits(3, 4_000_003, seed=1)
    a, b = trit.pack(x, threads=4), trit.pack(y, threads=1)
    assert np.array_equal(trit.unpack(trit.and_(a, b, threads=4), threads=4), np.minimum(x, y))
    assert np.array_equal(trit.dot(a, b, threads=4), (x * y).sum(axis=1))
    (one, carry), (four, same_carry) = (trit.add_with_carry(a, b, threads=n) for n in (1, 4))
    assert np.array_equal(one.packed, four.packed) and np.array_equal(carry, same_carry)
    x, w = int8s(400, 600), trits(300, 600)
    assert np.array_equal(trit.matmul(x, trit.pack(w).T, threads=4), x.astype(np.float32) @ w.T)


def test_any_axis_can_be_packed():
    x, y = trits(3, 7, 2), trits(3, 7, 2, seed=1)
    a, b = trit.pack(x, "base243", 1), trit.pack(y, axis=-2)
    assert (a.shape, a.length, a.packed.shape, a.nbytes) == ((3, 7, 2), 7, (3, 2, 2), 12)
    assert np.array_equal(trit.unpack(trit.multiply(a, b)), x * y)
    assert np.array_equal(trit.unpack(a.T), x.mT)
    assert np.array_equal(trit.dot(a, b), (x * y).sum(axis=1))


def test_an_array_cannot_change():
    source = np.array([0x71, 0x03], np.uint8)
    a = trit.TritArray.from_packed(source, 5)
    source[0] = 0xAA
    assert a.packed.tolist() == [0x71, 0x03]
    with pytest.raises(ValueError, match="read-only"):
        a.packed[0] = 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: trit.pack([0, 2]), "a trit of -1, 0 or 1 at element 1, found 2"),
        (lambda a: trit.pack([257]), "fit int8 for 'x', found 257"),
        (lambda a: trit.pack([0.5]), "found 0.5"),
        (lambda a: trit.pack([np.nan]), "found nan"),
        (lambda a: trit.pack(["1"]), "expected integers"),
        (lambda a: trit.TritArray.from_packed(b"\x00", 5), "rows of 2 bytes for 5 trits"),
        (lambda a: trit.TritArray.from_packed(b"\x00", 2**64), "fits an index"),
        (lambda a: trit.and_(a, trit.pack(trits(2, 6))), r"found \[2, 5\] on axis 1 and \[2, 6\]"),
        (lambda a: trit.or_(a, trits(2, 5)), "a TritArray for 'b', found ndarray"),
        (lambda a: trit.add_with_carry(a, a, [0, 0, 0]), r"a carry of shape \[2\]"),
        (lambda a: trit.add_with_carry(a, a, [0, 3]), "at element 1, found 3"),
        (lambda a: trit.matmul(int8s(3, 2), a), "packed along K, on axis 0"),
        (lambda a: trit.matmul(int8s(3, 6), a.T), "a K of 5, found 6"),
        (lambda a: trit.matmul(np.full(5, 200, np.uint8), a.T), "found 200"),
        (lambda a: trit.matmul(a, a.T), "one TritArray and one array"),
    ],
)
def test_bad_input_is_a_fault(call, message):
    with pytest.raises(Fault, match=message):
        call(trit.pack(trits(2, 5)))


def test_an_unknown_packing_is_refused():
    with pytest.raises(ValueError, match="among canonical, base243, found 'base81'"):
        trit.pack([0], "base81")
