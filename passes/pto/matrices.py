"""One description for all that ops move data between: tiles, views and scratch buffers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute

from ...dialects import det
from ...dialects.pto_machine.actions import Axis
from ...dialects.storage import shape_of
from ..builder import Index
from ..value import Value
from .operands import INTEGERS_BY_BYTES, GlobalMatrix, Operands, TileBuffer, held_type


def known(number: Index) -> int | None:
    return number.known if isinstance(number, Value) else number


def plain(number: Index) -> Index:
    """A constant as a Python integer, on which arithmetic leaves no ops behind."""
    return number if (constant := known(number)) is None else constant


def plus(first: Index, second: Index) -> Index:
    return second if known(first) == 0 else first + second


def times(first: Index, second: Index) -> Index:
    return 0 if 0 in (known(first), known(second)) else plain(first) * plain(second)


def _divided(number: Index, divisor: Index) -> tuple[Index, Index]:
    if isinstance(number, int):
        if isinstance(divisor, int):
            return divmod(number, divisor)
        number = divisor.builder.index(number)
    return number // divisor, number % divisor


def as_unsigned_index(held: Value) -> Value:
    bits = held.bits_as(INTEGERS_BY_BYTES[det.element_bytes(held.type)])
    return bits.resize(i64).cast("index_cast", det.index)


@dataclass(frozen=True)
class Side:
    """Where the rows of a matrix lie, or its columns."""

    axes: tuple[Axis, ...]
    """A position counts through them, the last fastest. All but the first have elements."""
    first: Index = 0
    """The position that counts as 0."""

    @staticmethod
    def of(*axes: Axis) -> Side:
        """With as few axes as will do."""
        listed = [Axis(plain(size), plain(stride)) for size, stride in axes]
        *outer, inner = [axis for axis in listed if known(axis.size) != 1] or listed[-1:]
        merged = [inner]
        for axis in reversed(outer):
            size, stride = known(merged[0].size), known(merged[0].stride)
            if size is not None and stride is not None and known(axis.stride) == size * stride:
                merged[0] = Axis(times(axis.size, size), stride)
            else:
                merged.insert(0, axis)
        return Side(tuple(merged))

    @property
    def stride(self) -> Index:
        return self.axes[-1].stride

    @property
    def period(self) -> int:
        """The length of the stretches within which `stride` holds, or 0 if it always does."""
        return 0 if len(self.axes) == 1 else known(self.axes[-1].size) or 1

    def offset(self, count: Index, step: int = 1) -> Index:
        """The bytes to position `count * step`."""
        position, offset = plain(count), 0
        if known(self.first) != 0:
            position, step = plus(times(position, step), self.first), 1
        for size, stride in reversed(self.axes[1:]):
            if known(position) == 0:
                return offset
            if isinstance(size, int) and step % size == 0:
                step //= size
                continue
            position, within = _divided(times(position, step), size)
            offset, step = plus(offset, times(within, stride)), 1
        return plus(offset, times(position, times(self.axes[0].stride, step)))


@dataclass(frozen=True)
class Matrix:
    buffer: Value
    offset: Index
    """In bytes, as are all strides."""
    type: Attribute
    rows: Side
    cols: Side
    is_global: bool = False
    """If so the program chose the strides, and two elements might share bytes."""

    @staticmethod
    def of(operand: TileBuffer | GlobalMatrix) -> Matrix:
        if isinstance(operand, GlobalMatrix):
            part = operand.part
            sides = Side.of(*part.row_axes), Side.of(*part.col_axes)
            held = held_type(operand.element, part.element_bytes)
            return Matrix(operand.array, part.offset, held, *sides, is_global=True)
        layout = operand.layout
        down, across, *inner = (stride * layout.element_bytes for stride in layout.strides)
        rows, cols = (
            Side.of(Axis(size // cell, outer), Axis(cell, within))
            for size, cell, outer, within in zip(
                (layout.rows, layout.cols), layout.cell, (down, across), inner, strict=True
            )
        )
        return Matrix(operand.elements, 0, operand.type, rows, cols)

    @staticmethod
    def dense(buffer: Value, width: Index | None = None) -> Matrix:
        """A buffer in row-major order, in rows as long as its last dimension or else `width`."""
        size = det.element_bytes(buffer.type)
        if width is None:
            width = buffer.builder.dim(buffer, len(shape_of(buffer.ssa)) - 1)
        rows, cols = Side.of(Axis(0, times(width, size))), Side.of(Axis(width, size))
        return Matrix(buffer, 0, buffer.element, rows, cols)

    @property
    def element_bytes(self) -> int:
        return det.element_bytes(self.type)

    @property
    def transposed(self) -> Matrix:
        return replace(self, rows=self.cols, cols=self.rows)

    @property
    def first_row_repeated(self) -> Matrix:
        offset = plus(self.offset, self.rows.offset(0))
        return replace(self, offset=offset, rows=Side.of(Axis(0, 0)))

    def every(self, step: int) -> Matrix:
        """Every so many columns of a matrix without boxes."""
        ((size, stride),) = self.cols.axes
        return replace(self, cols=Side.of(Axis(size, stride * step)))

    def from_(self, row: Index, col: Index, *, steps: Sequence[int] = (1, 1)) -> Matrix:
        """The part from this row and column on, each counted in its step."""
        offset, sides = self.offset, list[Side]()
        for side, count, step in zip((self.rows, self.cols), (row, col), steps, strict=True):
            sizes = [known(axis.size) or 0 for axis in side.axes[1:]]
            whole, factor = math.prod(sizes), known(count)
            is_whole = whole and step * (1 if factor is None else factor) % whole == 0
            if is_whole and known(side.first) == 0:
                offset = plus(offset, side.offset(count, step))
                sides.append(side)
            else:
                sides.append(replace(side, first=plus(side.first, times(count, step))))
        return replace(self, offset=offset, rows=sides[0], cols=sides[1])

    def offset_of(self, row: Index, col: Index, *, steps: Sequence[int] = (1, 1)) -> Index:
        to_row = plus(self.offset, self.rows.offset(row, steps[0]))
        return plus(to_row, self.cols.offset(col, steps[1]))

    def window(self, offset: Index, *shape: Index) -> Value:
        return self.buffer.builder.window(self.buffer, offset, self.type, shape)

    def load(self, row: Index, col: Index) -> Value:
        return self.buffer.builder.load(self.window(self.offset_of(row, col), 1), 0)

    def store(self, element: Value, row: Index, col: Index) -> None:
        place = self.window(self.offset_of(row, col), 1)
        self.buffer.builder.store(element.bits_as(self.type), place, 0)


def matrix(x: Operands, role: str) -> Matrix:
    return Matrix.of(x.roles[role])
