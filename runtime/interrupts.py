"""Lets Ctrl-C end compiled code, during which Python runs no handler.

For the length of a call on the main thread, a native handler stands in for Python's. It sets the
frame's cancel flag and tells Python of the signal, which raises once the code has returned.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from signal import SIGINT, default_int_handler, getsignal
from threading import get_ident, main_thread
from typing import Any

from ..backends.frame import ENTRY_SYMBOL, Context
from .linker import Library

# Larger than any system's `struct sigaction`, all of which begin with the handler.
_ACTION = "{ ptr, [31 x i64] }"
_GUARD = f"""
@frame = internal global ptr null
@handlers_running = internal global i32 0
@action = internal constant {_ACTION} {{ ptr @handle, [31 x i64] zeroinitializer }}

declare i32 @sigaction(i32, ptr, ptr)
declare i32 @tell_python(i32)

define internal void @handle(i32 %signal) {{
  call i32 @tell_python(i32 %signal)
  atomicrmw add ptr @handlers_running, i32 1 seq_cst
  %frame = load atomic ptr, ptr @frame seq_cst, align 8
  %has_returned = icmp eq ptr %frame, null
  br i1 %has_returned, label %done, label %cancel
cancel:
  %flag = getelementptr i64, ptr %frame, i64 {Context.CANCEL}
  store atomic i64 1, ptr %flag seq_cst, align 8
  br label %done
done:
  atomicrmw sub ptr @handlers_running, i32 1 seq_cst
  ret void
}}

define zeroext i1 @{ENTRY_SYMBOL}(ptr %entry, ptr %frame) {{
  %previous = alloca {_ACTION}
  store atomic ptr %frame, ptr @frame release, align 8
  call i32 @sigaction(i32 {SIGINT}, ptr @action, ptr %previous)
  %faulted = call zeroext i1 %entry(ptr %frame)
  call i32 @sigaction(i32 {SIGINT}, ptr %previous, ptr null)
  store atomic ptr null, ptr @frame seq_cst, align 8
  br label %wait
wait: ; A handler on another thread must not outlast the frame.
  %running = load atomic i32, ptr @handlers_running seq_cst, align 4
  %is_quiet = icmp eq i32 %running, 0
  br i1 %is_quiet, label %done, label %wait
done:
  ret i1 %faulted
}}
"""
_GUARD_TYPE = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_void_p)


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


@cache
def _guard() -> Callable[[int, int], bool]:
    library = Library(_GUARD, tell_python=_address(ctypes.pythonapi.PyErr_SetInterruptEx))
    guard = _GUARD_TYPE(_address(library.entry))
    vars(guard)["library"] = library
    return guard


class Interruptible:
    """A library in this process, whose entry point Ctrl-C cancels."""

    def __init__(self, library: Any) -> None:
        self.library, self._address = library, _address(library.entry)

    def entry(self, frame: int, /) -> bool:
        # Another handler may not raise, and then the call must go on.
        if getsignal(SIGINT) is default_int_handler and get_ident() == main_thread().ident:
            return _guard()(self._address, frame)
        return self.library.entry(frame)
