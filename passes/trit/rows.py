"""Tensors as matrices of rows, and the checks that every op makes of packed operands."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import or_
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX, i8, i32
from xdsl.ir import SSAValue

from ...dialects import det
from ...dialects import trit_packings as words
from ...dialects.storage import shape_of
from ...dialects.trit_packings import BASE243, CANONICAL, Packing
from ..builder import Builder, Index
from ..tensors import alloc_parts, product
from ..value import Value

CHUNK_BYTES = 64
"""What one iteration of a loop over bytes takes: a cache line."""


def as_index(byte: Value, extend: str = "extui") -> Value:
    return byte.cast(extend, i32).cast("index_cast", det.index)


def rows_of(b: Builder, tensor: Value) -> Value:
    *leading, width = b.shape(tensor)
    return b.view(b.open(tensor)[0], [product(b, leading), width])


def as_one_row(b: Builder, buffer: Value) -> Value:
    return b.view(buffer, [1, product(b, b.shape(buffer))])


class Result:
    """A new tensor of the result's type."""

    def __init__(self, b: Builder, result: SSAValue, shape: Sequence[Value]) -> None:
        self._b, self._type, self._shape = b, result.type, shape
        if shape and (declared := shape_of(result)[-1]) != DYNAMIC_INDEX:
            b.require_shape("rows", [declared], shape[-1:])
        (self.buffer,) = alloc_parts(b, result.type, shape)

    def view(self, *shape: Index) -> Value:
        return self._b.view(self.buffer, shape)

    def seal(self) -> Value:
        return self._b.seal([self.buffer], self._type, self._shape)


class Rule(NamedTuple):
    """Which bytes are valid. Zero always is, so a clipped load passes."""

    marks: Callable[[Value], Value]
    """Not zero where a byte is invalid."""
    messages: Sequence[str]
    """One for each operand."""
    extend: str = "extui"

    def check_chunk(
        self, sources: Sequence[Value], row: Value, start: Value, chunks: Sequence[Value]
    ) -> None:
        """Tests whole vectors, which were loaded from there. Only a fault looks at each byte."""
        b = start.builder

        def find_first() -> None:
            with b.loop(chunks[0].lanes or 0) as lane:
                at = row * b.dim(sources[0], 1) + start + lane
                for source, message in zip(sources, self.messages, strict=True):
                    byte = b.load(source, row, start + lane, clip=True)
                    found = as_index(byte, self.extend)
                    b.require(self.marks(byte).eq(0), "value", message, at, found)

        b.branch(reduce(or_, map(self.marks, chunks)).reduce("ori").ne(0), find_first)

    def scan(self, *buffers: Value, visit: Callable[..., None] | None = None) -> None:
        """Checks buffers of one size, and calls `visit(start, *chunks)` on the way."""
        b = buffers[0].builder
        sources = [as_one_row(b, buffer) for buffer in buffers]
        with b.parallel(b.dim(sources[0], 1).ceil_div(CHUNK_BYTES)) as (chunk,):
            start = chunk * CHUNK_BYTES
            chunks = [b.load(each, 0, start, lanes=CHUNK_BYTES, clip=True) for each in sources]
            self.check_chunk(sources, b.index(0), start, chunks)
            if visit is not None:
                visit(start, *chunks)


def _above(limit: int, byte: Value) -> Value:
    return byte.apply("maxui", limit) - limit


_MARKS: dict[Packing, Callable[[Value], Value]] = {
    CANONICAL: lambda byte: byte & ~(byte + byte) & 0xAA,
    BASE243: partial(_above, 3**5 - 1),
}
LOOSE_TRITS = Rule(lambda byte: _above(2, byte + 1), [words.BAD_TRIT], "extsi")


class Operands:
    """Packed tensors whose sizes have been checked. Their bytes and padding come next."""

    def __init__(self, tensors: Sequence[Value], length: Value, packing: Packing = CANONICAL):
        b, self.length, self._packing = length.builder, length, packing
        self._names = words.operand_names(len(tensors))
        b.require(length > -1, "shape", words.BAD_LENGTH, length)
        wanted: Value = packing.byte_count(length)
        for name, tensor in zip(self._names, tensors, strict=True):
            found = b.shape(tensor)[-1]
            b.require(found.eq(wanted), "shape", words.BAD_WIDTH % name, wanted, length, found)
        self.shape = *self.leading, self.width = b.shape(tensors[0])
        b.require_shape("the right operand", self.leading, b.shape(tensors[-1])[:-1])
        self.rows = product(b, self.leading)
        self.buffers = [b.view(b.open(each)[0], [self.rows, self.width]) for each in tensors]
        messages = [words.BAD_BYTE % (packing.valid_byte, name) for name in self._names]
        self.rule = Rule(_MARKS[packing], messages)

    def check(self) -> None:
        self.rule.scan(*self.buffers)
        self.check_padding()

    def map_into(self, result: Result, formula: Callable[..., Value]) -> None:
        """Checks the bytes on the way. The rows run together, padding and all."""
        b = self.length.builder
        target = as_one_row(b, result.buffer)

        def compute(start: Value, *chunks: Value) -> None:
            b.store(formula(*chunks), target, 0, start, clip=True)

        self.rule.scan(*self.buffers, visit=compute)

    def is_clean(self, last_byte: Value) -> Value:
        """Whether the digits above the used ones, if there are any, are those of zero trits."""
        b, packing = last_byte.builder, self._packing
        is_clean, used = last_byte.eq(last_byte), self.length % packing.per_byte
        for count in range(1, packing.per_byte):
            place = packing.radix**count
            above_least = last_byte - packing.zero_byte // place * place
            is_clean = used.eq(count).select(b.compare("ult", above_least, place), is_clean)
        return is_clean

    def check_padding(self) -> None:
        b = self.length.builder
        with b.parallel((self.length % self._packing.per_byte).eq(0).select(0, self.rows)) as place:
            for name, buffer in zip(self._names, self.buffers, strict=True):
                last = b.load(buffer, *place, self.width - 1)
                message = words.BAD_PADDING % name
                b.require(self.is_clean(last), "value", message, *place, as_index(last))


def on_words(formula: Callable[..., Value], *chunks: Value) -> Value:
    """Processors shift wider lanes more cheaply than bytes."""
    return formula(*(chunk.bits_as(i32) for chunk in chunks)).bits_as(i8)
