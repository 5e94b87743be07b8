"""Sums of rows as numbers, 32 trits at a time.

With one added to each trit, a row is an ordinary number in base three, too large by H = 11…1. The
sum is then a + b − H, and binary arithmetic on pairs of bits does both steps, as it does for BCD.
The carry of the first step and the borrow of the second together make the trit that is carried.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from xdsl.dialects.builtin import i8, i16, i32, i64
from xdsl.ir import Attribute

from ...dialects import det, trit
from ...dialects.trit_packings import OVERFLOW
from ..builder import Builder, Index
from ..value import Value
from .lanewise import from_digits, low_bits, to_digits
from .rows import (
    LOOSE_TRITS,
    WORD_BYTES,
    WORD_TRITS,
    Operands,
    Result,
    as_index,
    bits_through,
    top_bit,
)

_SEGMENT_WORDS = 128


def _add_words(a: Value, b: Value, carry: Value, borrow: Value) -> list[Value]:
    """The sum, and then the carry and the borrow out of each pair, in its high bit."""
    ones = low_bits(a)
    # With one more, a pair overflows just when its digits reach three.
    x, y = to_digits(a) + ones, to_digits(b)
    raw = x + y + carry
    carries = (x & y) | ((x | y) & ~raw)
    total = raw - ((~carries >> 1) & ones)
    raw = total - ones - borrow
    borrows = (~total & ones) | ((~total | ones) & raw)
    # A pair that borrowed took four where a digit takes three.
    return [from_digits(raw - ((borrows >> 1) & ones)), carries, borrows]


def _split(carried: Value) -> list[Value]:
    wide = carried.cast("extsi", i64)
    return [wide.max(0), (0 - wide).max(0)]


def _joined(carry: Value, borrow: Value) -> Value:
    return (carry - borrow).resize(i8)


class _Piece(NamedTuple):
    """Of a row's last word. A clipped store of the whole would take as long as the sum."""

    type: Attribute
    is_there: Value
    start: Value
    shift: Value


def _pieces(start: Value, end: Value) -> Iterator[_Piece]:
    count = end - start
    for each in (i64, i32, i16, i8):
        size = det.element_bytes(each)
        before = count & -2 * size
        yield _Piece(
            each, (count & size).ne(0), start + before, (before * 8).cast("index_cast", i64)
        )


class _Sum:
    def __init__(self, b: Builder, operands: Operands, result: Result) -> None:
        self._b, self._operands = b, operands
        self._target = result.view(operands.rows, operands.width)
        self._last_word = (operands.length.max(1) - 1) // WORD_TRITS
        self._top = top_bit(operands.length)
        self._used = bits_through(self._top)
        self._pieces = list(_pieces(self._last_word * WORD_BYTES, operands.width))

    def _step(self, row: Value, word: Value, state: Sequence[Value]) -> list[Value]:
        """What a last word reads of the next row cannot reach the trits below."""
        lhs, rhs = (self._operands.word(each, row, word) for each in self._operands.buffers)
        return _add_words(lhs, rhs, *state)

    def _carries_out(self, row: Value, end: Value, count: int) -> Value:
        """From the `count` words before `end`, for carries in of −1, 0 and +1."""

        def take(number: Value, *state: Value) -> list[Value]:
            return [each >> 63 for each in self._step(row, end - count + number, state)[1:]]

        start = _split(self._b.constant([-1, 0, 1, 1], det.with_lanes(i8, 4)))
        return _joined(*self._b.fold(count, start, take))

    def _look_ahead(self, row: Value, segment: Value) -> Value:
        """The last word nearly always decides, whatever is carried into it."""
        carries_out = partial(self._carries_out, row, (segment + 1) * _SEGMENT_WORDS)
        guess = carries_out(1)
        is_decided = guess.lane(0).eq(guess.lane(2))
        return self._b.branch(is_decided, lambda: [guess], lambda: [carries_out(_SEGMENT_WORDS)])[0]

    def _add_whole_words(
        self, row: Value, first: Value, count: Index, carried: Value
    ) -> list[Value]:
        def take(number: Value, *state: Value) -> list[Value]:
            total, *outs = self._step(row, word := first + number, state)
            self._b.store(total.bits_as(i8), self._target, row, word * WORD_BYTES)
            return [each >> 63 for each in outs]

        return self._b.fold(count, _split(carried), take)

    def _add_last_word(self, row: Value, state: Sequence[Value]) -> Value:
        total, *outs = self._step(row, self._last_word, state)
        for piece in self._pieces:
            self._b.branch(piece.is_there, partial(self._store, piece, total & self._used, row))
        return _joined(*(each.apply("shrui", self._top) & 1 for each in outs))

    def _store(self, piece: _Piece, word: Value, row: Value) -> None:
        part = word.apply("shrui", piece.shift & 63).resize(piece.type)
        self._b.store(part.bits_as(i8), self._target, row, piece.start)

    def run(
        self, carry_in: Callable[[Value], Value], finish: Callable[[Value, Value], None]
    ) -> None:
        """`carry_in(row)` gives a row's first carry, and `finish(row, carry)` takes its last."""
        b, rows = self._b, self._operands.rows
        # The segments before the last are whole.
        whole = self._last_word // _SEGMENT_WORDS
        first, has_trits = whole * _SEGMENT_WORDS, self._operands.length > 0
        tables, carries = b.alloc(i8, [rows, whole, 4]), b.alloc(i8, [rows, whole])
        with b.parallel(rows, whole) as (row, segment):
            b.store(self._look_ahead(row, segment), tables, row, segment, 0)
        with b.parallel(rows) as (row,):

            def pass_on(segment: Value, carried: Value) -> list[Value]:
                b.store(carried, carries, row, segment)
                return [b.load(tables, row, segment, as_index(carried + 1))]

            (carried,) = b.fold(whole, [carry_in(row)], pass_on)
            state = self._add_whole_words(row, first, self._last_word - first, carried)
            finish(row, has_trits.select(self._add_last_word(row, state), carried))
        with b.parallel(rows, whole) as (row, segment):
            carried = b.load(carries, row, segment)
            self._add_whole_words(row, segment * _SEGMENT_WORDS, _SEGMENT_WORDS, carried)


def lower_add(b: Builder, op: trit.AddOp) -> list[Value]:
    lhs, rhs, length = b.wrap(op.operands)
    operands = Operands([lhs, rhs], length)
    operands.check()
    result = Result(b, op.result, operands.shape)

    def expect_no_carry(row: Value, carried: Value) -> None:
        b.require(carried.eq(0), "value", OVERFLOW, length, row, as_index(carried, "extsi"))

    _Sum(b, operands, result).run(lambda _: b.constant(0, i8), expect_no_carry)
    return [result.seal()]


def lower_add_carry(b: Builder, op: trit.AddCarryOp) -> list[Value]:
    lhs, rhs, carry_in, length = b.wrap(op.operands)
    b.require_shape("a carry", b.shape(lhs)[:-1], b.shape(carry_in))
    operands = Operands([lhs, rhs], length)
    operands.check()
    given = b.view(b.open(carry_in)[0], [operands.rows])
    LOOSE_TRITS.scan(given)
    result, carry = Result(b, op.result, operands.shape), Result(b, op.carry_out, operands.leading)
    carry_out = carry.view(operands.rows)
    _Sum(b, operands, result).run(
        partial(b.load, given), lambda row, carried: b.store(carried, carry_out, row)
    )
    return [result.seal(), carry.seal()]
