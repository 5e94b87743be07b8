"""Sums of rows as numbers, 32 trits at a time.

With one added to each trit, a row is an ordinary number in base three, too large by H = 11…1. The
sum is then a + b − H, and binary arithmetic on pairs of bits does both steps, as it does for BCD.
The carry of the first step and the borrow of the second together make the trit that is carried.
"""

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.dialects.builtin import i8, i64

from ...dialects import det, trit
from ...dialects.trit_packings import OVERFLOW
from ..builder import Builder
from ..value import Value
from .lanewise import from_digits, low_bits, to_digits
from .rows import LOOSE_TRITS, Operands, Result, as_index

_WORD_BYTES = 8
_WORD_TRITS = 32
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


class _Sum:
    def __init__(self, b: Builder, operands: Operands, result: Result) -> None:
        self._b, self._operands = b, operands
        self._target = result.view(operands.rows, operands.width)
        self._words = operands.length.ceil_div(_WORD_TRITS)

    def _step(self, row: Value, word: Value, state: Sequence[Value]) -> list[Value]:
        """A last word reads on into the next row, which cannot reach the trits below."""
        b, start = self._b, row * self._operands.width + word * _WORD_BYTES
        sides = self._operands.buffers
        lhs, rhs = (
            b.load(each, start, lanes=_WORD_BYTES, clip=True).bits_as(i64) for each in sides
        )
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

    def _add_segment(self, row: Value, segment: Value, carried: Value) -> Value:
        b, first = self._b, segment * _SEGMENT_WORDS

        def take(number: Value, *state: Value) -> list[Value]:
            word = first + number
            total, *outs = self._step(row, word, state)
            trits = (self._operands.length - word * _WORD_TRITS).min(_WORD_TRITS)
            top = (trits * 2 - 1).cast("index_cast", i64) & 63
            used = b.constant(-1, i64).apply("shrui", top ^ 63)
            b.store((total & used).bits_as(i8), self._target, row, word * _WORD_BYTES, clip=True)
            return [each.apply("shrui", top) & 1 for each in outs]

        return _joined(*b.fold((self._words - first).min(_SEGMENT_WORDS), _split(carried), take))

    def run(
        self, carry_in: Callable[[Value], Value], finish: Callable[[Value, Value], None]
    ) -> None:
        """`carry_in(row)` gives a row's first carry, and `finish(row, carry)` takes its last."""
        b, rows = self._b, self._operands.rows
        # The segments before the last are whole.
        whole = (self._words.max(1) - 1) // _SEGMENT_WORDS
        tables, carries = b.alloc(i8, [rows, whole, 4]), b.alloc(i8, [rows, whole])
        with b.parallel(rows, whole) as (row, segment):
            b.store(self._look_ahead(row, segment), tables, row, segment, 0)
        with b.parallel(rows) as (row,):

            def pass_on(segment: Value, carried: Value) -> list[Value]:
                b.store(carried, carries, row, segment)
                return [b.load(tables, row, segment, as_index(carried + 1))]

            (carried,) = b.fold(whole, [carry_in(row)], pass_on)
            finish(row, self._add_segment(row, whole, carried))
        with b.parallel(rows, whole) as (row, segment):
            self._add_segment(row, segment, b.load(carries, row, segment))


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
