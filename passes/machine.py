"""What the passes need to know of a processor. This module does not import xDSL."""

from collections.abc import Set
from dataclasses import dataclass
from functools import cache
from importlib import import_module


@dataclass(frozen=True)
class Machine:
    """The defaults are what every 64-bit processor has."""

    vector_bits: int = 128
    """The width of a vector register: 128, 256 or 512."""
    registers: int = 16
    """How many vector registers it has, at least 8."""
    fma: bool = False
    """Whether `det.fma` is a single instruction."""
    byte_ops: bool = False
    """Whether `det.pair_dot` and `det.lookup` are single instructions."""
    half: bool = False
    """Whether it converts between f16 and f32."""
    quad_dot: str = "none"
    """The kind of `det.quad_dot` that is a single instruction: `signed`, `unsigned` or `none`.
    With either kind, `det.lookup` is one too."""


ACE_MACHINE = Machine(vector_bits=512, registers=32, fma=True)
GPU_MACHINE = Machine(fma=True, half=True)
"""One work-item."""


@cache
def host_features() -> frozenset[str]:
    """LLVM's names for the features that this processor has."""
    features: dict[str, bool] = import_module("llvmlite.binding").get_host_cpu_features()
    return frozenset(name for name, is_present in features.items() if is_present)


def machine_with(features: Set[str]) -> Machine:
    if "neon" in features:
        quad_dot = "signed" if "dotprod" in features else "none"
        return Machine(registers=32, fma=True, half=True, quad_dot=quad_dot)
    has_avx512 = {"avx512bw", "avx512vl"} <= features
    return Machine(
        vector_bits=512 if has_avx512 else 256 if "avx2" in features else 128,
        registers=32 if has_avx512 else 16,
        fma="fma" in features,
        byte_ops="ssse3" in features,
        half="f16c" in features,
        quad_dot="unsigned" if ("avx512vnni" if has_avx512 else "avxvnni") in features else "none",
    )
