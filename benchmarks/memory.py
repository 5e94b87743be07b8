"""Rows that measure the scratch memory of a matmul, each in a process of its own."""

import ctypes
import platform
import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from t81 import arrays as mx
from table import Case, Measurement, Unavailable, three_digits
from workloads import Product, normal

_MEGABYTE = 1e6
_RESET_PEAK = "5"


def scratch_memory(product: Product) -> Case:
    def measure() -> Measurement:
        if platform.libc_ver()[0] != "glibc":
            raise Unavailable("needs Linux and glibc")
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            return process.submit(_measure_here, product).result()

    return Case(f"memory, matmul {product}", measure)


def _measure_here(product: Product) -> Measurement:
    # Compiling must not count, and one program serves all sizes.
    mx.matmul(*product.quantized(normal(1, 1), normal(1, 1)))
    x, w = product.floats()
    a, b = product.quantized(x, w)
    before = _bytes_in_use()
    Path("/proc/self/clear_refs").write_text(_RESET_PEAK)
    result = mx.matmul(a, b, threads=1)
    peak = _status_bytes("VmHWM")
    # Only the result and the kept weight outlive the call.
    after = _bytes_in_use()
    kept, weight = (max(size, 0) / _MEGABYTE for size in (after - before - result.nbytes, b.nbytes))
    detail = f"keeps {kept:.0f} MB for a weight of {three_digits(weight)} MB"
    scratch = max(peak - after, 0) / _MEGABYTE
    return Measurement(scratch, " MB", detail, not product.is_right(x, w, result))


def _bytes_in_use() -> int:
    """Freed pages go back to the system first, or they would pass for memory in use."""
    ctypes.CDLL(None).malloc_trim(0)
    return _status_bytes("VmRSS")


def _status_bytes(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(kibibytes) << 10
