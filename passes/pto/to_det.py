"""The pass that replaces a PTO kernel with its lowering."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from ...dialects.pto.program import prepare
from ..machine_pass import MachinePass
from .kernel import KernelLowering


@dataclass(frozen=True)
class ConvertPTOToDet(MachinePass):
    """Replaces the module's kernel by `det` functions that run `blocks` blocks of it, in order.

    Pointers become 1-D memrefs, on-chip memories become bytes, and equal tile ops share a function.
    Cores that wait for each other become tasks. Each core runs in program order and ignores its
    flags, so the output reports no race: `pto-check-sync` and the launcher do that.
    """

    name = "convert-pto-to-det"

    blocks: int = 1
    entry: str | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.blocks < 1:
            raise ValueError(f"expected at least 1 block, found {self.blocks}")
        functions = KernelLowering(prepare(op, self.entry), self.machine, self.blocks).functions
        for old in list(op.ops):
            old.detach()
            old.erase(safe_erase=False)
        op.body.block.add_ops(functions)
        op.set_attributes({key: each for key, each in op.attributes.items() if "pto." not in key})
