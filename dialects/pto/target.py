"""Which chip a module is written for."""

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation

from ..diagnostics import ProgramError
from ..locations import position_of
from ..pto_machine.targets import TARGETS, Target

_KEY = "pto.target_arch"


def target_of(op: Operation) -> Target:
    """The target that the nearest enclosing module names, or a2a3."""
    inner: Operation | None = op
    while inner is not None:
        if (name := inner.attributes.get(_KEY)) is not None:
            return _named(name.data if isinstance(name, StringAttr) else str(name), inner)
        inner = inner.parent_op()
    return TARGETS["a2a3"]


def set_target(module: ModuleOp, name: str) -> None:
    """Overrides whatever the file says, as ptoas's `--pto-arch` does."""
    _named(name, None)
    for op in module.walk():
        if op is module or _KEY in op.attributes:
            op.attributes[_KEY] = StringAttr(name)


def _named(name: str, holder: Operation | None) -> Target:
    if name not in TARGETS:
        message = f"expected a target among {', '.join(TARGETS)}, found '{name}'"
        raise ProgramError(message, position_of(holder))
    return TARGETS[name]
