"""What the host's compiled code asks for during one call: see `backends/offload.py`."""

import ctypes
from array import array
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from ...backends.offload import REQUEST_WORDS, KernelFacts, Parameter, Request
from .array import DeviceArray
from .driver import Block, Device

_MAX_GROUPS = 1 << 30
_SERVICE_TYPE = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.POINTER(ctypes.c_int64))
_PARAMETER_HEAD = ctypes.c_int64 * Parameter.SIZE


class DeviceFaulted(Exception):
    """The status has the details."""


class Call:
    """If any argument is on the device, the results stay there."""

    current: ClassVar[Call | None] = None

    def __init__(
        self,
        device: Device,
        kernels: Sequence[tuple[Any, KernelFacts]],
        is_resident: bool,
    ) -> None:
        self._device, self._kernels = device, kernels
        self._is_resident = is_resident
        self._owners: dict[int, tuple[array[int], Any]] = {}
        self._allocated: dict[int, int] = {}
        """The owner of each block that no result has taken yet, by the block's address."""
        self._write_backs: list[tuple[int, int, int, object]] = []
        self._launches = 0
        self.error: BaseException | None = None

    def _own(self, memory: Any, address: int | None = None) -> int:
        if memory is None:
            return 0
        owner = array("q", (1, memory.address if address is None else address))
        self._owners[key := owner.buffer_info()[0]] = owner, memory
        return key

    def _allocate(self, size: int, cleared: int, _: int) -> int:
        block = self._device.allocate(size, cleared=bool(cleared))
        if block is not None:
            self._allocated[block.address] = owner = self._own(block)
            return owner
        return 0

    def _copied(self, source: int, size: int) -> Block | None:
        if (block := self._device.allocate(size)) is not None:
            self._device.copy(block.address, source, size)
        return block

    def _upload(self, source: int, size: int, _: int) -> int:
        return self._own(self._copied(source, size))

    def _download(self, source: int, size: int, is_read_here: int) -> int:
        if self._is_resident and not is_read_here:
            held = self._owners.get(self._allocated.pop(source, 0))
            return self._own(held[1] if held else self._copied(source, size))
        self._stop_after_a_fault()
        try:
            copy = np.empty(size, np.uint8)
        except MemoryError:
            return 0
        self._device.copy(address := copy.ctypes.data, source, size)
        return self._own(copy, address)

    def _write_back(self, source: int, size: int, target: int) -> int:
        # Holding all that is alive now keeps the source from being freed.
        self._write_backs.append((target, source, size, list(self._owners.values())))
        return 0

    def _launch(self, number: int, groups: int, record: int) -> int:
        head, pointer = _PARAMETER_HEAD.from_address(record), array("q", (record,))
        for first in range(0, groups, _MAX_GROUPS):
            if first:
                self._stop_after_a_fault()
            self._launches += 1
            head[:] = self._device.status_address, self._launches, first
            count = min(groups - first, _MAX_GROUPS)
            self._device.launch(*self._kernels[number], count, pointer.buffer_info()[0])
        return 0

    def _release(self, owner: int, *unused: int) -> int:
        (_, address), _ = self._owners.pop(owner)
        if self._allocated.get(address) == owner:
            del self._allocated[address]
        return 0

    def _stop_after_a_fault(self) -> None:
        if any(self._device.read_status()):
            raise DeviceFaulted

    def commit(self) -> None:
        for target, source, size, _ in self._write_backs:
            self._device.copy(target, source, size)
        if self._write_backs:
            self._device.wait()

    def result(self, words: list[int], typestr: str, *, frozen: bool) -> Any:
        data, owner, *shape = words
        if isinstance(memory := self._owners[owner][1], Block):
            return DeviceArray(data, shape, typestr, memory)
        copy = memory.view(typestr).reshape(shape)
        copy.flags.writeable, words[1] = not frozen, 0
        return copy

    HANDLERS: ClassVar[dict[int, Callable[..., int]]] = {
        Request.ALLOCATE: _allocate,
        Request.UPLOAD: _upload,
        Request.DOWNLOAD: _download,
        Request.WRITE_BACK: _write_back,
        Request.LAUNCH: _launch,
        Request.RELEASE: _release,
    }


@_SERVICE_TYPE
def serve(words: Any) -> bool:
    call = Call.current
    assert call is not None
    try:
        words[REQUEST_WORDS - 1] = Call.HANDLERS[words[0]](call, *words[1:4])
    except BaseException as error:
        # It cannot pass through compiled code.
        call.error = call.error or error
    return call.error is not None
