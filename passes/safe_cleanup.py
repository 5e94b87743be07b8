"""xDSL's clean-up passes, made to keep every bit and every fault.

To xDSL a division by zero or a load out of bounds is undefined, so it may drop or move one, and
fast-math flags license rewrites. While such a pass runs, each op that it could mistreat is
replaced by one that it knows nothing about.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import AnyFloat, FloatAttr, IntegerAttr, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    var_operand_def,
    var_region_def,
    var_result_def,
)
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.utils.hints import isa

CLEANUP_PASSES = (
    "canonicalize",
    "cse",
    "dce",
    "constant-fold-interp",
    "licm",
    "control-flow-hoist",
)

_DIVISIONS = (
    *(arith.DivSIOp, arith.DivUIOp, arith.RemSIOp, arith.RemUIOp),
    *(arith.FloorDivSIOp, arith.CeilDivSIOp, arith.CeilDivUIOp),
)
_SHIFTS = (arith.ShLIOp, arith.ShRSIOp, arith.ShRUIOp)


@irdl_op_definition
class _OpaqueOp(IRDLOperation):
    name = "t81.opaque"
    inputs = var_operand_def()
    outputs = var_result_def()
    bodies = var_region_def()


def keeping_bits_and_faults(load_stock: Callable[[], type[ModulePass]]) -> type[ModulePass]:
    stock = load_stock()

    @dataclass(frozen=True)
    class SafeCleanup(ModulePass):
        name = stock.name

        def apply(self, ctx: Context, op: ModuleOp) -> None:
            delicate = [inner for inner in op.walk() if _is_delicate(inner)]
            hidden = {_recast(inner, _OpaqueOp): type(inner) for inner in delicate}
            stock().apply(ctx, op)
            for inner in list(op.walk()):
                if inner in hidden:
                    _recast(inner, hidden[inner])
                elif isinstance(inner, arith.ConstantOp) and _is_nan(inner):
                    # Written NaNs were hidden, so this is a folded one, with the host's sign.
                    inner.properties["value"] = FloatAttr(
                        math.nan, cast(AnyFloat, inner.result.type)
                    )

    return SafeCleanup


def _is_delicate(op: Operation) -> bool:
    if isinstance(op, _DIVISIONS):
        return _constant(op.rhs) in (None, 0, -1)
    if isinstance(op, _SHIFTS):
        return _constant(op.rhs) not in range(getattr(op.result.type, "bitwidth", 64))
    if isinstance(op, scf.ForOp):
        return (_constant(op.step) or 0) <= 0
    if isinstance(op, arith.ConstantOp):
        return _is_nan(op)
    flags = op.properties.get("fastmath")
    has_flags = isinstance(flags, arith.FastMathFlagsAttr) and bool(flags.data)
    return has_flags or op.dialect_name() in ("memref", "tensor")


def _constant(value: SSAValue) -> int | None:
    if isinstance(op := value.owner, arith.ConstantOp) and isa(op.value, IntegerAttr):
        return op.value.value.data
    return None


def _is_nan(constant: arith.ConstantOp) -> bool:
    return isa(constant.value, FloatAttr) and math.isnan(constant.value.value.data)


def _recast(op: Operation, op_type: type[Operation]) -> Operation:
    recast = op_type.create(
        operands=op.operands,
        result_types=op.result_types,
        properties=op.properties,
        attributes=op.attributes,
        regions=[op.detach_region(region) for region in op.regions],
        location=op.location,
    )
    Rewriter.replace_op(op, recast)
    return recast
