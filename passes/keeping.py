"""Building a `det.keep`, so that work on a weight is done once."""

from collections.abc import Callable, Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from ..dialects import det
from ..dialects.storage import is_stored
from .builder import Builder
from .value import Value

KEEPS_ONLY_FROZEN = "det.keeps_only_frozen"
"""Marks a function whose launcher keeps only what comes from tensors that cannot change.

Any other caller vouches for its weights, plain or not, and for nothing else.
"""


def keeps_only_frozen(op: Operation) -> bool:
    function = op.parent_op()
    return function is not None and KEEPS_ONLY_FROZEN in function.attributes


def keepable_arguments(op: Operation) -> list[SSAValue]:
    """The tensors for which a `det.keep` may stand next to this op."""
    function = op.parent_op()
    arguments = function.body.block.args if isinstance(function, FuncOp) else ()
    return [argument for argument in arguments if is_stored(argument.type)]


def keepable_origin(op: det.ContractOp) -> SSAValue | None:
    """The argument that the right side comes straight from, if its packed form may be kept."""
    if op.rhs.is_plain and keeps_only_frozen(op):
        return None
    buffers = [each for each in (op.rhs.codes, op.rhs.scales) if each is not None]
    for argument in keepable_arguments(op):
        if all(det.derivation(each, argument) for each in buffers):
            return argument
    return None


def keep(b: Builder, argument: SSAValue, make: Callable[[], Sequence[Value]]) -> list[Value]:
    body = Block()
    with b.inside(body):
        made = make()
        b.emit(det.YieldOp, made)
    return b.emit(det.KeepOp, b.wrap([argument]), [each.type for each in made], [body])
