"""The passes of the `cuda` back end, in order."""

from dataclasses import asdict, dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass, PassPipeline

from ..det_expand_ops import DetExpandOps
from ..det_simplify import DetSimplify
from ..groups.copies import DetGroupCopies
from ..machine import GPU_MACHINE
from ..overwriting import DetMarkOverwritten
from ..pipelines import det_passes
from .contraction import DetContractInGroups
from .inlining import DetInlineCalls
from .mapping import DetMapToGroups
from .placement import DetPlaceBuffers


def gpu_passes(entry: str | None = None) -> tuple[ModulePass, ...]:
    return (
        *det_passes(GPU_MACHINE, for_gpu=True),
        DetInlineCalls(entry),
        DetGroupCopies(),
        DetSimplify(),
        DetMarkOverwritten(),
        DetContractInGroups(),
        DetExpandOps(**asdict(GPU_MACHINE), keep_lookups=True),
        DetSimplify(),
        DetMapToGroups(),
        DetPlaceBuffers(),
        DetSimplify(),
    )


@dataclass(frozen=True)
class LowerToGPU(ModulePass):
    """All that the `cuda` back end runs before it emits LLVM IR. The result names no vendor.

    After the conversions: `det-inline-calls`, `det-group-copies`, `det-mark-overwritten`,
    `det-contract-in-groups`, `det-expand-ops`, `det-map-to-groups` and `det-place-buffers`.
    """

    name = "lower-to-gpu"

    entry: str | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PassPipeline(gpu_passes(self.entry)).apply(ctx, op)
