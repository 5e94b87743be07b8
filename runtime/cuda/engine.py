"""The engine of the `cuda` back end."""

import ctypes
import pickle
import weakref
from array import array
from collections.abc import Sequence
from threading import Lock
from typing import TYPE_CHECKING, Any, NamedTuple

from ...backends.frame import Context, Image
from ...backends.offload import ALIGNMENT, SERVICE_SYMBOL, OffloadCode, Status
from ...dialects.diagnostics import Fault
from ...dialects.values import Stored
from ...passes.machine import GPU_MACHINE, Machine
from ..governance.failures import BackendFault, Failure
from ..linker import Library
from ..memory import value_words
from ..native import NativeEngine
from ..source import Source
from .array import DeviceArray
from .driver import the_device
from .service import Call, DeviceFaulted, serve

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp


class _Loaded:
    def __init__(self, code: OffloadCode) -> None:
        address = ctypes.cast(serve, ctypes.c_void_p).value or 0
        self._library = Library(code.host, **{SERVICE_SYMBOL: address})
        self.entry = self._library.entry
        with the_device() as device:
            module, functions = device.load(code.ptx, code.kernels)
        weakref.finalize(self, device.unload, module).atexit = False
        self.kernels = list(zip(functions, code.kernels, strict=True))


class _Toolchain(NamedTuple):
    machine: Machine = GPU_MACHINE

    def build(self, module: ModuleOp, entry: str) -> Image:
        from ...backends.cuda import build_image

        return build_image(module, entry)

    def load(self, code: bytes) -> _Loaded:
        return _Loaded(pickle.loads(code))


def _words_on_device(value: Any) -> list[int] | None:
    words, parts = ([*value.shape], value.parts) if type(value) is Stored else ([], (value,))
    for part in parts:
        if type(part) is not DeviceArray:
            return None
        words += (part.address, part.address % ALIGNMENT == 0, *part.shape)
    return words


class CudaEngine(NativeEngine):
    def __init__(self, source: Source) -> None:
        self._device, self._cancelling = the_device(), Lock()
        self._is_on_device = self._has_cancelled = False
        super().__init__(source, _Toolchain())

    def cancel(self) -> None:
        super().cancel()
        with self._cancelling:
            if self._is_on_device:
                self._has_cancelled = True
                with self._device as device:
                    device.cancel()

    def run(self, values: Sequence[Any], threads: int, *, overlapping: bool = False) -> list[Any]:
        if overlapping:
            message = "expected buffers that share no memory, found a written one that does"
            raise BackendFault(Failure.FAILED_COMPILATION, message)
        assert isinstance(self._library, _Loaded)
        words, resident = [0] * Context.SIZE, False
        for value, _ in zip(values, self.signature.parameters, strict=True):
            own = _words_on_device(value)
            words += own or value_words(value)
            resident |= own is not None
        frame = array("q", words + self._room)
        with self._device.lock, self._device as device:
            call = Call(device, self._library.kernels, resident)
            self._make(call, frame)
            call.commit()
        return self._read_results(frame.tolist(), len(words), call.result)

    def _make(self, call: Call, frame: array[int]) -> None:
        Call.current, self._is_on_device = call, True
        status: Sequence[int] = ()
        try:
            faulted = self._enter(frame)
            status = self._device.read_status()
        finally:
            with self._cancelling:
                Call.current, self._is_on_device = None, False
            if self._has_cancelled or not status or any(status):
                self._has_cancelled = False
                self._device.clear_status()
        if call.error and not isinstance(call.error, DeviceFaulted):
            raise call.error
        if status[Status.CANCEL]:
            raise Fault("cancelled", "the run was cancelled")
        # Whatever the device was asked to do came before the host's fault.
        if status[Status.SERIAL] or faulted:
            raise self._fault(array("q", status) if status[Status.SERIAL] else frame)
