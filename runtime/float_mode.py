"""Shields Python's and NumPy's arithmetic from the caller's rounding and flush-to-zero modes."""

import ctypes
import sys
from collections.abc import Generator
from contextlib import contextmanager

_libc = ctypes.CDLL(None)
_DEFAULT = _libc["_FE_DFL_ENV"] if sys.platform == "darwin" else ctypes.c_void_p(-1)
_ENVIRONMENT_BYTES = 64


@contextmanager
def default_float_mode() -> Generator[None]:
    saved = ctypes.create_string_buffer(_ENVIRONMENT_BYTES)
    _libc.fegetenv(saved)
    _libc.fesetenv(_DEFAULT)
    try:
        yield
    finally:
        _libc.fesetenv(saved)
