"""The way between buffers and immutable values, and the proof that nothing writes those."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from ..storage import is_stored, part_types
from ..verification import expect, refuse
from .base import (
    DetOp,
    expect_buffer_type,
    index,
    parse_colon_type,
    parse_indices,
    parse_to_type,
    parse_typed_operands,
    show,
    show_typed_operands,
)
from .contract import ContractOp
from .memory import VIEWS, AllocOp, DimOp, LoadOp, SizedOp, root_of, users_through_views
from .transfers import CopyingReaderOp, TransferOp, WriterOp


@irdl_op_definition
class OpenOp(DetOp):
    """The buffers that hold a tensor. They can be read and sealed again, but not written.

    A builtin tensor has one buffer, in which narrow floats are `i8` codes.

    ```mlir
    %codes, %scales = det.open %weight : !mx.tensor<?x?xmxfp4, axis = 0>
    ```
    """

    name = "det.open"
    value = operand_def()
    parts = var_result_def(MemRefType)

    def verify_(self) -> None:
        _expect_parts(self.parts, self.value.type)
        for part in self.parts:
            expect_only_read(part, "the buffer of a tensor")

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        value = parser.resolve_operand(name, parse_colon_type(parser))
        parts = part_types(value.type) if is_stored(value.type) else ()
        if not parts:
            parser.raise_error(f"expected a tensor, found {value.type}", name.span)
        return cls.create(operands=[value], result_types=parts)

    def print_form(self, printer: Printer) -> None:
        show_typed_operands(printer, self.operands)


@irdl_op_definition
class SealOp(SizedOp):
    """Makes a tensor out of buffers, without a copy. Buffers of another shape are a `shape` fault.

    Each buffer must be one that nothing can write afterwards: opened from a tensor, or made in
    this function and only read from here on. Where the seal lies in a region that the buffer was
    made outside of, the op that holds that region must not write it either.

    ```mlir
    %tensor = det.seal(%m) %rows : memref<?x16xf32> to tensor<?x16xf32>
    ```
    """

    name = "det.seal"
    inputs = var_operand_def()

    @property
    def parts(self) -> Sequence[SSAValue]:
        return [operand for operand in self.inputs if operand.type != index]

    def verify_(self) -> None:
        _expect_parts(self.parts, self.result.type)
        self.verify_sizes()
        for part in self.parts:
            self._verify_frozen(root_of(part))

    def _verify_frozen(self, root: SSAValue) -> None:
        if isinstance(root.owner, OpenOp):
            return
        block = root.owner.parent if isinstance(root.owner, MAKERS) else None
        expected = "a buffer opened from a tensor or made in this function"
        expect(block is not None, expected, "another one")
        assert block is not None
        writers: dict[Operation | None, str] = {}
        for user in users_through_views(root):
            if not isinstance(user, READERS):
                expect(isinstance(user, WriterOp), "a buffer that does not escape", user.name)
                writers[block.find_ancestor_op_in_block(user)] = user.name
        earlier = (block.find_ancestor_op_in_block(self) or self).prev_op
        while writers and earlier is not None:
            writers.pop(earlier, None)
            earlier = earlier.prev_op
        for name in writers.values():
            refuse("no write to a buffer after it is sealed", f"a {name}")

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        sizes = parse_indices(parser, Parser.Delimiter.PAREN)
        parts = parse_typed_operands(parser)
        return cls.create(operands=[*parts, *sizes], result_types=[parse_to_type(parser)])

    def print_form(self, printer: Printer) -> None:
        show(printer, "(", self.sizes, ")")
        show_typed_operands(printer, self.parts)
        show(printer, " to ", self.result.type)


MAKERS = (AllocOp, ContractOp, TransferOp)
"""The ops whose result is a new buffer."""

READERS = (LoadOp, DimOp, SealOp, ContractOp, CopyingReaderOp, *VIEWS)
"""The ops that neither write a buffer operand nor pass it on to a writer unseen.

The exception is the tile of a group load, which nothing outside its launch can name.
"""


def is_written(buffer: SSAValue) -> bool:
    """Whether it may be."""
    return not all(isinstance(user, READERS) for user in users_through_views(buffer))


def expect_only_read(buffer: SSAValue, what: str) -> None:
    for user in users_through_views(buffer):
        expect(isinstance(user, READERS), f"{what} to be only read", f"it used by {user.name}")


def _expect_parts(parts: Sequence[SSAValue], value_type: Attribute) -> None:
    expect(is_stored(value_type), "a tensor", value_type)
    wanted, found = part_types(value_type), tuple(part.type for part in parts)
    for part in wanted:
        expect_buffer_type(part)
    expect(found == wanted, ", ".join(map(str, wanted)), ", ".join(map(str, found)) or "nothing")
