"""`t81.arrays.trit` with arrays on the GPU, or in host memory that is only reached as if there."""

import numpy as np
import pytest

from t81.arrays import Fault, trit
from t81.dialects.values import Stored
from t81.runtime.cuda.array import DeviceArray, is_on_device, on_host
from t81.runtime.engine import load_engine
from t81.runtime.governance import Backend, registered


def away(array):
    array = np.array(array, order="C")
    return DeviceArray(array.ctypes.data, array.shape, array.dtype, array)


class Remote:
    """Like `cuda`, it leaves its results where any operand was."""

    def __init__(self, source):
        self._engine = load_engine(source, "oracle")

    def run(self, values, threads):
        results = self._engine.run([*map(on_host, values)], threads)
        if not any(map(is_on_device, values)):
            return results
        return [Stored(each.shape, tuple(map(away, each.parts))) for each in results]


@pytest.fixture
def options(monkeypatch):
    monkeypatch.setattr(DeviceArray, "to_host", lambda array: array._stand_in().copy())
    with registered(Backend("remote", Remote)):
        yield {"backend": "remote"}


def trits(*shape):
    return np.random.default_rng(shape).integers(-1, 2, shape, np.int8)


def assert_holds(found, expected):
    assert type(found) is DeviceArray
    assert found.shape == expected.shape
    assert np.array_equal(found.to_host(), expected)


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("packing", ["canonical", "base243"])
def test_packing_along_any_axis(options, packing, axis):
    x = trits(3, 7, 5)
    a = trit.pack(away(x), packing, axis, **options)
    assert np.array_equal(a.packed, trit.pack(x, packing, axis, backend="oracle").packed)
    assert_holds(trit.unpack(a, **options), x)
    assert_holds(trit.unpack(trit.not_(a, **options), **options), -x)


@pytest.mark.parametrize("shape", [(9,), (2, 3, 9)])
def test_sums(options, shape):
    x = trits(*shape)
    bytes_away = away(trit.pack(x, backend="oracle").packed)
    a = trit.TritArray.from_packed(bytes_away, 9, **options)
    assert_holds(trit.dot(a, a, **options), np.sum(x * x, axis=-1))
    for carry in (x[..., 0], np.int8(1)):
        total, out = trit.add_with_carry(a, a, away(carry), **options)
        found = trit.unpack(total, **options).to_host() @ 3 ** np.arange(9)
        expected = 2 * (x @ 3 ** np.arange(9)) + carry
        assert np.array_equal(found + 3**9 * out.to_host().astype(int), expected)


@pytest.mark.parametrize("shape", [(6,), (6, 4), (2, 6, 4)])
def test_products_from_either_side(options, shape):
    x, w = trits(*shape) * np.int8(100), trits(5, 6).astype(np.int32)
    weights, rows = trit.pack(w, backend="oracle"), x.mT if x.ndim > 1 else x
    assert_holds(trit.matmul(weights, away(x), **options), w @ x)
    assert_holds(trit.matmul(away(rows), weights.T, **options), rows @ w.T)


def test_what_cannot_be_done_there_is_a_fault(options):
    with pytest.raises(Fault, match="expected int8 for 'x' on the GPU, found int32"):
        trit.pack(away(np.ones(4, np.int32)), **options)
    with pytest.raises(Fault, match="found one on the GPU"):
        trit.pack(away(trits(4)), backend="oracle")
