"""Loops that say what order they need, and faults."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import StringAttr, UnitAttr, i1
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator

from ..diagnostics import FAULT_KINDS
from ..storage import is_stored
from ..verification import expect, expect_one_of
from .base import (
    DetOp,
    element_of,
    expect_lane_type,
    index,
    parse_colon_type,
    parse_indices,
    parse_typed_operands,
    show,
    show_typed_operands,
)
from .constant import ConstantOp
from .lanewise import LanewiseOp
from .memory import AllocOp, DimOp, ViewOp
from .tensors import OpenOp, expect_only_read
from .transfers import TransferOp

MAX_ASSERT_VALUES = 4


@irdl_op_definition
class YieldOp(DetOp):
    """Ends the body of a `det` op. Without operands it may be left out."""

    name = "det.yield"
    values = var_operand_def()
    traits = traits_def(IsTerminator())

    def verify_(self) -> None:
        parent = self.parent_op()
        expect(isinstance(parent, BodyOp), "a det op around it", parent and parent.name)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        return cls.create(operands=parse_typed_operands(parser))

    def print_form(self, printer: Printer) -> None:
        show_typed_operands(printer, self.values)


class BodyOp(DetOp):
    """An op with one block, which yields the op's results."""

    TOUCHES_MEMORY: ClassVar = True

    body = region_def("single_block")

    @property
    def yielded(self) -> Sequence[SSAValue]:
        last = self.body.block.last_op
        return last.operands if last is not None else ()

    def verify_body(self, argument_types: Sequence[Attribute]) -> None:
        last = self.body.block.last_op
        expect(isinstance(last, YieldOp), "det.yield at the end", last and last.name)
        _expect_types("block arguments", argument_types, self.body.block.args)
        _expect_types("to yield", self.result_types, self.yielded)

    @staticmethod
    def parse_body(parser: Parser, arguments: Sequence[Parser.Argument]) -> Region:
        body = parser.parse_region(arguments)
        if not body.blocks:
            body.add_block(Block())
        if not isinstance(body.blocks[0].last_op, YieldOp):
            body.blocks[0].add_op(YieldOp.create())
        return body

    def print_body(self, printer: Printer) -> None:
        show(printer, " ")
        printer.print_region(
            self.body, print_entry_block_args=False, print_block_terminators=bool(self.yielded)
        )


def _expect_types(what: str, types: Sequence[Attribute], values: Sequence[SSAValue]) -> None:
    wanted, found = ", ".join(map(str, types)), ", ".join(str(value.type) for value in values)
    expect(list(types) == [value.type for value in values], f"{what} ({wanted})", f"({found})")


def parse_range(parser: Parser) -> tuple[Parser.Argument, SSAValue]:
    variable = parser.parse_argument(expect_type=False)
    parser.parse_punctuation("<")
    return variable.resolve(index), parser.parse_operand(index)


def parse_ranges(parser: Parser) -> list[tuple[Parser.Argument, SSAValue]]:
    return parser.parse_comma_separated_list(Parser.Delimiter.NONE, lambda: parse_range(parser))


def show_ranges(
    printer: Printer, opening: str, variables: Sequence[SSAValue], counts: Sequence[SSAValue]
) -> None:
    for position, (variable, count) in enumerate(zip(variables, counts, strict=True)):
        show(printer, ", " if position else opening, variable, " < ", count)


@irdl_op_definition
class ForOp(BodyOp):
    """Runs its body for 0, 1, … count − 1, in that order, carrying values from each to the next.

    ```mlir
    %total = det.for %i < %n carry(%sum = %zero : f32) {
      %element = det.load %x[%i] : memref<?xf32>
      %next = det.addf %sum, %element : f32
      det.yield %next : f32
    }
    ```
    """

    name = "det.for"
    count = operand_def(index)
    initial = var_operand_def()
    unroll = opt_prop_def(UnitAttr)
    """A hint that the back end should copy the body out for a constant count."""
    final = var_result_def()

    def verify_(self) -> None:
        _expect_types("initial values", self.result_types, self.initial)
        self.verify_body([index, *self.result_types])

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        def parse_carried() -> tuple[Parser.Argument, SSAValue]:
            variable = parser.parse_argument(expect_type=False)
            parser.parse_punctuation("=")
            name = parser.parse_unresolved_operand()
            value = parser.resolve_operand(name, parse_colon_type(parser))
            return variable.resolve(value.type), value

        bindings = [parse_range(parser)]
        unrolls = parser.parse_optional_keyword("unroll")
        if parser.parse_optional_keyword("carry"):
            bindings += parser.parse_comma_separated_list(Parser.Delimiter.PAREN, parse_carried)
        return cls.create(
            operands=[value for _, value in bindings],
            result_types=[value.type for _, value in bindings[1:]],
            properties={"unroll": UnitAttr()} if unrolls else {},
            regions=[cls.parse_body(parser, [variable for variable, _ in bindings])],
        )

    def print_form(self, printer: Printer) -> None:
        variable, *carried = self.body.block.args
        show(printer, " ", variable, " < ", self.count, " unroll" if self.unroll else "")
        for position, (name, value) in enumerate(zip(carried, self.initial, strict=True)):
            show(printer, ", " if position else " carry(", name, " = ", value, " : ", value.type)
        show(printer, ")" if carried else "")
        self.print_body(printer)


@irdl_op_definition
class ParallelOp(BodyOp):
    """Runs its body for every point of a grid, claiming that the iterations are independent.

    No iteration may write an element that another reads or writes; the oracle checks this, and
    reports a `race` fault. The result is always that of row-major order, and so is the first
    fault. `threads(%work)` asks for several threads where the estimated work, in ops, repays
    them. A back end grants that only if it can prove the claim.

    ```mlir
    det.parallel %i < %rows, %j < %columns {
      det.store %one, %matrix[%i, %j] : memref<?x?xf32>
    }
    ```
    """

    name = "det.parallel"
    inputs = var_operand_def(index)

    @property
    def counts(self) -> Sequence[SSAValue]:
        return self.inputs[: len(self.body.block.args)]

    @property
    def work(self) -> SSAValue | None:
        return self.inputs[-1] if len(self.inputs) > len(self.body.block.args) else None

    def verify_(self) -> None:
        rank, found = len(self.body.block.args), len(self.inputs)
        expect(rank > 0, "at least one loop variable", "none")
        expect(found in (rank, rank + 1), f"{rank} counts and an optional estimate of work", found)
        self.verify_body([index] * rank)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        ranges = parse_ranges(parser)
        operands = [count for _, count in ranges]
        if parser.parse_optional_keyword("threads"):
            with parser.in_parens():
                operands.append(parser.parse_operand(index))
        body = cls.parse_body(parser, [variable for variable, _ in ranges])
        return cls.create(operands=operands, regions=[body])

    def print_form(self, printer: Printer) -> None:
        show_ranges(printer, " ", self.body.block.args, self.counts)
        if self.work is not None:
            show(printer, " threads(", self.work, ")")
        self.print_body(printer)


@irdl_op_definition
class KeepOp(BodyOp):
    """Derives buffers from one tensor argument. A back end may keep them for later calls.

    This is how a weight is packed once. The op stands directly in a function. Its body uses
    nothing from outside but that argument and what follows from it alone, and yields buffers
    that it allocated, which are only read afterwards.

    ```mlir
    %panels = det.keep %weight : !mx.tensor<?x?xmxfp4, axis = 0> -> memref<?xi32> {
      ...
      det.yield %packed : memref<?xi32>
    }
    ```
    """

    name = "det.keep"
    source = operand_def()
    kept = var_result_def()

    def verify_(self) -> None:
        self.verify_body([])
        function = self.parent_op()
        expect(isinstance(function, FuncOp), "a function around it", function and function.name)
        is_argument = isinstance(self.source, BlockArgument) and is_stored(self.source.type)
        expect(is_argument, "a tensor argument of the function", self.source.type)
        expect(len(self.kept) > 0, "at least one buffer to keep", "none")
        users = {operand: op for op in self.body.walk() for operand in op.operands}
        for operand, user in users.items():
            if not self.is_ancestor(operand.owner):
                follows = derivation(operand, self.source) is not None
                expected = "only values that follow from the argument"
                expect(follows, expected, f"another in {user.name}")
        for kept, yielded in zip(self.kept, self.yielded, strict=True):
            maker = yielded.owner
            is_own = isinstance(maker, AllocOp | TransferOp) and maker.parent_op() is self
            expect(is_own, "to yield buffers allocated in the body", yielded.type)
            expect_only_read(kept, "a kept buffer")

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        source = parser.resolve_operand(name, parse_colon_type(parser))
        parser.parse_punctuation("->")
        types = parser.parse_comma_separated_list(Parser.Delimiter.NONE, parser.parse_type)
        body = cls.parse_body(parser, [])
        return cls.create(operands=[source], result_types=types, regions=[body])

    def print_form(self, printer: Printer) -> None:
        show(printer, " ", self.source, " : ", self.source.type, " -> ", self.result_types)
        self.print_body(printer)


def derivation(value: SSAValue, source: SSAValue) -> list[Operation] | None:
    """The ops that compute `value` from `source` and constants; `None` if it needs more."""
    ops: dict[Operation, None] = {}
    pending = [value]
    while pending:
        needed = pending.pop()
        if needed is source or needed.owner in ops:
            continue
        if not isinstance(op := needed.owner, ConstantOp | LanewiseOp | DimOp | ViewOp | OpenOp):
            return None
        ops[op] = None
        pending += op.operands
    return list(ops)


@irdl_op_definition
class AssertOp(DetOp):
    """Faults unless the condition holds in every lane.

    Each `{}` in the message is replaced by one of up to four `index` operands.

    ```mlir
    det.assert shape "expected {} rows, found {}" (%wanted, %rows) %equal : i1
    ```
    """

    name = "det.assert"
    kind = prop_def(StringAttr)
    message = prop_def(StringAttr)
    condition = operand_def()
    values = var_operand_def(index)

    def may_fault(self) -> bool:
        return True

    def verify_(self) -> None:
        expect_one_of("a fault", FAULT_KINDS, self.kind.data)
        expect_lane_type(self.condition.type)
        expect(element_of(self.condition.type) == i1, "a condition of i1", self.condition.type)
        count, fields = len(self.values), self.message.data.count("{}")
        expect(count <= MAX_ASSERT_VALUES, f"at most {MAX_ASSERT_VALUES} values", count)
        expect(count == fields, f"a value for each of {fields} '{{}}' in the message", count)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        kind, message = parser.parse_identifier(), parser.parse_str_literal()
        values = parse_indices(parser, Parser.Delimiter.PAREN)
        name = parser.parse_unresolved_operand()
        condition = parser.resolve_operand(name, parse_colon_type(parser))
        properties = {"kind": StringAttr(kind), "message": StringAttr(message)}
        return cls.create(operands=[condition, *values], properties=properties)

    def print_form(self, printer: Printer) -> None:
        show(printer, f" {self.kind.data} ", self.message, " (", self.values, ")")
        show_typed_operands(printer, [self.condition])
