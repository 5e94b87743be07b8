"""MX as one would write it in NumPy: casts by ml_dtypes, decoding by table, and sgemm."""

import ml_dtypes
import numpy as np

from t81.dialects.formats import BLOCK_FORMATS
from timing import Contender
from workloads import Floats


def _quantize(x: Floats, format: str) -> tuple[Floats, Floats]:
    block, element = BLOCK_FORMATS[format], BLOCK_FORMATS[format].element
    blocks = x.reshape(len(x), -1, block.block_size)
    _, exponents = np.frexp(np.abs(blocks).max(-1, keepdims=True))
    scales = np.ldexp(np.float32(1), exponents - 1 - element.emax)
    scaled = np.clip(blocks / scales, -element.max_value, element.max_value)
    return scaled.astype(getattr(ml_dtypes, element.dtype)), scales


def _dequantize(elements: Floats, scales: Floats) -> Floats:
    table = np.arange(256, dtype=np.uint8).view(elements.dtype).astype(np.float32)
    values = table[elements.view(np.uint8)]
    values *= scales
    return values.reshape(len(values), -1)


def quantizing(x: Floats, format: str) -> Contender:
    return Contender("NumPy", lambda: _quantize(x, format))


def dequantizing(x: Floats, format: str) -> Contender:
    quantized = _quantize(x, format)
    return Contender("NumPy", lambda: _dequantize(*quantized))


def multiplying(x: Floats, w: Floats, format: str) -> Contender:
    a, b = _quantize(x, format), _quantize(np.ascontiguousarray(w.T), format)
    return Contender("NumPy", lambda: _dequantize(*a) @ _dequantize(*b).T)
