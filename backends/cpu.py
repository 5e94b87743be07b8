"""The `cpu` back end: passes, the LLVM emitter, and LLVM's code generator."""

import pickle
from functools import cache
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from .frame import Image
from .host import Target
from .llvm.linked import LinkedSupport
from .llvm.module import ModuleEmitter
from .llvm.untyped import IRValue, binding
from .lowering import lower_for_cpu

_CLEAN_UP = (
    "sroa",
    "simplify_cfg",
    "loop_unroll",
    # On some unused cycles of phis the next pass never settles, and LLVM ends the process.
    "aggressive_dce",
    "new_gvn",
    "instruction_combine",
    "simplify_cfg",
)


def _emit(module: ModuleOp, target: Target, entry: str | None) -> ModuleEmitter:
    function = lower_for_cpu(module, target.machine, entry)
    emitter = ModuleEmitter(module, target)
    emitter.emit(function)
    return emitter


@cache
def _target_machine(target: Target) -> Any:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    binding.initialize_native_asmparser()
    # Tuned for Intel, LLVM splits vpdpwssd to shorten a chain, but a register tile has many chains.
    features = (*target.features, *["fast-dpwssd"] * target.is_x86)
    return binding.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu,
        features=",".join(f"+{feature}" for feature in features),
        opt=2,
        reloc="pic",
        codemodel="small",
    )


def _optimize(emitted: IRValue, target: Target) -> tuple[Any, Any]:
    """LLVM's target machine, and the module ready for it.

    The loops are already as they should be, so a few clean-up passes do the work of a whole
    optimization level in a fraction of its time.
    """
    machine = _target_machine(target)
    parsed = binding.parse_assembly(str(emitted), binding.create_context())
    parsed.data_layout = str(machine.target_data)
    parsed.verify()
    passes = binding.create_new_module_pass_manager()
    for name in _CLEAN_UP:
        getattr(passes, f"add_{name}_pass")()
    passes.run(
        parsed, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options())
    )
    return machine, parsed


def emit_llvm(module: ModuleOp, target: Target, entry: str | None = None) -> str:
    """LLVM IR as the emitter writes it."""
    return str(_emit(module.clone(), target, entry).module)


def emit_assembly(module: ModuleOp, target: Target, entry: str | None = None) -> str:
    return assembly(_emit(module.clone(), target, entry).module, target)


def assembly(emitted: IRValue, target: Target) -> str:
    machine, parsed = _optimize(emitted, target)
    return machine.emit_assembly(parsed)


def object_code(emitted: IRValue, target: Target) -> bytes:
    machine, parsed = _optimize(emitted, target)
    return machine.emit_object(parsed)


def build_image(module: ModuleOp, target: Target, entry: str | None = None) -> Image:
    """Lowers the module in place."""
    emitter = _emit(module, target, entry)
    return Image(object_code(emitter.module, target), list(emitter.sites), emitter.keeps)


def linkable_image(lowered: ModuleOp, target: Target, entry: str) -> Image:
    """Its code is a pickled list of object files: the program's, and then its support's."""
    emitter = ModuleEmitter(lowered, target)
    emitter.support = support = LinkedSupport(emitter.module, target, object_code)
    emitter.emit(emitter.functions[entry])
    objects = [object_code(emitter.module, target), *support.objects.values()]
    return Image(pickle.dumps(objects), list(emitter.sites), emitter.keeps)
