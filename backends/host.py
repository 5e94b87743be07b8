"""The processors that the `cpu` back ends compile for. This module does not import xDSL."""

from dataclasses import dataclass
from functools import cache

from ..dialects.diagnostics import Fault
from ..passes.machine import Machine, host_features, machine_with
from .llvm.untyped import binding

_BASELINE_CPUS = {"x86_64": "x86-64", "aarch64": "generic", "arm64": "generic"}


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: tuple[str, ...]
    """LLVM's names for what it has beyond the architecture's baseline."""
    tuning: str
    """The processor whose timings guide scheduling. It adds no instruction."""

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def machine(self) -> Machine:
        return machine_with(set(self.features))


AARCH64_LINUX = Target("aarch64-unknown-linux-gnu", "generic", ("neon",), "generic")


@cache
def portable_target() -> Target:
    """The host's architecture with none of its optional features."""
    triple: str = binding.get_process_triple()
    cpu = _BASELINE_CPUS.get(triple.split("-")[0])
    if cpu is None or "windows" in triple:
        raise Fault("unavailable", f"expected a POSIX system on x86-64 or AArch64, found {triple}")
    return Target(triple, cpu, (), "generic")


@cache
def host_target() -> Target:
    baseline, features = portable_target(), tuple(sorted(host_features()))
    return Target(baseline.triple, baseline.cpu, features, binding.get_host_cpu_name())
