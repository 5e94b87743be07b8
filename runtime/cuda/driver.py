"""The first GPU that the driver shows, through `cuda-bindings`.

All work goes to the default stream, which PyTorch and CuPy use too unless told otherwise.
"""

import ctypes
import os
from array import array
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from threading import RLock
from typing import Any

from ...backends.offload import ALARM, KernelFacts, Status
from ...dialects.diagnostics import MAX_BUFFER_BYTES
from ..governance.failures import BackendFault, Failure
from ..governance.registry import Platform

CAPABILITY = (9, 0)
LEAST_CUDA = 13

_STREAM = 0
_POISON = 0xA5
_KEPT_SHARE = 8
"""Up to one part in so many of the device's memory is kept for reuse once it is freed."""
_SPARE_BLOCKS = 16
"""The latest to be freed stay with us, since the driver takes microseconds to hand one out."""


class Block:
    """Device memory, which is freed after the work that is queued by then."""

    __slots__ = ("_device", "_size", "address")

    def __init__(self, device: Device, size: int, address: int) -> None:
        self._device, self._size, self.address = device, size, address

    def __del__(self) -> None:
        self._device.free(self._size, self.address)


class Device:
    """Use it within `with`, which makes its context current."""

    def __init__(self) -> None:
        self._cu = cu = _load_driver()
        handle, attribute = self._call(cu.cuDeviceGet, 0), cu.CUdevice_attribute
        name = self._call(cu.cuDeviceGetName, 256, handle).partition(b"\0")[0].decode()
        capability = (
            self._call(cu.cuDeviceGetAttribute, each, handle)
            for each in (
                attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        self.platform = _supported(name, tuple(capability), self._call(cu.cuDriverGetVersion))
        self._context, self._is_forked = self._call(cu.cuDevicePrimaryCtxRetain, handle), False
        os.register_at_fork(after_in_child=partial(setattr, self, "_is_forked", True))
        self._spare: list[tuple[int, int]] = []
        """Sizes and addresses. Any thread may change it, by one operation at a time."""
        self.lock = RLock()
        """Calls take turns, since they share the status."""
        with self:
            kept_bytes = self._call(cu.cuDeviceTotalMem, handle) // _KEPT_SHARE
            self._pool, self._largest_spare = (
                self._new_pool(kept_bytes),
                kept_bytes // _SPARE_BLOCKS,
            )
            flags = cu.CUstream_flags.CU_STREAM_NON_BLOCKING
            self._side_stream = self._call(cu.cuStreamCreate, flags)
            self.status_address = int(self._call(cu.cuMemAlloc, 8 * (ALARM + 1)))
            alarm = ctypes.c_int64(self._call(cu.cuMemAllocHost, 8))
            self._alarm = ctypes.c_int64.from_address(alarm.value)
            self.copy(self.status_address + 8 * ALARM, ctypes.addressof(alarm), 8)
            self.clear_status()

    def _call(self, function: Any, *arguments: object, failure: Failure = Failure.TIMEOUT) -> Any:
        error, *results = function(*arguments)
        if error:
            message = f"expected {function.__name__} to succeed, found {error.name}"
            raise BackendFault(failure, message)
        return results[0] if results else None

    def _new_pool(self, kept_bytes: int) -> Any:
        cu = self._cu
        properties = cu.CUmemPoolProps()
        properties.allocType = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        pool = self._call(cu.cuMemPoolCreate, properties)
        threshold = cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        self._call(cu.cuMemPoolSetAttribute, pool, threshold, cu.cuuint64_t(kept_bytes))
        return pool

    def __enter__(self) -> Device:
        if self._is_forked:
            message = "expected the process that started CUDA, found a fork of it; use spawn"
            raise BackendFault(Failure.MISSING_DRIVER, message)
        self._call(self._cu.cuCtxPushCurrent, self._context)
        return self

    def __exit__(self, *_: object) -> None:
        self._cu.cuCtxPopCurrent()

    def allocate(self, size: int, *, cleared: bool = False) -> Block | None:
        """`None` if there is no room."""
        if (address := self._take_spare(size) or self._take_from_pool(size)) is None:
            self._give_back(keeping=0)
            if (address := self._take_from_pool(size)) is None:
                return None
        if cleared or "T81_POISON_MEMORY" in os.environ:
            self._call(self._cu.cuMemsetD8Async, address, 0 if cleared else _POISON, size, _STREAM)
        return Block(self, size, address)

    def _take_spare(self, size: int) -> int | None:
        for spare in self._spare[::-1]:
            if spare[0] == size:
                with suppress(ValueError):
                    self._spare.remove(spare)
                    return spare[1]
        return None

    def _take_from_pool(self, size: int) -> int | None:
        if size > MAX_BUFFER_BYTES:
            return None
        error, address = self._cu.cuMemAllocFromPoolAsync(size or 1, self._pool, _STREAM)
        if error == self._cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            return None
        if error:
            raise BackendFault(Failure.TIMEOUT, f"expected device memory, found {error.name}")
        return int(address)

    def free(self, size: int, address: int) -> None:
        """From any thread and at any time, so it reports nothing."""
        if size > self._largest_spare:
            self._free_in_pool(address)
            return
        self._spare.append((size, address))
        self._give_back(keeping=_SPARE_BLOCKS)

    def _give_back(self, keeping: int) -> None:
        while len(self._spare) > keeping:
            with suppress(IndexError):
                self._free_in_pool(self._spare.pop(0)[1])

    def _free_in_pool(self, address: int) -> None:
        if not self._is_forked and not self._cu.cuCtxPushCurrent(self._context)[0]:
            self._cu.cuMemFreeAsync(address, _STREAM)
            self._cu.cuCtxPopCurrent()

    def copy(self, target: int, source: int, size: int) -> None:
        """Either side may be the host's memory, which is done with when this returns."""
        if size:
            self._call(self._cu.cuMemcpy, target, source, size)

    def load(self, ptx: str, kernels: Sequence[KernelFacts]) -> tuple[Any, list[Any]]:
        """The module, and its kernels."""
        cu, failure = self._cu, Failure.FAILED_COMPILATION
        module = self._call(cu.cuModuleLoadData, ptx.encode() + b"\0", failure=failure)
        limit = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        functions: list[Any] = []
        for name, _, shared_bytes in kernels:
            function = self._call(cu.cuModuleGetFunction, module, name.encode(), failure=failure)
            self._call(cu.cuFuncSetAttribute, function, limit, shared_bytes, failure=failure)
            functions.append(function)
        return module, functions

    def unload(self, module: Any) -> None:
        if not self._is_forked and not self._cu.cuCtxPushCurrent(self._context)[0]:
            self._cu.cuModuleUnload(module)
            self._cu.cuCtxPopCurrent()

    def launch(self, function: Any, facts: KernelFacts, groups: int, parameters: int) -> None:
        """`parameters` is the address of a pointer to them."""
        sizes = groups, 1, 1, facts.items, 1, 1, facts.shared_bytes
        self._call(self._cu.cuLaunchKernel, function, *sizes, _STREAM, parameters, 0)

    def wait(self) -> None:
        self._call(self._cu.cuStreamSynchronize, _STREAM)

    def read_status(self) -> Sequence[int]:
        """Once all that is queued has ended."""
        status = array("q", bytes(8 * Status.SIZE))
        self.wait()
        if self._alarm.value:
            self.copy(status.buffer_info()[0], self.status_address, 8 * Status.SIZE)
        return status

    def clear_status(self) -> None:
        self._alarm.value = 0
        self._call(self._cu.cuMemsetD8Async, self.status_address, 0, 8 * Status.SIZE, _STREAM)

    def cancel(self) -> None:
        """It overtakes the kernels that are running."""
        flag, self._alarm.value = self.status_address + 8 * Status.CANCEL, 1
        self._call(self._cu.cuMemsetD32Async, flag, 1, 1, self._side_stream)
        self._call(self._cu.cuStreamSynchronize, self._side_stream)


def _load_driver() -> Any:
    try:
        cu: Any = import_module("cuda.bindings.driver")
    except ImportError:
        message = "expected the package cuda-bindings, found none; install the extra `cuda`"
        raise BackendFault(Failure.MISSING_DRIVER, message) from None
    try:
        (error,) = cu.cuInit(0)
    except OSError, RuntimeError:
        message = "expected NVIDIA's driver for the back end cuda, found none"
        raise BackendFault(Failure.MISSING_DRIVER, message) from None
    if error:
        has_driver = error == cu.CUresult.CUDA_ERROR_NO_DEVICE
        failure = Failure.UNSUPPORTED_DEVICE if has_driver else Failure.MISSING_DRIVER
        raise BackendFault(failure, f"expected a GPU and its driver, found {error.name}")
    return cu


def _supported(name: str, capability: tuple[int, ...], version: int) -> Platform:
    """The driver counts its CUDA version in thousands and tens."""
    found, cuda = ".".join(map(str, capability)), f"CUDA {version // 1000}.{version % 1000 // 10}"
    if capability != CAPABILITY:
        message = f"expected compute capability 9.0 (H100 or H200), found {found} ({name})"
        raise BackendFault(Failure.UNSUPPORTED_DEVICE, message)
    if version // 1000 < LEAST_CUDA:
        message = f"expected a driver for CUDA {LEAST_CUDA} or later, found one for {cuda}"
        raise BackendFault(Failure.UNSUPPORTED_DEVICE, message)
    return Platform("NVIDIA", f"sm_{found.replace('.', '')}", name, cuda)


@cache
def the_device() -> Device:
    return Device()
