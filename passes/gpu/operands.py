"""The two sides of a contraction, as a work-item reads them: a block of a line at a time."""

from dataclasses import dataclass

from xdsl.dialects.builtin import i32

from ...dialects import det
from ...dialects.formats import F32, I2, ElementFormat, FloatFormat
from ..builder import Builder
from ..codes import decode, read_cell, unpack_codes
from ..contraction.packing import read_plain_row
from ..shuffles import concatenated, interleaved
from ..value import Value


@dataclass(frozen=True)
class Side:
    """A place is a batch, a line and a block. Beyond the operand, codes and scales read as 0."""

    b: Builder
    op: det.ContractOp
    is_left: bool

    @property
    def factor(self) -> det.Factor:
        return self.op.lhs if self.is_left else self.op.rhs

    @property
    def element(self) -> ElementFormat:
        return self.factor.element

    @property
    def lines_are_columns(self) -> bool:
        """Whether neighbouring lines, and not a line's neighbouring elements, lie side by side."""
        return not self.is_left and self.op.columns_dim == 2

    def _packed(self, *place: Value) -> Value:
        b, codes, (batch, line, block) = self.b, Value(self.b, self.factor.codes), place
        size = self.factor.block_size
        if self.lines_are_columns:
            depths = (block * size + k for k in range(size))
            return concatenated([b.load(codes, batch, k, line, clip=True) for k in depths])
        if self.factor.is_plain:
            return read_plain_row(codes, size, self.op.group.data, *place)
        count = size * self.element.bits // 8
        start = [block, 0] if self.factor.scale else [block * count]
        return b.load(codes, batch, line, *start, lanes=count, clip=True)

    def codes(self, *place: Value) -> Value:
        packed = self._packed(*place)
        if self.element is I2:
            fields = [(packed << shift).apply("shrsi", 6) for shift in (6, 4, 2, 0)]
            return interleaved(fields)
        return packed if self.factor.is_plain else unpack_codes(packed, self.element.bits)

    def keys(self, *place: Value) -> Value:
        """The codes for `det.lookup`, which does not look at the upper half of a byte."""
        if self.element.bits != 4:
            return self.codes(*place)
        packed = self._packed(*place)
        return interleaved([packed, packed >> 4])

    def cells(self, *place: Value, wide: FloatFormat = F32) -> Value:
        """The elements as `read_cell` gives them."""
        bits = 4 if self.element.bits == 4 else 8
        words = (self._packed if bits == 4 else self.codes)(*place).bits_as(i32)
        return interleaved([read_cell(words, at, self.element, wide) for at in range(0, 32, bits)])

    def scale(self, *place: Value) -> Value | None:
        number, scales = self.factor.scale, self.factor.scales
        if number is None or scales is None:
            return None
        return decode(self.b.load(Value(self.b, scales), *place, clip=True), number)


@dataclass(frozen=True)
class Product:
    b: Builder
    op: det.ContractOp
    batches: Value
    rows: Value
    columns: Value
    blocks: Value
    result: Value

    @property
    def sides(self) -> tuple[Side, Side]:
        return Side(self.b, self.op, is_left=True), Side(self.b, self.op, is_left=False)

    def start(self, *place: Value, lanes: int) -> Value:
        b, start = self.b, self.op.start
        if start is None:
            return b.constant(0, det.with_lanes(self.result.element, lanes))
        return b.load(Value(b, start), *place, lanes=lanes, clip=True)
