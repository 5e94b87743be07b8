"""Tensors of other libraries reach a kernel without a copy. `Exported` stands in for PyTorch."""

import ctypes

import ml_dtypes
import numpy as np
import pytest
from support import assert_same_bits

from t81 import arrays as mx
from t81.runtime.native import NativeEngine

# From dlpack.h: the codes of types, and where `DLTensor.dtype.code` lies.
TYPE_CODES = {"float32": 2, "float16": 2, "bfloat16": 4, "float8_e4m3fn": 10, "float8_e8m0fnu": 14}
TYPE_CODE_OFFSET = 20

capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Exported:
    """An array known only through DLPack, even in types that NumPy will not export."""

    def __init__(self, array):
        self.bits, self.code = array.view(f"u{array.itemsize}"), TYPE_CODES[array.dtype.name]
        self.__dlpack_device__ = self.bits.__dlpack_device__

    def __dlpack__(self, **_):
        capsule = self.bits.__dlpack__()
        address = capsule_pointer(capsule, b"dltensor") + TYPE_CODE_OFFSET
        ctypes.c_uint8.from_address(address).value = self.code
        return capsule


def from_pytorch(array):
    torch = pytest.importorskip("torch")
    bits = torch.from_numpy(array.view(f"u{array.itemsize}"))
    return torch.nn.Parameter(bits.view(getattr(torch, array.dtype.name)))


from_each_library = pytest.mark.parametrize("export", [Exported, from_pytorch])


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@from_each_library
@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_a_kernel_reads_the_tensors_own_memory(export, dtype, monkeypatch):
    x = normal(5, 64).astype(dtype)
    expected = mx.quantize(x, "mxfp4", backend="oracle")
    run, addresses = NativeEngine.run, []

    def noting_run(engine, values, threads):
        addresses.append(values[0].parts[0].ctypes.data)
        return run(engine, values, threads)

    monkeypatch.setattr(NativeEngine, "run", noting_run)
    assert_same_bits(mx.quantize(export(x), "mxfp4"), expected)
    assert_same_bits(mx.quantize(export(x.T), "mxfp4", axis=0), expected.T)
    assert addresses == [x.ctypes.data] * 2


@from_each_library
def test_codes_and_scales_may_come_in_their_own_types(export):
    expected = mx.quantize(normal(2, 64), "mxfp8_e4m3", backend="oracle")
    codes, scales = expected.to_codes(backend="oracle")
    typed = codes.view(ml_dtypes.float8_e4m3fn), scales.view(ml_dtypes.float8_e8m0fnu)
    assert_same_bits(mx.MXArray.from_packed(*map(export, typed), "mxfp8_e4m3", (2, 64)), expected)


def test_a_pending_negation_is_not_lost():
    torch = pytest.importorskip("torch")
    with pytest.raises(mx.Fault, match="resolve_neg"):
        mx.quantize(torch.ones(32, dtype=torch.complex64).conj().imag, "mxfp4")
