"""Which programs an accelerator may be given."""

from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp
from xdsl.dialects.utils import FastMathAttrBase
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ...dialects import det
from ...dialects.diagnostics import ProgramError
from ...dialects.locations import position_of
from ...dialects.registry import DIALECTS
from ...dialects.walks import ops_in
from .reach import Reach

_ALLOWED_DIALECTS = (*DIALECTS, "arith", "func")
_ALLOWED_OPS = (
    *("scf.for", "scf.if", "scf.while", "scf.condition", "scf.yield", "scf.execute_region"),
    "builtin.unrealized_conversion_cast",
)
_CLASSES_BY_NAME = {
    "atomic": "an unordered atomic",
    "cmpxchg": "an unordered atomic",
    "reduc": "a reduction with no stated order",
    "scf.parallel": "a loop with no stated order",
    "rand": "randomness without a seed",
}
"""They only word the refusal of an op that is not allowed anyway."""


@dataclass(frozen=True)
class DetCheckEligibility(ModulePass):
    """Refuses a program that an accelerator may not run, at the first op that is the cause.

    Allowed are the ops of our dialects, `arith`, calls, and `scf`'s ordered loops and branches,
    in `entry` and all that it reaches. Of those it refuses fast-math flags, PTO's atomic stores,
    and a `det.parallel` whose iterations update one element. It changes nothing.
    """

    name = "det-check-eligibility"

    entry: str | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        check_eligibility(Reach(op, self.entry))


def check_eligibility(reach: Reach) -> None:
    for op in reach.ops:
        if found := _excluded_class(op, reach):
            message = f"expected an op that is eligible for an accelerator, found {found}"
            raise ProgramError(f"{message} in {op.name}", position_of(op))


def _excluded_class(op: Operation, reach: Reach) -> str | None:
    for attribute in (op.attributes | op.properties).values():
        if isinstance(attribute, FastMathAttrBase) and attribute.data:
            return "fast-math flags"
    if isinstance(op, CallOp) and reach.callee(op) is None:
        return _class_by_name(op.callee.string_value(), "a function that has no body")
    if op.dialect_name() not in _ALLOWED_DIALECTS and op.name not in _ALLOWED_OPS:
        return _class_by_name(op.name, "no allowed class")
    if op.dialect_name() == "pto":
        from ...dialects.pto import PTOOp
        from ...dialects.pto.effects import is_atomic

        if isinstance(op, PTOOp) and is_atomic(op):
            return _CLASSES_BY_NAME["atomic"]
    if isinstance(op, det.StoreOp) and _accumulates_in_parallel(op):
        return _CLASSES_BY_NAME["reduc"]
    return None


def _class_by_name(name: str, otherwise: str) -> str:
    return next((each for part, each in _CLASSES_BY_NAME.items() if part in name), otherwise)


def _accumulates_in_parallel(store: det.StoreOp) -> bool:
    """Whether all iterations along an axis of a parallel loop read and rewrite one element."""
    *place, value = store.operands
    loops: list[det.ParallelOp] = []
    inner: Operation = store
    # A branch may leave the store to one iteration.
    while isinstance(outer := inner.parent_op(), det.ParallelOp | det.ForOp) or (
        outer is not None and outer.name == "scf.for"
    ):
        loops += [outer] if isinstance(outer, det.ParallelOp) else []
        inner = outer
    if not loops:
        return False
    buffer, picks_place = det.root_of(place[0]), _sources(place)
    is_reread = any(
        isinstance(load := each.owner, det.LoadOp) and det.root_of(load.operands[0]) is buffer
        for each in _sources([value])
    )
    return is_reread and any(
        variable not in picks_place and det.constant_integer(count) not in (0, 1)
        for loop in loops
        if not loop.is_ancestor(buffer.owner)
        for variable, count in zip(loop.body.block.args, loop.counts, strict=True)
    )


def _sources(values: Iterable[SSAValue]) -> set[SSAValue]:
    """All that they may be computed from, themselves included."""
    found, pending = set[SSAValue](), list(values)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            owner = value.owner
            maker = owner if isinstance(owner, Operation) else owner.parent_op()
            is_carried = maker is not None and maker is not owner and bool(maker.results)
            if maker is not None and (maker is owner or is_carried):
                pending += (each for op in ops_in(maker) for each in op.operands)
            elif maker is not None and maker.name == "scf.for":
                pending += maker.operands
    return found
