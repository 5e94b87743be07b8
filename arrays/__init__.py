"""MX arithmetic on NumPy arrays. Each function builds a program of `mx` ops and runs it.

All take `backend`, such as `cpu`, `cuda` or `oracle`, and `threads`, the most to use.
Neither changes a bit of any result. `t81.arrays.ace` does the same for ACE's instructions.
"""

from ..runtime import Fault, MXArray
from .blocks import dequantize, quantize
from .devices import to_device, to_host
from .elements import decode, encode
from .products import linear, matmul

__all__ = [
    "Fault",
    "MXArray",
    "decode",
    "dequantize",
    "encode",
    "linear",
    "matmul",
    "quantize",
    "to_device",
    "to_host",
]
