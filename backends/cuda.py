"""The `cuda` back end: passes that map to work-groups, and the LLVM emitter for host and device."""

import pickle

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import PassPipeline

from ..dialects.entry import find_entry, keep_only_reachable
from ..passes.gpu.pipeline import gpu_passes
from .cpu import assembly, object_code
from .frame import Image
from .host import portable_target
from .offload import OffloadCode
from .ptx.host import HostEmitter
from .ptx.kernel import HOPPER


def _emit(module: ModuleOp, entry: str | None) -> HostEmitter:
    keep_only_reachable(module, function := find_entry(module, entry))
    PassPipeline(gpu_passes(function.sym_name.data)).apply(Context(), module)
    emitter = HostEmitter(module, portable_target())
    emitter.emit(function)
    return emitter


def emit_ptx(module: ModuleOp, entry: str | None = None) -> str:
    return assembly(_emit(module.clone(), entry).device.module, HOPPER)


def build_image(module: ModuleOp, entry: str | None = None) -> Image:
    """Lowers the module in place. The image's code is a pickled `OffloadCode`."""
    emitter = _emit(module, entry)
    host, ptx = object_code(emitter.module, emitter.target), assembly(emitter.device.module, HOPPER)
    return Image(
        pickle.dumps(OffloadCode(host, ptx, emitter.device.kernels)), list(emitter.sites), []
    )
