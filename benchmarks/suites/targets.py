"""The work that has a target."""

import numpy as np

from cases import conversion, matmul, small_call, two_threads
from memory import scratch_memory
from startup import EXAMPLE, first_result, script_for, tool
from workloads import OCP_FORMATS, Product, dequantizing, normal, quantizing

_MATMUL_RATES = (
    ("mxfp4", "mxfp4", np.float32, 2.25),
    ("mxint8", "mxfp4", np.float32, 1.8),
    ("mxint8", "mxint8", np.float32, 1.35),
    ("mxfp6_e2m3", "mxfp6_e2m3", np.float32, 1.35),
    ("mxfp6_e3m2", "mxfp6_e3m2", np.float32, 1.35),
    ("mxfp8_e4m3", "mxfp8_e4m3", np.float32, 1),
    ("mxfp8_e5m2", "mxfp8_e5m2", np.float64, 0.9),
)
_ONE_ROW = Product("mxint8", "mxfp4", (1, 4096, 4096))
_SMALL = Product("mxint8", "mxfp4", (4, 64, 4))
_FIRST_RESULTS = {
    "arrays mxfp4": script_for(Product("mxfp4", "mxfp4", (64, 256, 64))),
    "arrays mxfp8_e5m2": script_for(Product("mxfp8_e5m2", "mxfp8_e5m2", (64, 256, 64))),
    f"t81-run {EXAMPLE.name}": tool("t81-run", EXAMPLE),
}
_SMALL_CALLS = {
    f"matmul {_SMALL}": lambda: _SMALL.ours(*_SMALL.floats()),
    f"matmul {_SMALL}, weight reused": lambda: _SMALL.ours(*_SMALL.floats(), reused=True),
    "quantize mxfp4 4x64": lambda: quantizing(normal(4, 64), "mxfp4"),
    "dequantize mxfp4 4x64": lambda: dequantizing(normal(4, 64), "mxfp4"),
}
_MEMORY_SHAPES = (
    ("mxfp4", (8192, 8192, 8192)),
    ("mxfp4", (1, 262144, 512)),
    ("mxfp4", (262144, 256, 32)),
    ("mxfp4", (32, 256, 262144)),
    ("mxint8", (256, 262144, 256)),
    ("mxfp6_e3m2", (2048, 16384, 2048)),
    ("mxfp8_e4m3", (4096, 4096, 4096)),
    ("mxfp8_e5m2", (256, 262144, 256)),
)

CASES = [
    *(
        matmul(Product(lhs, rhs, (size,) * 3), yardstick=dtype).aiming(at_least=rate)
        for lhs, rhs, dtype, rate in _MATMUL_RATES
        for size in (1024, 4096)
    ),
    # Each sgemv in between reads 64 MiB, which pushes the weight out of the caches.
    matmul(_ONE_ROW, "from memory", reused=True).aiming(at_least=7),
    matmul(_ONE_ROW, "back to back", reused=True, burst=50).aiming(at_least=7),
    *(conversion("quantize", quantizing, each).aiming(at_most=1) for each in OCP_FORMATS),
    *(conversion("dequantize", dequantizing, each).aiming(at_most=1.25) for each in OCP_FORMATS),
    two_threads(Product("mxfp4", "mxfp4", (4096, 4096, 4096))).aiming(at_least=1.8),
    two_threads(Product("mxfp8_e4m3", "mxfp8_e4m3", (2048, 2048, 2048))).aiming(at_least=1.8),
    *(
        first_result(name, command, cached=cached).aiming(at_most=0.6 if cached else 1.5)
        for name, command in _FIRST_RESULTS.items()
        for cached in (False, True)
    ),
    *(small_call(name, ours).aiming(at_most=30) for name, ours in _SMALL_CALLS.items()),
    *(
        scratch_memory(Product(format, format, shape)).aiming(at_most=64)
        for format, shape in _MEMORY_SHAPES
    ),
]
