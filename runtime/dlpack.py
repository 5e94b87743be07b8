"""DLPack beyond what NumPy takes: narrow floats, and the GPU's memory.

NumPy still does the owning and the freeing. It is shown integers in the host's memory, by a change
to two fields of the tensor on the way in, and they are changed back on the way out.
"""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..dialects.formats import BF16, E4M3, E5M2, E8M0
from .dtypes import public_dtype

CPU, CUDA = 1, 2

_UNSIGNED = 1
_NARROW_FLOATS = {4: BF16, 10: E4M3, 12: E5M2, 14: E8M0}
_DEFAULT_STREAM = 1
_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _TensorHead(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
    )


def _head_of(capsule: object) -> _TensorHead:
    name = _capsule_name(capsule)
    return _TensorHead.from_address(_capsule_pointer(capsule, name) + _TENSOR_OFFSETS[name])


class _Disguise:
    def __init__(self, producer: Any) -> None:
        self._producer, self.type_code = producer, None
        device_type, device = producer.__dlpack_device__()
        self.is_on_device = device_type == CUDA
        if self.is_on_device and device != 0:
            raise BufferError(f"it is on GPU {device}, and only the first is used")

    def __dlpack__(self, **options: object) -> object:
        options |= {"stream": _DEFAULT_STREAM} if self.is_on_device else {}
        head = _head_of(capsule := self._producer.__dlpack__(**options))
        self.type_code = head.type_code
        head.type_code = _UNSIGNED if head.type_code in _NARROW_FLOATS else head.type_code
        head.device_type = CPU if self.is_on_device else head.device_type
        return capsule


def from_dlpack(producer: Any) -> tuple[NDArray[Any], bool]:
    """Without a copy. The second result says that the array is on the GPU, and must not be read."""
    if hasattr(producer, "is_neg") and producer.is_neg():
        # PyTorch would export it with the signs that it has in memory.
        raise BufferError("its negation is pending; call resolve_neg()")
    # No gradient passes through our ops, and PyTorch exports only what asks for none.
    disguise: Any = _Disguise(producer.detach() if hasattr(producer, "detach") else producer)
    array = np.from_dlpack(disguise)
    if (number := _NARROW_FLOATS.get(disguise.type_code)) is not None:
        array = array.view(public_dtype(number.mlir_type))
    return array, disguise.is_on_device


def device_capsule(stand_in: NDArray[Any], max_version: tuple[int, int] | None) -> object:
    """For an array whose address is really the GPU's."""
    codes = {number.dtype: code for code, number in _NARROW_FLOATS.items()}
    code = codes.get(stand_in.dtype.name)
    plain = stand_in if code is None else stand_in.view(f"u{stand_in.itemsize}")
    head = _head_of(capsule := plain.__dlpack__(max_version=max_version))
    head.device_type, head.type_code = CUDA, code or head.type_code
    return capsule
