"""Integers that are known without running anything."""

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation, SSAValue


def constant_of(value: SSAValue) -> int | None:
    op = value.owner
    if not isinstance(op, Operation) or op.name not in ("arith.constant", "pto.constant"):
        return None
    number = op.get_attr_or_prop("value")
    return number.value.data if isinstance(number, IntegerAttr) else None
