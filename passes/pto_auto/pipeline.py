"""`pto-auto`: from a kernel in Auto style to one in Manual style."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass, PassPipeline

from ..pto_sync import PtoCheckSync, PtoInsertSync
from .from_mx import ConvertMXToPTO
from .fusion import PtoFuseOps
from .memory_planning import PtoPlanMemory
from .scheduling import PtoSchedule


@dataclass(frozen=True)
class PtoAuto(ModulePass):
    """Makes level-3 text for ptoas from kernels in Auto style, and from functions of `mx` ops.

    It runs `convert-mx-to-pto`, `pto-fuse-ops`, `pto-plan-memory`, `pto-schedule`,
    `pto-insert-sync` and `pto-check-sync`. A kernel that has flags only gets the addresses that it
    lacks, and is checked. `least` asks for the least bytes, and so leaves the scheduling out.
    `trust_arguments` goes to `pto-insert-sync`.
    """

    name = "pto-auto"

    least: bool = False
    trust_arguments: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        placing = PtoPlanMemory(least=True) if self.least else PtoSchedule()
        syncing = PtoInsertSync(self.trust_arguments)
        passes = ConvertMXToPTO(), PtoFuseOps(), placing, syncing, PtoCheckSync()
        PassPipeline(passes).apply(ctx, op)
