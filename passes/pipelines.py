"""The named pipelines."""

from dataclasses import asdict

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass, PassPipeline

from ..dialects.walks import ops_in
from .convert_scf_to_det import ConvertScfToDet
from .det_expand_ops import DetExpandOps
from .det_fuse_loops import DetFuseLoops
from .det_simplify import DetSimplify
from .det_split_loops import DetSplitLoops
from .det_thread_loops import DetThreadLoops
from .det_vectorize_loops import DetVectorizeLoops
from .machine import ACE_MACHINE, Machine
from .machine_pass import MachinePass
from .overwriting import DetMarkOverwritten
from .universe import UNIVERSE


def _on_demand(pass_name: str, *op_prefixes: str, **options: object) -> ModulePass:
    """A pass that is imported and run only for a module with an op whose name starts so."""

    class OnDemand(ModulePass):
        name = pass_name

        def apply(self, ctx: Context, op: ModuleOp) -> None:
            if any(each.name.startswith(op_prefixes) for each in ops_in(op)):
                UNIVERSE.all_passes[pass_name]()(**options).apply(ctx, op)

    return OnDemand()


def pto_lowering(machine: Machine, blocks: int = 1, entry: str | None = None) -> ModulePass:
    options = asdict(machine)
    return _on_demand("convert-pto-to-det", "pto.", blocks=blocks, entry=entry, **options)


def det_passes(
    machine: Machine, *, for_ace: bool = False, for_gpu: bool = False
) -> tuple[ModulePass, ...]:
    """`for_ace` turns all the products that it can into ACE's instructions, and keeps those.

    `for_gpu` keeps launches and transfers.
    """
    only_profile = None if for_ace else "sde"
    offloading = () if for_gpu else ("det.launch", "det.upload", "det.download", "det.write_back")
    return (
        pto_lowering(machine),
        _on_demand("convert-mx-to-ace", "mx.matmul", "ace.matmul", only_profile=only_profile),
        _on_demand("convert-arith-to-det", "arith."),
        ConvertScfToDet(),
        _on_demand("convert-mx-to-det", "mx.", for_gpu=for_gpu),
        _on_demand("convert-ace-to-det", "ace.", keep_instructions=for_ace, **asdict(machine)),
        _on_demand("convert-trit-to-det", "trit."),
        _on_demand("det-inline-launches", *offloading),
        _on_demand("det-resume-tasks", "det.tasks"),
        DetSimplify(),
        DetFuseLoops(),
    )


def _machine_passes(machine: Machine) -> tuple[ModulePass, ...]:
    options = asdict(machine)
    return (
        _on_demand("det-choose-arithmetic", "det.contract", **options),
        _on_demand("det-tile-and-pack", "det.contract", **options),
        DetSplitLoops(),
        DetVectorizeLoops(**options),
        DetExpandOps(**options),
        DetSimplify(),
    )


def cpu_passes(machine: Machine) -> tuple[ModulePass, ...]:
    return *det_passes(machine), DetMarkOverwritten(), *_machine_passes(machine), DetThreadLoops()


def ace_passes() -> tuple[ModulePass, ...]:
    """For one thread of ACE hardware: down to portable `det` and instructions on registers."""
    assign_registers = _on_demand("ace-assign-registers", "ace.")
    return *det_passes(ACE_MACHINE, for_ace=True), *_machine_passes(ACE_MACHINE), assign_registers


class LowerToDet(MachinePass):
    """Converts `pto`, `arith`, `scf.for`, `mx`, `ace`, `trit`, launches and tasks; cleans up."""

    name = "lower-to-det"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PassPipeline(det_passes(self.machine)).apply(ctx, op)


class LowerToCPU(MachinePass):
    """All that the `cpu` back end runs before it emits LLVM IR.

    After `lower-to-det`: `det-mark-overwritten`, `det-choose-arithmetic`, `det-tile-and-pack`,
    `det-split-loops`, `det-vectorize-loops`, `det-expand-ops`, `det-simplify` and
    `det-thread-loops`.
    """

    name = "lower-to-cpu"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PassPipeline(cpu_passes(self.machine)).apply(ctx, op)
