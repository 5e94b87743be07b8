"""A stand-in for `cuda.bindings.driver`, with the host's memory, whose kernels do nothing."""

import ctypes
import enum
from types import SimpleNamespace
from unittest.mock import MagicMock

Result = enum.IntEnum(
    "Result",
    ["CUDA_SUCCESS", "CUDA_ERROR_OUT_OF_MEMORY", "CUDA_ERROR_NO_DEVICE", "CUDA_ERROR_INVALID_PTX"],
    start=0,
)
OK = Result.CUDA_SUCCESS


class FakeDriver:
    CUresult = Result
    CUdevice_attribute = SimpleNamespace(
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR=0,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR=1,
    )

    def __init__(self, capability=(9, 0), version=13000, room=1 << 24, **errors):
        """`errors` gives the result of functions that are to fail."""
        self.capability, self.version, self.room = capability, version, room
        self.blocks, self.launches, self._permanent = {}, [], []
        for name, error in errors.items():
            setattr(self, name, MagicMock(return_value=(Result[error],), __name__=name))

    def __getattr__(self, name):
        is_function = name.startswith("cu") and name[2].isupper()
        return MagicMock(return_value=(OK, 1), __name__=name) if is_function else MagicMock()

    def cuInit(self, _):
        return (OK,)

    def cuDeviceGetName(self, *_):
        return OK, b"A GPU\0   "

    def cuDeviceGetAttribute(self, which, _):
        return OK, self.capability[which]

    def cuDriverGetVersion(self):
        return OK, self.version

    def cuMemAlloc(self, size):
        self._permanent.append(ctypes.create_string_buffer(size))
        return OK, ctypes.addressof(self._permanent[-1])

    cuMemAllocHost = cuMemAlloc

    def cuMemAllocFromPoolAsync(self, size, *_):
        if size > self.room:
            return Result.CUDA_ERROR_OUT_OF_MEMORY, 0
        block = ctypes.create_string_buffer(size + 256)
        self.blocks[address := -(-ctypes.addressof(block) // 256) * 256] = block
        return OK, address

    def cuMemFreeAsync(self, address, _):
        del self.blocks[address]
        return (OK,)

    def cuMemsetD8Async(self, address, byte, size, _):
        ctypes.memset(address, byte, size)
        return (OK,)

    def cuMemcpy(self, target, source, size, *_):
        ctypes.memmove(target, source, size)
        return (OK,)

    def cuLaunchKernel(self, _, groups, _y, _z, items, *rest):
        self.launches.append((groups, items))
        return (OK,)
