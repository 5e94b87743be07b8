"""The checks that every op makes of packed operands, and the room for its result."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX, i8, i32, i64
from xdsl.ir import SSAValue

from ...dialects import det
from ...dialects import trit_packings as words
from ...dialects.storage import shape_of
from ...dialects.trit_packings import BASE243, CANONICAL, Packing
from ..builder import Builder, Index
from ..tensors import alloc_parts, product
from ..value import Value

WORD_BYTES = 8
WORD_TRITS = WORD_BYTES * CANONICAL.per_byte

_CHUNK_BYTES = 128
_PADDING_LANES = 32


def as_index(byte: Value, extend: str = "extui") -> Value:
    return byte.cast(extend, i32).cast("index_cast", det.index)


def flat(b: Builder, buffer: Value) -> Value:
    return b.view(buffer, [product(b, b.shape(buffer))])


def up_to(count: Value, vector: Value) -> Value:
    """Zeros from that lane on. The vector has fewer than 128."""
    lanes = vector.lanes or 0
    numbers = vector.builder.constant(range(lanes), vector.type)
    return (numbers < count.min(lanes).cast("index_cast", i8)).select(vector, 0)


def top_bit(length: Value) -> Value:
    """The place, within its word, of the last bit of a canonical row that has any."""
    return (length * 2 - 1).cast("index_cast", i64) & 63


def bits_through(top: Value) -> Value:
    return top.builder.constant(-1, i64).apply("shrui", top ^ 63)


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

    def load(self, buffers: Sequence[Value], start: Value, lanes: int) -> list[Value]:
        """A checked vector of each buffer, from an offset that counts through all its rows.

        Reading on past a row's end is faster than stopping, and finds the same first fault.
        """
        b = start.builder
        chunks = [b.load(each, start, lanes=lanes, clip=True) for each in buffers]

        def find_first() -> None:
            with b.loop(lanes) as lane:
                for buffer, message in zip(buffers, self.messages, strict=True):
                    byte = b.load(buffer, start + lane, clip=True)
                    found = as_index(byte, self.extend)
                    b.require(self.marks(byte).eq(0), "value", message, start + lane, found)

        b.branch(reduce(Value.__or__, map(self.marks, chunks)).reduce("ori").ne(0), find_first)
        return chunks

    def scan(self, *buffers: Value, visit: Callable[..., None] | None = None) -> None:
        """Checks flat buffers of one size, and calls `visit(start, *chunks)` on the way."""
        b = buffers[0].builder
        with b.parallel(b.dim(buffers[0], 0).ceil_div(_CHUNK_BYTES)) as (chunk,):
            chunks = self.load(buffers, chunk * _CHUNK_BYTES, _CHUNK_BYTES)
            if visit is not None:
                visit(chunk * _CHUNK_BYTES, *chunks)


def _above(limit: Value | int, byte: Value) -> Value:
    return byte.apply("maxui", limit) - limit


def _not_a_trit(byte: Value) -> Value:
    return _above(2, byte + 1)


_MARKS: dict[Packing, Callable[[Value], Value]] = {
    CANONICAL: lambda byte: (byte >> 1) & ~byte & 0x55,
    BASE243: partial(_above, 3**5 - 1),
}
LOOSE_TRITS = Rule(_not_a_trit, [words.BAD_TRIT], "extsi")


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
        self.buffers = [b.view(b.open(each)[0], [self.rows * self.width]) for each in tensors]
        messages = [words.BAD_BYTE % (packing.valid_byte, name) for name in self._names]
        self.rule = Rule(_MARKS[packing], messages)

    def check(self) -> None:
        self.rule.scan(*self.buffers)
        self.check_padding()

    def map_into(self, buffer: Value, formula: Callable[..., Value]) -> None:
        """Checks the bytes on the way. The rows run together, padding and all."""
        b = self.length.builder
        target = flat(b, buffer)

        def compute(start: Value, *chunks: Value) -> None:
            b.store(formula(*chunks), target, start, clip=True)

        self.rule.scan(*self.buffers, visit=compute)

    def last_byte(self, buffer: Value, row: Value, lanes: int | None = None) -> Value:
        return buffer.builder.load(buffer, (row + 1) * self.width - 1, lanes=lanes, clip=True)

    def _padding_marks(self) -> Callable[[Value], Value]:
        """For a last byte: not zero if a digit above the used ones is not that of a zero trit."""
        b, packing = self.length.builder, self._packing
        least, most = b.constant(0, i8), b.constant(-1, i8)
        for used in range(1, packing.per_byte):
            place, is_so = packing.radix**used, (self.length % packing.per_byte).eq(used)
            least = is_so.select(packing.zero_byte // place * place, least)
            most = is_so.select(place - 1, most)
        return lambda byte: _above(most, byte - least)

    def is_clean(self, last_byte: Value) -> Value:
        return self._padding_marks()(last_byte).eq(0)

    def check_padding(self) -> None:
        """Each vector starts at a row's last byte, and has those of the next rows if they fit."""
        b, is_full = self.length.builder, (self.length % self._packing.per_byte).eq(0)
        marks, pitch = self._padding_marks(), self.width.min(_PADDING_LANES).max(1)
        numbers = b.constant(range(_PADDING_LANES), det.with_lanes(i8, _PADDING_LANES))
        is_last = (numbers % pitch.cast("index_cast", i8)).eq(0).cast("extsi", i8)
        step = b.index(_PADDING_LANES - 1) // pitch + 1
        with b.parallel((is_full.select(0, self.rows) + step - 1) // step) as (group,):
            first = group * step

            def find_first() -> None:
                with b.loop(step.min(self.rows - first)) as number:
                    for name, buffer in zip(self._names, self.buffers, strict=True):
                        last = self.last_byte(buffer, row := first + number)
                        message = words.BAD_PADDING % name
                        b.require(marks(last).eq(0), "value", message, row, as_index(last))

            found = (marks(self.last_byte(each, first, _PADDING_LANES)) for each in self.buffers)
            b.branch((reduce(Value.__or__, found) & is_last).reduce("ori").ne(0), find_first)

    def word(self, buffer: Value, row: Value, number: Value) -> Value:
        """A last word reads on into the next row."""
        start = row * self.width + number * WORD_BYTES
        return buffer.builder.load(buffer, start, lanes=WORD_BYTES, clip=True).bits_as(i64)


def on_words(formula: Callable[..., Value], *chunks: Value) -> Value:
    """Processors shift wider lanes more cheaply than bytes."""
    return formula(*(chunk.bits_as(i32) for chunk in chunks)).bits_as(i8)
