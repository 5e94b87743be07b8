"""Compares compiled exp, log and rsqrt with the oracle on every f32, with and without FMA.

It takes some minutes. The exit status is 1 if any bit differs.
"""

import argparse
import sys

import numpy as np

from t81.dialects.source.parser import parse_module
from t81.interpreter import elementary
from t81.runtime import compile

BACKENDS = ("cpu", "cpu-portable")
CHUNK = 1 << 15
SHOWN = 8

PROGRAM = """
func.func @main(%xs: memref<?xf32>, %ys: memref<?xf32>) {
  %n = det.dim %xs[0] : memref<?xf32>
  det.parallel %i < %n {
    %x = det.load %xs[%i] : memref<?xf32>, f32
    %y = det.FUNCTION %x : f32
    det.store %y, %ys[%i] : memref<?xf32>, f32
  }
  return
}
"""


def sweep(name: str) -> bool:
    module = parse_module(PROGRAM.replace("FUNCTION", name), f"{name}.mlir")
    kernels = {backend: compile(module, backend=backend, threads=1) for backend in BACKENDS}
    wrong: dict[str, list[int]] = {backend: [] for backend in BACKENDS}
    counts = dict.fromkeys(BACKENDS, 0)
    offsets, found = np.arange(CHUNK, dtype=np.uint32), np.empty(CHUNK, np.float32)
    for first in range(0, 1 << 32, CHUNK):
        if first % (1 << 26) == 0:
            print(f"{name}: {first / 2**32:.0%}", end="\r", file=sys.stderr, flush=True)
        patterns = offsets + np.uint32(first)
        inputs = patterns.view(np.float32)
        expected = getattr(elementary, name)(inputs).view(np.uint32)
        for backend, kernel in kernels.items():
            kernel(inputs, found)
            differing = patterns[found.view(np.uint32) != expected]
            counts[backend] += len(differing)
            wrong[backend] += differing[: SHOWN - len(wrong[backend])].tolist()
    for backend, count in counts.items():
        examples = (f"0x{pattern:08X}" for pattern in wrong[backend])
        print(f"{name} on {backend}: {count} of 2^32 differ", *examples, flush=True)
    return not any(counts.values())


def main() -> int:
    functions = ("exp", "log", "rsqrt")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=functions, help="check one function")
    only = parser.parse_args().only
    passed = [sweep(name) for name in functions if only in (None, name)]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
