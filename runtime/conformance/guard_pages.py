"""Runs compiled code with each buffer against a page that cannot be touched.

An access that strays by one byte ends the process with SIGSEGV.
"""

import ctypes
import mmap
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp

from ...backends.cpu import object_code
from ...backends.frame import Image
from ...backends.host import Target
from ...backends.lifetimes import Stack
from ...backends.llvm.module import ModuleEmitter
from ...backends.llvm.support import Support, call, load_word
from ...backends.llvm.untyped import IRBuilder, IRValue, ir
from ...backends.llvm.values import I1, I64, POINTER, VOID
from ...backends.lowering import lower_for_cpu
from ...dialects import det
from ...dialects.diagnostics import Fault
from ...dialects.values import Stored
from ...passes.machine import Machine
from ..engine import Engine
from ..governance.registry import Backend
from ..linker import Library
from ..native import NativeEngine
from ..pto.launch import Launch
from ..source import Source

_GUARD_BYTES = 1 << 20
_MOST_BYTES = 1 << 28
_REMEMBERED_FREES = 256
_GARBAGE = 0xFF
_NO_ACCESS = 0

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_libc.malloc.argtypes, _libc.malloc.restype = [ctypes.c_size_t], ctypes.c_void_p
_libc.free.argtypes, _libc.free.restype = [ctypes.c_void_p], None


class _Pages:
    """Zeros that touch the guard after them, or else the one before."""

    def __init__(self, size: int, at_end: bool) -> None:
        self._room = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        mapped = mmap.mmap(-1, self._room + 2 * _GUARD_BYTES, mmap.MAP_PRIVATE)
        whole = np.frombuffer(mapped, np.uint8)
        self._first_page = whole.ctypes.data + _GUARD_BYTES
        offset = (self._room - size) * at_end
        self.address, self.bytes = self._first_page + offset, whole[_GUARD_BYTES + offset :][:size]
        _protect(whole.ctypes.data, len(whole), _NO_ACCESS)
        self.allow(mmap.PROT_READ | mmap.PROT_WRITE)

    def allow(self, access: int) -> None:
        _protect(self._first_page, self._room, access)


def _protect(address: int, size: int, access: int) -> None:
    if _libc.mprotect(address, size, access):
        raise OSError(ctypes.get_errno(), "mprotect failed")


class _Heap:
    """An owner is a block from `malloc` with a reference count and the buffer's address."""

    def __init__(self) -> None:
        self.at_end = True
        self.live: dict[int, _Pages] = {}
        self._freed = deque[_Pages](maxlen=_REMEMBERED_FREES)
        self.allocate = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_uint64, ctypes.c_uint8)(
            self._allocate
        )
        self.free = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._free)

    def _allocate(self, size: int, clears: int) -> int | None:
        if size > _MOST_BYTES:
            return None
        pages, owner = _Pages(size, self.at_end), _libc.malloc(16)
        # Only the lowest bit of an i1 is defined.
        if not clears & 1:
            pages.bytes[:] = _GARBAGE
        (ctypes.c_uint64 * 2).from_address(owner)[:] = [1, pages.address]
        self.live[owner] = pages
        return owner

    def _free(self, owner: int) -> None:
        self._freed.append(pages := self.live.pop(owner))
        pages.allow(_NO_ACCESS)
        _libc.free(owner)


_heap = _Heap()


class _GuardedSupport(Support):
    @cached_property
    def allocate(self) -> IRValue:
        return ir.Function(self._module, ir.FunctionType(POINTER, [I64, I1]), "guarded_allocate")

    @staticmethod
    def data_of(builder: IRBuilder, owner: IRValue) -> IRValue:
        return load_word(builder, owner, 1, POINTER)

    def free(self, b: IRBuilder, owner: IRValue) -> None:
        call(b, "guarded_free", VOID, owner)


class _NoStack(Stack):
    def take(self, alloc: det.AllocOp) -> None:
        return None


class _GuardedToolchain(NamedTuple):
    target: Target

    @property
    def machine(self) -> Machine:
        return self.target.machine

    def build(self, module: ModuleOp, entry: str) -> Image:
        function = lower_for_cpu(module, self.machine, entry)
        emitter = ModuleEmitter(module, self.target)
        emitter.support, emitter.stack = _GuardedSupport(emitter.module, self.target), _NoStack()
        emitter.emit(function)
        return Image(object_code(emitter.module, self.target), list(emitter.sites), emitter.keeps)

    def load(self, code: bytes) -> Library:
        allocate, free = (
            ctypes.cast(each, ctypes.c_void_p).value or 0 for each in (_heap.allocate, _heap.free)
        )
        return Library(code, guarded_allocate=allocate, guarded_free=free)


class GuardedArguments:
    """Runs each call twice, with guards before and then after copies of its arguments.

    Those that it only reads cannot be written. It takes one call at a time.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine, self.signature = engine, engine.signature

    def cancel(self) -> None:
        self._engine.cancel()

    def launch(self, values: Sequence[Any], blocks: int, *, overlapping: bool = False) -> Launch:
        raise NotImplementedError("only calls can be guarded")

    def run(self, values: Sequence[Any], threads: int, *, overlapping: bool = False) -> list[Any]:
        if overlapping:
            raise NotImplementedError("copies of the arguments would not overlap")
        with suppress(Fault):
            self._run(values, threads, at_end=False)
        placed, results = self._run(values, threads, at_end=True)
        for parameter, value, copy in zip(self.signature.parameters, values, placed, strict=True):
            if parameter.is_written:
                value[...] = copy
        return results

    def _run(
        self, values: Sequence[Any], threads: int, at_end: bool
    ) -> tuple[list[Any], list[Any]]:
        def place(array: NDArray[Any], is_written: bool) -> NDArray[Any]:
            pages = _Pages(array.nbytes, at_end)
            copy = pages.bytes.view(array.dtype).reshape(array.shape)
            copy[...] = array
            pages.allow(mmap.PROT_READ | mmap.PROT_WRITE * is_written)
            return copy

        pairs = zip(values, self.signature.parameters, strict=True)
        placed = [_map_arrays(place, value, parameter.is_written) for value, parameter in pairs]
        _heap.at_end = at_end
        try:
            return placed, [
                _map_arrays(np.copy, each) for each in self._engine.run(placed, threads)
            ]
        finally:
            _heap.live.clear()


def _map_arrays(change: Any, value: Any, *options: Any) -> Any:
    if isinstance(value, Stored):
        return Stored(value.shape, tuple(change(part, *options) for part in value.parts))
    return change(value, *options) if type(value) is np.ndarray else value


def guarded_backend(target: Target) -> Backend:
    """Like `cpu`, but it also guards each buffer that it allocates or would put on the stack.

    A buffer that it does not clear starts as garbage, and a freed one cannot be touched.
    """

    def load(source: Source) -> Engine:
        return GuardedArguments(NativeEngine(source, _GuardedToolchain(target)))

    return Backend("cpu-guarded", load)
