"""The same work in torchao, and in NumPy with ml_dtypes. Only our bits are checked."""

from collections.abc import Callable

import numpy_peer
import torchao_peer
from table import Case, Measurement
from timing import Contender, rate_against
from workloads import Floats, Product, dequantizing, normal, quantizing

_Workload = Callable[[Floats, str], Contender]

_FORMATS = ("mxfp4", "mxfp6_e2m3", "mxfp8_e4m3")
_PEERS = {"NumPy": numpy_peer, "torchao": torchao_peer}


def _matmul(peer: str, format: str, shape: tuple[int, int, int]) -> Case:
    product, reused = Product(format, format, shape), shape[0] == 1

    def measure() -> Measurement:
        x, w = product.floats()
        theirs = _PEERS[peer].multiplying(x, w, format)
        return rate_against(product.ours(x, w, reused=reused), theirs)

    return Case(f"matmul {product}{', weight reused' * reused}, {peer}", measure)


def _conversion(name: str, ours: _Workload, theirs: _Workload, format: str) -> Case:
    def measure() -> Measurement:
        x = normal(4096, 4096)
        return rate_against(ours(x, format), theirs(x, format))

    return Case(name.format(f"{format} 4096x4096"), measure)


CASES = [
    *(_matmul(peer, format, (1024, 1024, 1024)) for format in _FORMATS for peer in _PEERS),
    *(_matmul(peer, "mxfp4", (1, 4096, 4096)) for peer in _PEERS),
    *(
        _conversion(name, ours, theirs, format)
        for format in ("mxfp4", "mxfp8_e4m3")
        for name, ours, theirs in (
            ("quantize {}, NumPy", quantizing, numpy_peer.quantizing),
            ("quantize {}, torchao", quantizing, torchao_peer.quantizing),
            ("quantize {}, torchao compiled", quantizing, torchao_peer.quantizing_compiled),
            ("dequantize {}, NumPy", dequantizing, numpy_peer.dequantizing),
            ("dequantize {}, torchao", dequantizing, torchao_peer.dequantizing),
        )
    ),
]
