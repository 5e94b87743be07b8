"""What holds for bodies that stop to let others run: those of tasks, and of a group's items."""

from collections.abc import Collection, Iterable, Iterator

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, OpResult, SSAValue

from ..locations import position_of
from ..verification import refuse
from ..walks import ops_in
from .base import DetOp, is_lane_type
from .control import BodyOp, ForOp

_CAN_STOP = (ForOp, scf.ForOp, scf.IfOp, scf.WhileOp)


def owner_of(stop: Operation) -> Operation | None:
    """The first op around this one that is neither a branch nor an ordered loop."""
    owner = stop.parent_op()
    while isinstance(owner, _CAN_STOP):
        owner = owner.parent_op()
    return owner


def with_holders(stops: Iterable[Operation], owner: Operation) -> Collection[Operation]:
    """These ops, and the ops in `owner` that hold one."""
    found: dict[Operation, None] = {}
    for stop in stops:
        op: Operation | None = stop
        while op is not None and op is not owner and op not in found:
            found[op], op = None, op.parent_op()
    return found


def expect_no_own_buffer_across(stops: Collection[Operation], owner: BodyOp, what: str) -> None:
    """`stops` includes the ops that hold one."""
    pending = list(_held_across(owner.body.block, set(), stops))
    seen = set[SSAValue](owner.body.block.args)
    while pending:
        if (value := pending.pop()) in seen or not owner.is_ancestor(source := value.owner):
            continue
        seen.add(value)
        if (sources := remade_from(value)) is None:
            maker = source if isinstance(source, Operation) else source.parent_op()
            found = f"{value.type} from the {maker and maker.name} at {position_of(maker)}"
            refuse(f"only buffers from outside to live across {what}", found)
        pending += sources


def remade_from(value: SSAValue) -> list[SSAValue] | None:
    """The buffers and tensors that, with some scalars, give this one again; `None` if none do."""
    if not isinstance(value, OpResult):
        return None
    if isinstance(op := value.op, scf.IfOp):
        ends = (region.block.last_op for region in op.regions)
        return [end.operands[value.index] for end in ends if end is not None]
    if not isinstance(op, DetOp) or op.TOUCHES_MEMORY:
        return None
    return [operand for operand in op.operands if not is_lane_type(operand.type)]


def values_taken_by(op: Operation) -> Collection[SSAValue]:
    """Its operands, and the values that the ops in it take from outside."""
    used = dict.fromkeys(operand for each in ops_in(op) for operand in each.operands)
    return [value for value in used if not op.is_ancestor(value.owner)] if op.regions else used


def _held_across(
    block: Block, fresh: set[SSAValue], stops: Collection[Operation]
) -> Iterator[SSAValue]:
    """The buffers and tensors that it uses, but for those made since it could last stop."""
    for op in block.ops:
        if op in stops and isinstance(op, _CAN_STOP):
            for inner in (inner for region in op.regions for inner in region.blocks):
                kept = fresh.copy() if isinstance(op, scf.IfOp) else set[SSAValue]()
                yield from _held_across(inner, kept, stops)
            fresh = set()
            continue
        if op in stops:
            fresh = set()
        taken = (value for value in values_taken_by(op) if value not in fresh)
        yield from (value for value in taken if not is_lane_type(value.type))
        fresh.update(op.results)
