"""Many short rows, which compiled code takes several at a time, or a piece of a word at a time."""

import numpy as np
import pytest

from t81.arrays import Fault, trit

LENGTHS = [*range(1, 42), 63, 64, 65, 81, 95, 96, 97, 100, 127, 128, 129, 161, 243]


def trits(rows, length, seed=0):
    """The first two rows give the extreme sums."""
    x = np.random.default_rng([seed, length]).integers(-1, 2, (rows, length), np.int8)
    x[0], x[1] = 1, 1 - 2 * seed
    return x


def numbers(x):
    return x.astype(object) @ np.array([3**place for place in range(x.shape[1])], object)


def test_dots_and_sums():
    for length in LENGTHS:
        x, y, carry = trits(9, length), trits(9, length, 1), trits(9, 1)[:, 0]
        a, b = trit.pack(x), trit.pack(y)
        assert np.array_equal(trit.dot(a, b), (x * y).sum(1))
        total, out = trit.add_with_carry(a, b, carry)
        digits = np.column_stack([trit.unpack(total), out])
        assert np.array_equal(numbers(digits), numbers(x) + numbers(y) + carry)


@pytest.mark.parametrize("packing", ["canonical", "base243"])
def test_rows_that_run_together(packing):
    other = "base243" if packing == "canonical" else "canonical"
    for length in (4, 5, 8, 20, 21, 40):
        a, expected = (
            trit.pack(trits(23, length), packing, backend=each) for each in ("cpu", "oracle")
        )
        assert np.array_equal(a.packed, expected.packed)
        assert np.array_equal(trit.unpack(a), trits(23, length))
        assert np.array_equal(trit.repack(trit.repack(a, other), packing).packed, a.packed)


@pytest.mark.parametrize(("packing", "per_byte"), [("canonical", 4), ("base243", 5)])
def test_dirty_padding_is_found_in_any_row(packing, per_byte):
    for width in (1, 2, 3, 7, 16, 31, 32, 33):
        clean = np.pad(trits(35, width * per_byte - 1), [(0, 0), (0, 1)])
        for row in range(len(clean)):
            dirty = clean.copy()
            dirty[[row, -1], -1] = 1
            packed = trit.pack(dirty, packing).packed
            with pytest.raises(Fault, match=f"after the end of row {row} "):
                trit.unpack(trit.TritArray.from_packed(packed, width * per_byte - 1, packing))
