"""The type of block-scaled tensors."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    IntAttr,
    MemRefType,
    StringAttr,
    f32,
    i8,
)
from xdsl.ir import Attribute, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ..formats import BLOCK_FORMATS, BlockFormat
from ..storage import StoredType
from ..verification import expect, expect_one_of


@irdl_attr_definition
class MXTensorType(ParametrizedAttribute, TypeAttribute, StoredType):
    """A tensor whose elements share one scale per block along `axis`.

    The formats are `mxfp8_e4m3`, `mxfp8_e5m2`, `mxfp6_e3m2`, `mxfp6_e2m3`, `mxfp4` and `mxint8`,
    with blocks of 32 and E8M0 scales, and `nvfp4`, with blocks of 16, E4M3 scales and one f32
    scale for the whole tensor. A short last block is padded with +0.

    In memory the block axis is innermost: codes are [lines, blocks, bytes], packed from the
    lowest bit up, and scales are [lines, blocks].

    ```mlir
    !mx.tensor<?x4096xmxfp4, axis = 1>
    ```
    """

    name = "mx.tensor"

    shape: ArrayAttr[IntAttr]
    format_name: StringAttr
    block_axis: IntAttr

    def __init__(self, shape: Sequence[int], format_name: str, axis: int) -> None:
        sizes = ArrayAttr(IntAttr(size) for size in shape)
        super().__init__(sizes, StringAttr(format_name), IntAttr(axis))

    @property
    def format(self) -> BlockFormat:
        return BLOCK_FORMATS[self.format_name.data]

    @property
    def axis(self) -> int:
        return self.block_axis.data

    def get_num_dims(self) -> int:
        return len(self.shape.data)

    def get_shape(self) -> tuple[int, ...]:
        return tuple(size.data for size in self.shape.data)

    def scales_shape(self) -> tuple[int, ...]:
        """The tensor's shape with blocks counted in place of elements."""
        shape = list(self.get_shape())
        if shape[self.axis] != DYNAMIC_INDEX:
            shape[self.axis] = self.format.block_count(shape[self.axis])
        return tuple(shape)

    def part_shapes(self, shape: Sequence[Any]) -> Sequence[Sequence[Any]]:
        return self.format.part_shapes(shape, self.axis)

    def part_types(self) -> tuple[MemRefType, ...]:
        shape, blocks = self.get_shape(), self.scales_shape()[self.axis]
        lines_are_static = DYNAMIC_INDEX not in shape[: self.axis] + shape[self.axis + 1 :]
        lines = self.part_shapes(shape)[0][0] if lines_are_static else DYNAMIC_INDEX
        tensor_scale = [MemRefType(f32, [])] if self.format.has_tensor_scale else []
        codes = MemRefType(i8, [lines, blocks, self.format.block_bytes])
        return (codes, MemRefType(i8, [lines, blocks]), *tensor_scale)

    def verify(self) -> None:
        expect_one_of("a format", BLOCK_FORMATS, self.format_name.data)
        rank = self.get_num_dims()
        expect(0 <= self.axis < rank, f"an axis from 0 to {rank - 1}", self.axis)

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            shape = parser.parse_dimension_list()
            parser.parse_shape_delimiter()
            format_name = parser.parse_identifier()
            parser.parse_punctuation(",")
            parser.parse_keyword("axis")
            parser.parse_punctuation("=")
            axis = parser.parse_integer(allow_boolean=False)
        return cls(shape, format_name, axis).parameters

    def print_parameters(self, printer: Printer) -> None:
        sizes = "".join("?x" if size == DYNAMIC_INDEX else f"{size}x" for size in self.get_shape())
        printer.print_string(f"<{sizes}{self.format_name.data}, axis = {self.axis}>")
