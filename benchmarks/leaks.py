"""Repeats each kind of call, and reports how much the memory in use grows.

    python benchmarks/leaks.py --calls 100000

It adds up the C library's heap and Python's own blocks, so it needs glibc.
"""

import argparse
import ctypes
import gc
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from t81 import arrays as mx
from t81.runtime import Fault, compile

_EXAMPLES = Path(__file__).parents[1] / "examples"
_LEAST_BLOCK_BYTES = 16
"""Of either allocator. A call that leaked anything would leak this much."""

type Call = Callable[[], object]


class _HeapInfo(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_size_t * 10)]


def bytes_in_use() -> int:
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = _HeapInfo
    counts = mallinfo().counts
    mapped, allocated = counts[4], counts[7]
    return mapped + allocated + _LEAST_BLOCK_BYTES * sys.getallocatedblocks()


def _floats(*shape: int) -> np.ndarray:
    return np.ones(shape, np.float32)


def _faulting(call: Call) -> Call:
    def fault() -> None:
        with suppress(Fault):
            call()
            raise AssertionError("expected a fault")

    return fault


def _arrays() -> Call:
    x = _floats(2, 64)
    return lambda: mx.dequantize(mx.quantize(x, "mxfp4"))


def _linear(*, is_weight_new: bool = False, depth: int = 64, **terms: float) -> Call:
    kernel, w = compile(_EXAMPLES / "linear.mlir", **terms), _floats(8, 64)
    x, weight = _floats(2, depth), mx.quantize(w, "mxfp4")
    return lambda: kernel(x, mx.quantize(w, "mxfp4") if is_weight_new else weight)


def _threads() -> Call:
    return partial(compile(_EXAMPLES / "normalize_rows.mlir", threads=2), _floats(2, 1 << 18))


def _pto(length: int = 100) -> Call:
    kernel = compile(_EXAMPLES / "pto" / "vadd_tail.pto")
    return lambda: kernel(_floats(100), _floats(100), _floats(100), length)


def _loads() -> Call:
    x = _floats(2, 2)
    return lambda: compile(_EXAMPLES / "normalize_rows.mlir")(x)


KINDS: dict[str, Callable[[], Call]] = {
    "arrays": _arrays,
    "kernel, weight kept": _linear,
    "kernel, new weight": partial(_linear, is_weight_new=True),
    "kernel, fault": lambda: _faulting(_linear(is_weight_new=True, depth=32)),
    "kernel, timeout set": partial(_linear, timeout=60),
    "kernel, two threads": _threads,
    "PTO": _pto,
    "PTO, fault": lambda: _faulting(_pto(101)),
    "compile from the cache": _loads,
}


def growth(call: Call, calls: int) -> int:
    """In bytes, after caches have had some calls to fill."""
    for _ in range(min(calls, 1000)):
        call()
    before = bytes_in_use()
    for _ in range(calls):
        call()
    return bytes_in_use() - before


def leaks(grown: int, calls: int) -> bool:
    return grown >= calls * _LEAST_BLOCK_BYTES // 2


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--calls", type=int, default=100_000, help="of each kind")
    calls, status = parser.parse_args().calls, 0
    for name, prepare in KINDS.items():
        grown = growth(prepare(), calls)
        status |= leaks(grown, calls)
        print(f"{name:<24}{grown:>12,} bytes{'  leaks' * leaks(grown, calls)}", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
