"""The named pipelines."""

from dataclasses import asdict, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass, PassPipeline

from .ace.assign_registers import AceAssignRegisters
from .ace.from_mx import ConvertMXToAce
from .ace.to_det import ConvertAceToDet
from .contraction import DetChooseArithmetic, DetTileAndPack
from .convert_arith_to_det import ConvertArithToDet
from .convert_scf_to_det import ConvertScfToDet
from .det_expand_ops import DetExpandOps
from .det_fuse_loops import DetFuseLoops
from .det_resume_tasks import DetResumeTasks
from .det_simplify import DetSimplify
from .det_split_loops import DetSplitLoops
from .det_thread_loops import DetThreadLoops
from .det_vectorize_loops import DetVectorizeLoops
from .machine import Machine
from .machine_pass import MachinePass
from .mx import ConvertMXToDet


def det_passes(machine: Machine) -> tuple[ModulePass, ...]:
    return (
        ConvertMXToAce(only_profile="sde"),
        ConvertArithToDet(),
        ConvertScfToDet(),
        ConvertMXToDet(),
        ConvertAceToDet(**asdict(machine)),
        DetResumeTasks(),
        DetSimplify(),
        DetFuseLoops(),
    )


def cpu_passes(machine: Machine) -> tuple[ModulePass, ...]:
    options = asdict(machine)
    return (
        *det_passes(machine),
        DetChooseArithmetic(**options),
        DetTileAndPack(**options),
        DetSplitLoops(),
        DetVectorizeLoops(**options),
        DetExpandOps(**options),
        DetSimplify(),
        DetThreadLoops(),
    )


def ace_passes() -> tuple[ModulePass, ...]:
    """For one thread of ACE hardware: down to portable `det` and instructions on registers."""
    shared = (
        replace(each, keep_instructions=True) if isinstance(each, ConvertAceToDet) else each
        for each in cpu_passes(Machine(vector_bits=512, registers=32, fma=True))
        if not isinstance(each, ConvertMXToAce | DetThreadLoops)
    )
    return ConvertMXToAce(), *shared, AceAssignRegisters()


class LowerToDet(MachinePass):
    """Converts `arith`, `scf.for`, `mx` and `ace`, makes tasks resumable, simplifies and fuses."""

    name = "lower-to-det"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PassPipeline(det_passes(self.machine)).apply(ctx, op)


class LowerToCPU(MachinePass):
    """All that the `cpu` back end runs before it emits LLVM IR.

    After `lower-to-det`: `det-choose-arithmetic`, `det-tile-and-pack`, `det-split-loops`,
    `det-vectorize-loops`, `det-expand-ops`, `det-simplify` and `det-thread-loops`.
    """

    name = "lower-to-cpu"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PassPipeline(cpu_passes(self.machine)).apply(ctx, op)
