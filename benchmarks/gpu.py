"""Holds the `cuda` back end to its targets, beside PyTorch and Triton.

    python benchmarks/gpu.py [-k TEXT]

Operands lie on the device. Each call, a peer's too, is timed until the device has finished.
"""

import argparse
import re
import runpy
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from t81 import arrays as mx
from t81.arrays import ace, trit
from t81.dialects.formats import BLOCK_FORMATS
from t81.runtime import compile
from t81.runtime.source import Source
from table import Case, Measurement, duration, print_table
from timing import Contender, best_times

SIZE = 4096
LARGE = 16384, 32768
_RATES = {"mxfp4": 490, "mxint8": 350, "mxfp6_e2m3": 350}


def normal(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=dtype)


def quantized(format: str, *shape: int) -> mx.MXArray:
    return mx.quantize(normal(*shape), format, backend="cuda")


def finished(call: Callable[[], Any]) -> Contender:
    return Contender("a peer", lambda: (call(), torch.cuda.synchronize()))


def ours(call: Callable[..., Any], *operands: Any) -> Contender:
    """Its bits are held against those of `cpu`."""

    def is_right(result: Any) -> bool:
        found, expected = mx.to_host(result), call(*map(mx.to_host, operands), backend="cpu")
        pairs = zip(*map(_parts, (found, expected)), strict=True)
        return all(first.tobytes() == second.tobytes() for first, second in pairs)

    resident = map(mx.to_device, operands)
    return Contender("ours", partial(call, *resident, backend="cuda"), is_right=is_right)


def _parts(array: Any) -> tuple[np.ndarray, ...]:
    return array.stored.parts if isinstance(array, mx.MXArray) else (array,)


def rate(contender: Contender, sizes: tuple[int, ...] = (SIZE,) * 3) -> Measurement:
    (seconds,) = best_times(contender)
    teraflops = 2e-12 * float(np.prod(sizes)) / seconds
    return Measurement(teraflops, " TFLOP/s", duration(seconds), contender.has_wrong_bits())


def share_of_copy(contender: Contender, moved_bytes: int) -> Measurement:
    """Bytes read and written count alike, for the copy too."""
    source = torch.empty(moved_bytes // 2, device="cuda", dtype=torch.uint8)
    target = torch.empty_like(source)
    own, copy = best_times(contender, finished(lambda: target.copy_(source)))
    detail = f"{duration(own)}; the copy moves {moved_bytes / copy * 1e-12:.2f} TB/s"
    return Measurement(100 * copy / own, "% of a copy's rate", detail, contender.has_wrong_bits())


def mx_product(format: str, accumulate: str = "block", sizes=(SIZE,) * 3) -> Measurement:
    a, b = quantized(format, *sizes[:2]), quantized(format, sizes[2], sizes[1]).T
    return rate(ours(partial(mx.matmul, accumulate=accumulate), a, b), sizes)


def ace_product(dtype: torch.dtype) -> Measurement:
    return rate(ours(ace.matmul, *((normal(SIZE, SIZE) * 30).to(dtype) for _ in range(2))))


def ternary_product() -> Measurement:
    weights = np.random.default_rng(0).integers(-1, 2, (SIZE, SIZE), np.int8)
    x = (normal(SIZE, SIZE) * 30).to(torch.int8)
    return rate(ours(trit.matmul, x, mx.to_device(trit.pack(weights, axis=0))))


def library_product(dtype: torch.dtype) -> Measurement:
    a, b = normal(SIZE, SIZE, dtype=dtype), normal(SIZE, SIZE, dtype=dtype)
    return rate(finished(lambda: a @ b))


def triton_product() -> Measurement:
    from triton_peer import mxfp4_products

    sides = (quantized("mxfp4", SIZE, SIZE).stored.parts for _ in range(2))
    tensors = [torch.from_dlpack(part).view(torch.uint8) for parts in sides for part in parts]
    return max((rate(finished(each)) for each in mxfp4_products(*tensors)), key=lambda m: m.figure)


def conversion(format: str, *, back: bool) -> Measurement:
    x = normal(LARGE[0], LARGE[0])
    q = mx.quantize(x, format, backend="cuda")
    contender = ours(mx.dequantize, q) if back else ours(partial(mx.quantize, format=format), x)
    return share_of_copy(contender, x.nbytes + q.nbytes)


def one_row(format: str) -> Measurement:
    x, w = quantized(format, 1, LARGE[0]), quantized(format, *LARGE[::-1]).T
    return share_of_copy(ours(mx.matmul, x, w), w.nbytes)


@cache
def _wavelet(height: int, backend: str) -> Any:
    text = runpy.run_path(str(Path(__file__).parents[1] / "examples/wavelet.py"))["program"]()
    return compile(Source(text, "wavelet.mlir", f"wavelet_{height}"), backend)


def wavelet(height: int) -> Measurement:
    picture = torch.randint(-128, 128, (2160, 3840), device="cuda", dtype=torch.int8)
    contender = ours(lambda picture, backend: _wavelet(height, backend)(picture), picture)
    (seconds,) = best_times(contender)
    with torch.profiler.profile() as profile:
        for _ in range(100):
            contender.call()
    kernel = next(each for each in profile.key_averages() if each.key.startswith("kernel"))
    detail = f"{kernel.device_time:.1f} µs in the kernel"
    return Measurement(seconds * 1e6, " µs", detail, contender.has_wrong_bits())


def cases() -> Iterator[Case]:
    yield Case("Triton's `dot_scaled`, MXFP4", triton_product)
    for dtype in (torch.bfloat16, torch.float64):
        yield Case(f"cuBLAS, {str(dtype).removeprefix('torch.')}", partial(library_product, dtype))
    for format in BLOCK_FORMATS:
        case = Case(f"matmul, {format}", partial(mx_product, format))
        yield case.aiming(at_least=_RATES.get(format, 60))
    for sizes in ((1024,) * 3, (64, SIZE, SIZE), (3001, 5003, 7001), (8192,) * 3):
        name = f"matmul, mxfp4, {'×'.join(map(str, sizes))}"
        yield Case(name, partial(mx_product, "mxfp4", sizes=sizes))
    yield Case("ACE int8", partial(ace_product, torch.int8)).aiming(at_least=500)
    yield Case("ACE bf16", partial(ace_product, torch.bfloat16)).aiming(at_least=15)
    for format in ("mxfp8_e4m3", "mxfp8_e5m2", "mxint8"):
        yield Case(f"ACE {format}", partial(mx_product, format, "ace")).aiming(at_least=15)
    yield Case("ternary matmul", ternary_product)
    for format in ("mxfp4", "mxfp6_e2m3", "mxfp8_e4m3", "mxint8"):
        for name, measure in (
            ("quantize", partial(conversion, format, back=False)),
            ("dequantize", partial(conversion, format, back=True)),
            ("one row", partial(one_row, format)),
        ):
            yield Case(f"{name}, {format}", measure).aiming(at_least=70)
    for height in (8, 2):
        yield Case(f"wavelet at 4K, groups of height {height}", partial(wavelet, height))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", help="only the rows that match this pattern")
    pattern = parser.parse_args().k
    print(torch.cuda.get_device_name(), end="\n\n")
    return not print_table([case for case in cases() if re.search(pattern, case.name)])


if __name__ == "__main__":
    sys.exit(main())
