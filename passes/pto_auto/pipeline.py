"""`pto-auto`: from a kernel in Auto style to one in Manual style."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass, PassPipeline

from ..pto_sync import PtoCheckSync, PtoInsertSync
from .fusion import PtoFuseOps
from .memory_planning import PtoPlanMemory
from .scheduling import PtoSchedule


@dataclass(frozen=True)
class PtoAuto(ModulePass):
    """Runs `pto-fuse-ops`, `pto-plan-memory`, `pto-schedule`, `pto-insert-sync` and the check.

    The result is level-3 text for ptoas. A kernel that has flags only gets the addresses that it
    lacks, and is checked. `least` asks for the least bytes, and so leaves the scheduling out.
    """

    name = "pto-auto"

    least: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        placing = PtoPlanMemory(least=True) if self.least else PtoSchedule()
        PassPipeline((PtoFuseOps(), placing, PtoInsertSync(), PtoCheckSync())).apply(ctx, op)
