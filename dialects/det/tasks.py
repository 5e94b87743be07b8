"""Tasks that take turns, and wait for one another on counters."""

from collections.abc import Collection, Iterator
from typing import ClassVar, Self

from xdsl.dialects import scf
from xdsl.dialects.builtin import i64
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from ..locations import position_of
from ..storage import shape_of
from ..verification import expect, refuse
from ..walks import ops_in
from .base import (
    DetOp,
    element_of,
    index,
    is_buffer_type,
    is_lane_type,
    parse_colon_type,
    show,
)
from .control import BodyOp, ForOp, parse_range

_CAN_WAIT = (ForOp, scf.ForOp, scf.IfOp, scf.WhileOp)


@irdl_op_definition
class TasksOp(BodyOp):
    """Runs its body once for each of 0, 1, … count − 1, as tasks that take turns.

    Task 0 runs until it blocks at a `det.await` or ends, then task 1, and so on, round and round
    until all have ended. If all that remain are blocked, that is a `hang` fault at the await of
    the lowest.

    Scalars and vectors may live across an await. A buffer or tensor may only if it comes from
    outside this op, or is a view, a window or an `scf.if`'s choice of such. A loop that holds an
    await cannot carry one.

    ```mlir
    det.tasks %task < %count {
      det.await %turns[%task] >= %one : memref<?xi64>
      ...
    }
    ```
    """

    name = "det.tasks"
    count = operand_def(index)

    def waiting_ops(self) -> Collection[Operation]:
        """Its awaits, and the ops in it that hold one."""
        found: dict[Operation, None] = {}
        for each in ops_in(self, AwaitOp):
            op: Operation | None = each
            while op is not None and op is not self and op not in found:
                found[op], op = None, op.parent_op()
        return found

    def verify_(self) -> None:
        self.verify_body([index])
        pending = list(_held_across_awaits(self.body.block, set(), self.waiting_ops()))
        seen = set[SSAValue]()
        while pending:
            if (value := pending.pop()) in seen or not self.is_ancestor(owner := value.owner):
                continue
            seen.add(value)
            if (sources := remade_from(value)) is None:
                maker = owner if isinstance(owner, Operation) else owner.parent_op()
                found = f"{value.type} from the {maker and maker.name} at {position_of(maker)}"
                refuse("only buffers from outside to live across an await", found)
            pending += sources

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        variable, count = parse_range(parser)
        return cls.create(operands=[count], regions=[cls.parse_body(parser, [variable])])

    def print_form(self, printer: Printer) -> None:
        show(printer, " ", self.body.block.args[0], " < ", self.count)
        self.print_body(printer)


@irdl_op_definition
class AwaitOp(DetOp):
    """Blocks its task until a counter is at least this value, as a signed number.

    Any store to the counter can signal. A task that need not block keeps its turn. An index
    outside the counters is a `bounds` fault. Only `det.for`, `scf.for`, `scf.if` and `scf.while`
    may stand between an await and its `det.tasks`, which must not lie in another.

    ```mlir
    det.await %counters[%channel] >= %least : memref<?xi64>
    ```
    """

    name = "det.await"
    TOUCHES_MEMORY: ClassVar = True
    HANG_MESSAGE: ClassVar = (
        "expected a task that can run, found all blocked, first task {} on counter {}"
    )

    counters = operand_def()
    place = operand_def(index)
    least = operand_def(i64)

    def may_fault(self) -> bool:
        return True

    def verify_(self) -> None:
        counters = self.counters.type
        is_row = is_buffer_type(counters) and len(shape_of(counters)) == 1
        expect(is_row and element_of(counters) == i64, "a 1-D memref of i64", counters)
        tasks = self.parent_op()
        while isinstance(tasks, _CAN_WAIT):
            tasks = tasks.parent_op()
        expect(isinstance(tasks, TasksOp), "det.tasks around it", tasks and tasks.name)
        outer = tasks
        while outer is not None:
            outer = outer.parent_op()
            expect(not isinstance(outer, TasksOp), "one det.tasks around it", "nested ones")

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        with parser.in_square_brackets():
            place = parser.parse_operand(index)
        parser.parse_punctuation(">")
        parser.parse_punctuation("=")
        least = parser.parse_operand(i64)
        counters = parser.resolve_operand(name, parse_colon_type(parser))
        return cls.create(operands=[counters, place, least])

    def print_form(self, printer: Printer) -> None:
        show(printer, " ", self.counters, "[", self.place, "] >= ", self.least)
        show(printer, " : ", self.counters.type)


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


def _held_across_awaits(
    block: Block, fresh: set[SSAValue], waiting: Collection[Operation]
) -> Iterator[SSAValue]:
    """The buffers and tensors that it uses, but for those made since the task could last block."""
    for op in block.ops:
        if op in waiting:
            for inner in (inner for region in op.regions for inner in region.blocks):
                kept = fresh.copy() if isinstance(op, scf.IfOp) else set[SSAValue]()
                yield from _held_across_awaits(inner, kept, waiting)
            yield from op.operands[:1] if isinstance(op, AwaitOp) else ()
            fresh = set()
        else:
            taken = (value for value in values_taken_by(op) if value not in fresh)
            yield from (value for value in taken if not is_lane_type(value.type))
            fresh.update(op.results)
