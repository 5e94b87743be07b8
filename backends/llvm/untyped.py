"""llvmlite, which ships no types."""

from importlib import import_module
from typing import Any

binding: Any = import_module("llvmlite.binding")
ir: Any = import_module("llvmlite.ir")

IRValue = Any
IRType = Any
IRBuilder = Any
