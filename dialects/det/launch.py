"""Launches of work-groups, and the base of the ops that a group's items run together."""

import math
from collections.abc import Iterator, Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import DYNAMIC_INDEX, IntAttr
from xdsl.dialects.func import CallOp
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import irdl_op_definition, prop_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import SymbolTable

from ..locations import position_of
from ..storage import shape_of
from ..verification import expect, refuse
from ..walks import ops_in
from .base import DetOp, element_bytes, expect_buffer_type, index, parse_colon_type, show
from .constant import constant_integer
from .control import BodyOp, parse_ranges, show_ranges
from .suspension import expect_no_own_buffer_across, owner_of, with_holders
from .transfers import TransferOp, WriteBackOp
from .uniformity import deciding_values, varying_values

MAX_GROUP_SIZE = 1024
MAX_SHARED_BYTES = 227 << 10


def constant_counts(counts: Sequence[SSAValue], what: str) -> tuple[int, ...]:
    numbers = [constant_integer(count) for count in counts]
    for number in numbers:
        found = "one that is not a det.constant" if number is None else number
        expect((number or 0) > 0, f"positive constants as counts of {what}", found)
    return tuple(number or 0 for number in numbers)


@irdl_op_definition
class LaunchOp(BodyOp):
    """Runs its body once for each item of each group of a grid.

    A group has a constant number of items, 1024 at most, and its own `shared` buffers: 227 KiB at
    most, of static shapes, and zero at first. Groups and items are numbered in row-major order.

    Barriers and subgroup dots cut a group's run into stretches. The result, and the first fault,
    are those of this order: groups ascending, then stretches in turn, then items ascending. No
    group may write an element that another reads or writes, nor may an item, unless a barrier
    lies between the two accesses. The oracle checks this, and reports a `race` fault.

    All items must provably reach each *collective* op together: only `det.for`, `scf.for`,
    `scf.if` and `scf.while` may stand around one, and their course must not depend on the item.
    A buffer allocated in the body is the item's own, and cannot live across a collective op. The
    body holds no launch or transfer.

    ```mlir
    det.launch %g < %groups items(%y < %c8, %x < %c32) shared(%tile : memref<18x32xi32>) {
      ...
    }
    ```
    """

    name = "det.launch"
    group_rank = prop_def(IntAttr)
    counts = var_operand_def(index)

    @property
    def group_counts(self) -> Sequence[SSAValue]:
        return self.counts[: self.group_rank.data]

    @property
    def item_counts(self) -> Sequence[SSAValue]:
        return self.counts[self.group_rank.data :]

    @property
    def item_shape(self) -> tuple[int, ...]:
        return constant_counts(self.item_counts, "items")

    @property
    def group_size(self) -> int:
        return math.prod(self.item_shape)

    @property
    def group_variables(self) -> Sequence[SSAValue]:
        return self.body.block.args[: self.group_rank.data]

    @property
    def item_variables(self) -> Sequence[SSAValue]:
        return self.body.block.args[self.group_rank.data : len(self.counts)]

    @property
    def shared(self) -> Sequence[SSAValue]:
        return self.body.block.args[len(self.counts) :]

    def varying_values(self) -> set[SSAValue]:
        """Those that can differ between the items of a group."""
        own_results = (result for op in ops_in(self, CollectiveOp) for result in op.results)
        return varying_values(self.body, [*self.item_variables, *own_results])

    def verify_(self) -> None:
        rank, count = self.group_rank.data, len(self.counts)
        expect(0 < rank < count, "counts of groups and of items", f"{rank} and {count - rank}")
        self.verify_body([*[index] * count, *(buffer.type for buffer in self.shared)])
        size = self.group_size
        expect(size <= MAX_GROUP_SIZE, f"at most {MAX_GROUP_SIZE} items in a group", size)
        self._verify_shared()
        for op in _reached_from(self):
            if isinstance(op, LaunchOp | TransferOp | WriteBackOp) and op is not self:
                refuse("no launch or transfer in a launch", _named(op))
        if collectives := ops_in(self, CollectiveOp):
            self._verify_together(collectives)

    def _verify_shared(self) -> None:
        for buffer in self.shared:
            expect_buffer_type(buffer.type)
            expect(DYNAMIC_INDEX not in shape_of(buffer), "a static shape to share", buffer.type)
        total = sum(math.prod(shape_of(each)) * element_bytes(each.type) for each in self.shared)
        expect(total <= MAX_SHARED_BYTES, f"at most {MAX_SHARED_BYTES} shared bytes", total)

    def _verify_together(self, collectives: Sequence[CollectiveOp]) -> None:
        varying, stops = self.varying_values(), with_holders(collectives, self)
        last: Operation = self
        for op in stops:
            if isinstance(op, CollectiveOp):
                last = op
                if not varying.isdisjoint(op.uniform_values()):
                    refuse(f"the same operands in every item for {_named(op)}", "one that varies")
            elif not varying.isdisjoint(deciding_values(op)):
                found = f"that {_named(op)} depends on the item"
                refuse(f"all items to reach {_named(last)} together", found)
        expect_no_own_buffer_across(stops, self, "a collective op")

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        def parse_buffer() -> Parser.Argument:
            return parser.parse_argument(expect_type=False).resolve(parse_colon_type(parser))

        groups = parse_ranges(parser)
        parser.parse_keyword("items")
        with parser.in_parens():
            ranges = [*groups, *parse_ranges(parser)]
        arguments = [variable for variable, _ in ranges]
        if parser.parse_optional_keyword("shared"):
            arguments += parser.parse_comma_separated_list(Parser.Delimiter.PAREN, parse_buffer)
        return cls.create(
            operands=[count for _, count in ranges],
            properties={"group_rank": IntAttr(len(groups))},
            regions=[cls.parse_body(parser, arguments)],
        )

    def print_form(self, printer: Printer) -> None:
        show_ranges(printer, " ", self.group_variables, self.group_counts)
        show_ranges(printer, " items(", self.item_variables, self.item_counts)
        for position, buffer in enumerate(self.shared):
            show(printer, ", " if position else ") shared(", buffer, " : ", buffer.type)
        show(printer, ")")
        self.print_body(printer)


class CollectiveOp(DetOp):
    """An op that all the items of a group run together."""

    # Even one that touches none must not be shared, moved or dropped.
    TOUCHES_MEMORY: ClassVar = True

    @property
    def launch(self) -> LaunchOp:
        owner = owner_of(self)
        if not isinstance(owner, LaunchOp):
            refuse("det.launch around it", owner and owner.name)
        return owner

    def uniform_values(self) -> Sequence[SSAValue]:
        """Those that must be the same in every item."""
        return ()


def launch_around(op: Operation) -> LaunchOp | None:
    parent = op.parent_op()
    while parent is not None and not isinstance(parent, LaunchOp):
        parent = parent.parent_op()
    return parent


def _named(op: Operation) -> str:
    return f"the {op.name} at {position_of(op)}"


def _reached_from(root: Operation) -> Iterator[Operation]:
    """The ops in it, and in all that it calls."""
    pending, called = [root], set[str]()
    while pending:
        for op in ops_in(pending.pop()):
            yield op
            if isinstance(op, CallOp) and (name := op.callee.string_value()) not in called:
                called.add(name)
                pending += filter(None, [SymbolTable.lookup_symbol(op, name)])
