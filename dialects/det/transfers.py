"""Copies of whole buffers between the host and a device."""

from typing import ClassVar, Self

from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from ..verification import expect
from .base import (
    DetOp,
    expect_buffer_type,
    parse_colon_type,
    show,
    show_typed_operands,
)


class CopyingReaderOp(DetOp):
    """An op that copies from a buffer to memory that is new, or is a work-group's."""


class WriterOp(DetOp):
    """An op that writes to a buffer, and keeps no hold of it."""


class TransferOp(CopyingReaderOp):
    """A copy of a whole buffer into a new one."""

    TOUCHES_MEMORY: ClassVar = True

    source = operand_def()
    result = result_def()

    def verify_(self) -> None:
        expect_buffer_type(self.source.type)
        expect(self.result.type == self.source.type, self.source.type, self.result.type)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        source = parser.resolve_operand(name, parse_colon_type(parser))
        return cls.create(operands=[source], result_types=[source.type])

    def print_form(self, printer: Printer) -> None:
        show_typed_operands(printer, self.operands)


@irdl_op_definition
class UploadOp(TransferOp):
    """A new buffer with the same shape and bytes, in the device's memory.

    Where there is no device it is a plain copy.

    ```mlir
    %on_device = det.upload %on_host : memref<?xf32>
    ```
    """

    name = "det.upload"


@irdl_op_definition
class DownloadOp(TransferOp):
    """A new buffer with the same shape and bytes, in the host's memory.

    ```mlir
    %on_host = det.download %on_device : memref<?xf32>
    ```
    """

    name = "det.download"


@irdl_op_definition
class WriteBackOp(WriterOp):
    """Copies a whole buffer over one of the host's. Another shape is a `shape` fault.

    ```mlir
    det.write_back %on_device to %on_host : memref<?xf32>
    ```
    """

    name = "det.write_back"
    TOUCHES_MEMORY: ClassVar = True

    source = operand_def()
    target = operand_def()

    def may_fault(self) -> bool:
        return True

    def verify_(self) -> None:
        expect_buffer_type(self.source.type)
        expect(self.target.type == self.source.type, self.source.type, self.target.type)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        names = [parser.parse_unresolved_operand()]
        parser.parse_keyword("to")
        names.append(parser.parse_unresolved_operand())
        buffer_type = parse_colon_type(parser)
        return cls.create(operands=[parser.resolve_operand(name, buffer_type) for name in names])

    def print_form(self, printer: Printer) -> None:
        show(printer, " ", self.source, " to ", self.target, " : ", self.source.type)
