"""How long buffers live, and which of them can stand on the stack."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Attribute, Block, Operation, SSAValue

from ..dialects import det
from ..dialects.storage import shape_of

_BORROWERS = (det.OpenOp, det.SealOp, *det.VIEWS)
"""Their results point into their operands' memory, and hold no reference of their own."""

_MAX_STACK_BUFFER = 32 << 10
_STACK_BUDGET = 256 << 10


def _users_of(value: SSAValue) -> Iterator[Operation]:
    """The ops that use a value or anything that borrows from it."""
    pending, seen = [value], set[Operation]()
    while pending:
        for use in pending.pop().uses:
            if (user := use.operation) not in seen:
                seen.add(user)
                pending += user.results if isinstance(user, _BORROWERS) else ()
                yield user


def _is_in_memory(value_type: Attribute) -> bool:
    return not det.is_lane_type(value_type)


def last_uses(
    block: Block, counts: Callable[[Attribute], object] = _is_in_memory
) -> Iterator[tuple[Operation, list[SSAValue]]]:
    """Each op, with the block's values that are not needed after it, if their type `counts`."""
    order = {op: position for position, op in enumerate(block.ops)}
    defined_at: dict[SSAValue, int] = dict.fromkeys(block.args, 0)
    defined_at |= {result: order[op] for op in order for result in op.results}
    dying: defaultdict[int, list[SSAValue]] = defaultdict(list)
    for value, start in defined_at.items():
        if counts(value.type):
            users = (block.find_ancestor_op_in_block(user) for user in _users_of(value))
            dying[max([start, *(order[user] for user in users if user)])].append(value)
    return ((op, dying[position]) for op, position in order.items())


class Stack:
    """Shares one budget out among all the functions of a module."""

    def __init__(self) -> None:
        self._left = _STACK_BUDGET
        self.refused: set[SSAValue] = set()
        """Buffers that outlive their function's frame, since their block is cut."""

    def take(self, alloc: det.AllocOp) -> int | None:
        """The buffer's bytes, if it is small, never leaves its block and is given room."""
        shape = shape_of(alloc.result)
        size = math.prod(shape) * det.element_bytes(alloc.result.type)
        if DYNAMIC_INDEX in shape or size > min(_MAX_STACK_BUFFER, self._left):
            return None
        if alloc.result in self.refused:
            return None
        local_users = (det.AccessOp, det.DimOp, *_BORROWERS)
        if not all(isinstance(user, local_users) for user in _users_of(alloc.result)):
            return None
        self._left -= size
        return size
