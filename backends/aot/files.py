"""The two files. The header depends on the function's signature alone, and so on no processor."""

from xdsl.dialects.builtin import ModuleOp

from ...passes.machine import Machine
from ..c.prelude import STATUS
from ..c.signature import Signature
from ..c.text import Lines, Names, comment
from ..cpu import object_code
from ..host import Target
from ..lowering import lower_for_export
from .entry import ObjectEmitter

_TYPE_NAMES = ("t81_site", "t81_kept", "t81_status")


def _lower(module: ModuleOp, machine: Machine, entry: str | None, alias: str | None) -> Signature:
    function, names = lower_for_export(module, machine, entry), Names(_TYPE_NAMES)
    return Signature(names, function, names.prefixed("t81_", alias or function.sym_name.data))


def emit_object(
    module: ModuleOp, target: Target, entry: str | None = None, alias: str | None = None
) -> bytes:
    """Its one symbol is `t81_` and then `alias`, or else the function's name."""
    signature = _lower(module := module.clone(), target.machine, entry, alias)
    emitter = ObjectEmitter(module, target, signature)
    emitter.emit(signature.function)
    return object_code(emitter.module, target)


def emit_header(module: ModuleOp, entry: str | None = None, alias: str | None = None) -> str:
    signature, lines = _lower(module.clone(), Machine(), entry, alias), Lines()
    name = signature.function.sym_name.data
    lines.add(comment(f"@{name}, written by t81-opt. Link its object file with -lm -pthread."), "")
    lines.add("#pragma once", "", STATUS)
    signature.add_usage(lines)
    lines.add("#ifdef __cplusplus", 'extern "C"', "#endif")
    signature.add_to(lines, ";")
    return "\n".join([*lines, ""])
