"""The options of the passes that depend on the processor."""

from dataclasses import dataclass, fields, replace

from xdsl.passes import ModulePass

from .machine import Machine, host_features, machine_with


@dataclass(frozen=True)
class MachinePass(ModulePass):
    """Each option overrides the field of that name in the host's `Machine`."""

    vector_bits: int | None = None
    registers: int | None = None
    fma: bool | None = None
    byte_ops: bool | None = None
    half: bool | None = None
    quad_dot: str | None = None

    def __post_init__(self) -> None:
        if self.vector_bits not in (None, 128, 256, 512):
            raise ValueError(f"expected vector_bits of 128, 256 or 512, found {self.vector_bits}")
        if self.registers is not None and self.registers < 8:
            raise ValueError(f"expected at least 8 registers, found {self.registers}")
        if self.quad_dot not in (None, "signed", "unsigned", "none"):
            raise ValueError(f"expected signed, unsigned or none, found quad_dot={self.quad_dot}")

    @property
    def machine(self) -> Machine:
        options = {field.name: getattr(self, field.name) for field in fields(Machine)}
        given = {name: value for name, value in options.items() if value is not None}
        return replace(machine_with(host_features()), **given)
