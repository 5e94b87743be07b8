"""torchao's MX tensors, on one thread. PyTorch is imported only for a row that needs it."""

import os
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from table import Unavailable
from timing import Contender
from workloads import Floats

_BLOCK_SIZE = 32


@cache
def _modules() -> tuple[Any, Any]:
    # NumPy's large arrays and ours get huge pages. PyTorch's do only with this.
    os.environ["THP_MEM_ALLOC_ENABLE"] = "1"
    try:
        torch = import_module("torch")
        mx_tensor = import_module("torchao.prototype.mx_formats.mx_tensor")
    except ImportError:
        raise Unavailable("needs torch and torchao") from None
    torch.set_num_threads(1)
    return torch, mx_tensor


def _arguments(x: Floats, format: str) -> tuple[Any, Any, int]:
    torch, _ = _modules()
    elements = {
        "mxfp4": torch.float4_e2m1fn_x2,
        "mxfp6_e2m3": "fp6_e2m3",
        "mxfp8_e4m3": torch.float8_e4m3fn,
    }
    return torch.from_numpy(np.ascontiguousarray(x)), elements[format], _BLOCK_SIZE


def _quantized(x: Floats, format: str) -> Any:
    return _modules()[1].MXTensor.to_mx(*_arguments(x, format))


def quantizing(x: Floats, format: str) -> Contender:
    return Contender("torchao", _modules()[1].to_mx, lambda: _arguments(x, format))


def quantizing_compiled(x: Floats, format: str) -> Contender:
    torch, mx_tensor = _modules()
    # Inductor has no C++ type for the scales. They are only ever moved, so bytes will do.
    cpp_types = import_module("torch._inductor.codegen.cpp_utils").DTYPE_TO_CPP
    cpp_types.setdefault(torch.float8_e8m0fnu, "uint8_t")
    compiled, arguments = torch.compile(mx_tensor.to_mx, dynamic=False), _arguments(x, format)
    try:
        compiled(*arguments)
    except RuntimeError as error:
        raise Unavailable(f"torch.compile raised {type(error).__name__}") from None
    return Contender("compiled torchao", compiled, lambda: arguments)


def dequantizing(x: Floats, format: str) -> Contender:
    quantized, (torch, _) = _quantized(x, format), _modules()
    return Contender("torchao", lambda: quantized.dequantize(torch.float32))


def multiplying(x: Floats, w: Floats, format: str) -> Contender:
    a, b, (torch, _) = _quantized(x, format), _quantized(w.T, format).t(), _modules()
    return Contender("torchao", lambda: torch.mm(a, b))
