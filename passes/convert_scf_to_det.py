"""The lowering of `scf.for` to the ordered loop."""

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..dialects import det
from ..dialects.walks import ops_in
from .builder import Builder, replace
from .value import Value


class ConvertScfToDet(ModulePass):
    """Turns `scf.for` into `det.for` over its trip count. `scf.if` and `scf.while` stay.

    Bounds are signed, and a step that is not positive is a `value` fault.
    """

    name = "convert-scf-to-det"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for each in ops_in(op):
            if isinstance(each, scf.ForOp) and each.lb.type in det.INTEGER_BITS:
                convert_loop(each)


def convert_loop(loop: scf.ForOp) -> None:
    b = Builder(loop)
    bounds = b.wrap([loop.lb, loop.ub, loop.step])
    start, stop, step = (bound.cast("index_cast", det.index) for bound in bounds)
    b.require(step > 0, "value", "expected a positive step, found {}", step)
    count = stop
    if (start.known, step.known) != (0, 1):
        further = ((stop - start - 1) // step).apply("minui", 2**63 - 2)
        count = (stop > start).select(further + 1, 0)
    body = loop.body.block

    def iterate(trip: Value, *carried: Value) -> list[Value]:
        variable = (start + trip * step).cast("index_cast", loop.lb.type)
        for argument, value in zip(body.args, (variable, *carried), strict=True):
            argument.replace_all_uses_with(value.ssa)
        *ops, terminator = body.ops
        for op in ops:
            op.detach()
            b.place(op)
        return b.wrap(terminator.operands)

    replace(loop, b.fold(count, b.wrap(loop.iter_args), iterate))
