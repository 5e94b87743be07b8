"""Tasks that take turns, and wait for one another on counters."""

from collections.abc import Collection
from typing import ClassVar, Self

from xdsl.dialects.builtin import i64
from xdsl.ir import Operation
from xdsl.irdl import irdl_op_definition, operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from ..storage import shape_of
from ..verification import expect
from ..walks import ops_in
from .base import DetOp, element_of, index, is_buffer_type, parse_colon_type, show
from .control import BodyOp, parse_range
from .suspension import expect_no_own_buffer_across, owner_of, with_holders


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
        return with_holders(ops_in(self, AwaitOp), self)

    def verify_(self) -> None:
        self.verify_body([index])
        expect_no_own_buffer_across(self.waiting_ops(), self, "an await")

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
        tasks = owner_of(self)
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
