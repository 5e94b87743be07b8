"""From a file of `toy` to a function that takes and gives NumPy arrays."""

from pathlib import Path

from xdsl.context import Context

from t81.dialects.source.parser import parse_module
from t81.runtime import Kernel, compile

from .lowering import LowerToy


def compile_toy(path: Path, backend: str = "cpu") -> Kernel:
    module = parse_module(path.read_text(encoding="utf-8-sig"), str(path))
    LowerToy().apply(Context(), module)
    return compile(module, backend)
