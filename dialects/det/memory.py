"""Buffers, their views, and accesses to them."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import DYNAMIC_INDEX, IntAttr, UnitAttr, i1
from xdsl.ir import Attribute, Operation, OpResult, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from ..storage import is_stored, shape_of
from ..verification import expect, refuse
from .base import (
    DetOp,
    element_of,
    expect_buffer_type,
    expect_lane_type,
    index,
    is_buffer_type,
    lanes_of,
    parse_colon_type,
    parse_indices,
    parse_to_type,
    show,
)
from .transfers import WriterOp


class SizedOp(DetOp):
    """An op that takes one `index` operand for each `?` in its result's type."""

    result = result_def()

    @property
    def sizes(self) -> Sequence[SSAValue]:
        return [operand for operand in self.operands if operand.type == index]

    def size(self, dim: int) -> SSAValue | int:
        shape = shape_of(self.result)
        dynamic_before = shape[:dim].count(DYNAMIC_INDEX)
        return self.sizes[dynamic_before] if shape[dim] == DYNAMIC_INDEX else shape[dim]

    def may_fault(self) -> bool:
        return True

    def verify_sizes(self) -> None:
        wanted = shape_of(self.result).count(DYNAMIC_INDEX)
        if len(self.sizes) != wanted:
            refuse(f"{wanted} sizes for {self.result.type}", len(self.sizes))


@irdl_op_definition
class AllocOp(SizedOp):
    """A new buffer of zeros, which lives for as long as it is used.

    A negative size is a `shape` fault. More than 2^40 bytes, or than the machine will give, is a
    `memory` fault.

    ```mlir
    %rows = det.alloc(%m) : memref<?x16xf32>
    ```
    """

    name = "det.alloc"
    TOUCHES_MEMORY: ClassVar = True
    dynamic_sizes = var_operand_def(index)

    def verify_(self) -> None:
        expect_buffer_type(self.result.type)
        self.verify_sizes()

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        sizes = parse_indices(parser, Parser.Delimiter.PAREN)
        return cls.create(operands=sizes, result_types=[parse_colon_type(parser)])

    def print_form(self, printer: Printer) -> None:
        show(printer, "(", self.sizes, ") : ", self.result.type)


@irdl_op_definition
class ViewOp(SizedOp):
    """The same elements under another shape. Another count of them is a `shape` fault.

    ```mlir
    %flat = det.view %matrix(%count) : memref<?x?xf32> to memref<?xf32>
    ```
    """

    name = "det.view"
    buffer = operand_def()
    dynamic_sizes = var_operand_def(index)

    def verify_(self) -> None:
        expect_buffer_type(self.buffer.type)
        expect_buffer_type(self.result.type)
        element = element_of(self.buffer.type)
        expect(element_of(self.result.type) == element, f"a memref of {element}", self.result.type)
        self.verify_sizes()

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        sizes = parse_indices(parser, Parser.Delimiter.PAREN)
        buffer = parser.resolve_operand(name, parse_colon_type(parser))
        return cls.create(operands=[buffer, *sizes], result_types=[parse_to_type(parser)])

    def print_form(self, printer: Printer) -> None:
        show(printer, " ", self.buffer, "(", self.sizes, ") : ", self.buffer.type)
        show(printer, " to ", self.result.type)


@irdl_op_definition
class WindowOp(SizedOp):
    """A part of a buffer, from an offset in bytes, as elements of any type but `i1`.

    It shares the buffer's memory, which is little-endian, and needs no alignment. A negative
    size is a `shape` fault. An offset or a byte outside the buffer is a `bounds` fault.

    ```mlir
    %tile = det.window %memory[%offset](%rows) : memref<?xi8> to memref<?x16xf32>
    ```
    """

    name = "det.window"
    buffer = operand_def()
    offset = operand_def(index)
    dynamic_sizes = var_operand_def(index)

    @property
    def sizes(self) -> Sequence[SSAValue]:
        return self.operands[2:]

    def verify_(self) -> None:
        for side in (self.buffer.type, self.result.type):
            expect_buffer_type(side)
            expect(element_of(side) != i1, "elements that fill their bytes", side)
        self.verify_sizes()

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        with parser.in_square_brackets():
            offset = parser.parse_operand(index)
        sizes = parse_indices(parser, Parser.Delimiter.PAREN)
        buffer = parser.resolve_operand(name, parse_colon_type(parser))
        return cls.create(operands=[buffer, offset, *sizes], result_types=[parse_to_type(parser)])

    def print_form(self, printer: Printer) -> None:
        show(printer, " ", self.buffer, "[", self.offset, "](", self.sizes, ")")
        show(printer, " : ", self.buffer.type, " to ", self.result.type)


@irdl_op_definition
class DimOp(DetOp):
    """The size of one dimension of a buffer or tensor.

    ```mlir
    %columns = det.dim %matrix[1] : memref<?x?xf32>
    ```
    """

    name = "det.dim"
    dim = prop_def(IntAttr)
    source = operand_def()
    result = result_def(index)

    def verify_(self) -> None:
        source, rank = self.source.type, len(shape_of(self.source))
        expect(is_buffer_type(source) or is_stored(source), "a buffer or a tensor", source)
        expect(0 <= self.dim.data < rank, f"a dimension below {rank}", self.dim.data)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        with parser.in_square_brackets():
            dim = IntAttr(parser.parse_integer(allow_boolean=False))
        source = parser.resolve_operand(name, parse_colon_type(parser))
        return cls.create(operands=[source], result_types=[index], properties={"dim": dim})

    def print_form(self, printer: Printer) -> None:
        show(printer, " ", self.source, f"[{self.dim.data}] : ", self.source.type)


class AccessOp(DetOp):
    """A load or store of a scalar, or of a vector that runs along the last dimension."""

    TOUCHES_MEMORY: ClassVar = True
    FLAGS: ClassVar[tuple[str, ...]] = ("clip",)

    clip = opt_prop_def(UnitAttr)

    @property
    def buffer(self) -> SSAValue:
        # Declared by each subclass, since xDSL puts inherited operands last.
        return self.operands[0]

    @property
    def indices(self) -> Sequence[SSAValue]:
        return self.operands[1 : None if self.results else -1]

    @property
    def value_type(self) -> Attribute:
        raise NotImplementedError

    def may_fault(self) -> bool:
        return self.clip is None

    def verify_access(self) -> None:
        expect_buffer_type(self.buffer.type)
        rank, element = len(shape_of(self.buffer)), element_of(self.buffer.type)
        expect(len(self.indices) == rank, f"{rank} indices", len(self.indices))
        for operand in self.indices:
            expect(operand.type == index, index, operand.type)
        expect_lane_type(self.value_type)
        if element_of(self.value_type) != element:
            refuse(f"elements of {element}", self.value_type)
        expect(rank > 0 or lanes_of(self.value_type) is None, element, self.value_type)

    @classmethod
    def parse_place(cls, parser: Parser) -> tuple[list[SSAValue], Attribute, dict[str, Attribute]]:
        name = parser.parse_unresolved_operand()
        indices = parse_indices(parser, Parser.Delimiter.SQUARE)
        flags = [flag for flag in cls.FLAGS if parser.parse_optional_keyword(flag)]
        buffer = parser.resolve_operand(name, parse_colon_type(parser))
        has_type = parser.parse_optional_punctuation(",")
        value_type = parser.parse_type() if has_type else element_of(buffer.type)
        return [buffer, *indices], value_type, {flag: UnitAttr() for flag in flags}

    def print_place(self, printer: Printer) -> None:
        flags = "".join(f" {flag}" for flag in self.FLAGS if flag in self.properties)
        show(printer, " ", self.buffer, "[", self.indices, f"]{flags} : ", self.buffer.type)
        if self.value_type != element_of(self.buffer.type):
            show(printer, ", ", self.value_type)


@irdl_op_definition
class LoadOp(AccessOp):
    """Reads a scalar, or a vector along the last dimension.

    An element outside any dimension is a `bounds` fault; with `clip` it reads as zero bits.
    Two hints say what will be read soon, and change no result: `stream`, the memory after it, and
    `descend`, the same columns of the rows further down.

    ```mlir
    %element = det.load %matrix[%i, %j] : memref<?x?xf32>
    %block = det.load %matrix[%i, %j] clip : memref<?x?xf32>, vector<32xf32>
    ```
    """

    name = "det.load"
    FLAGS: ClassVar = ("clip", "stream", "descend")
    stream = opt_prop_def(UnitAttr)
    descend = opt_prop_def(UnitAttr)
    source = operand_def()
    place = var_operand_def()
    result = result_def()

    @property
    def value_type(self) -> Attribute:
        return self.result.type

    def verify_(self) -> None:
        self.verify_access()

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        operands, value_type, properties = cls.parse_place(parser)
        return cls.create(operands=operands, result_types=[value_type], properties=properties)

    def print_form(self, printer: Printer) -> None:
        self.print_place(printer)


@irdl_op_definition
class StoreOp(AccessOp, WriterOp):
    """Writes a scalar, or a vector along the last dimension.

    An element outside any dimension is a `bounds` fault; with `clip` it is dropped.

    ```mlir
    det.store %block, %matrix[%i, %j] clip : memref<?x?xf32>, vector<32xf32>
    ```
    """

    name = "det.store"
    target = operand_def()
    place = var_operand_def()
    value = operand_def()

    @property
    def value_type(self) -> Attribute:
        return self.value.type

    def verify_(self) -> None:
        self.verify_access()

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        operands, value_type, properties = cls.parse_place(parser)
        value = parser.resolve_operand(name, value_type)
        return cls.create(operands=[*operands, value], properties=properties)

    def print_form(self, printer: Printer) -> None:
        show(printer, " ", self.value, ",")
        self.print_place(printer)


VIEWS = (ViewOp, WindowOp)
"""The ops whose result lies in the memory of their `buffer`."""


def root_of(buffer: SSAValue) -> SSAValue:
    """The buffer that this one is a view or window of."""
    while isinstance(buffer, OpResult) and isinstance(buffer.op, VIEWS):
        buffer = buffer.op.buffer
    return buffer


def users_through_views(buffer: SSAValue) -> Iterator[Operation]:
    buffers = [buffer]
    while buffers:
        for use in buffers.pop().uses:
            yield use.operation
            if isinstance(use.operation, VIEWS):
                buffers.append(use.operation.result)
