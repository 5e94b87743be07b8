"""Building a `det.keep`, so that work on a weight is done once."""

from collections.abc import Callable, Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from ..dialects import det
from ..dialects.storage import is_stored
from .builder import Builder
from .value import Value


def keepable_arguments(op: Operation) -> list[SSAValue]:
    """The tensors for which a `det.keep` may stand next to this op."""
    function = op.parent_op()
    arguments = function.body.block.args if isinstance(function, FuncOp) else ()
    return [argument for argument in arguments if is_stored(argument.type)]


def keep(b: Builder, argument: SSAValue, make: Callable[[], Sequence[Value]]) -> list[Value]:
    body = Block()
    with b.inside(body):
        made = make()
        b.emit(det.YieldOp, made)
    return b.emit(det.KeepOp, b.wrap([argument]), [each.type for each in made], [body])
