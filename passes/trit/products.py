"""Dot products of packed rows, and the matmul of packed weights."""

from collections.abc import Callable
from functools import partial

from xdsl.dialects.builtin import i8, i16, i64
from xdsl.ir import SSAValue

from ...dialects import det, trit
from ...dialects.formats import I2, I8
from ...dialects.trit_packings import CANONICAL, MAX_DEPTH, TOO_DEEP
from ..builder import Builder, Index
from ..keeping import keep, keepable_arguments
from ..products import ProductShape, contract, seal_result
from ..tensors import product
from ..value import Value
from .lanewise import multiply, to_digits
from .rows import WORD_BYTES, WORD_TRITS, Operands, Result, bits_through, on_words, top_bit, up_to

_VECTOR_BYTES = 32
# A byte's four digits add up to 8 at most, and sums of this many still fit a byte.
_SEGMENT_VECTORS = 31
# All the digits of a row of so few words add up to a byte.
_SHORT_WORDS = 3

_RUN_ROWS = 64


def _digit_sums(a: Value, b: Value) -> Value:
    """In each byte, four products plus four."""
    digits = to_digits(multiply(a, b))
    nibbles = (digits & 0x33333333) + ((digits >> 2) & 0x33333333)
    return (nibbles + (nibbles >> 4)) & 0x0F0F0F0F


def lower_dot(b: Builder, op: trit.DotOp) -> list[Value]:
    lhs, rhs, length = b.wrap(op.operands)
    operands = Operands([lhs, rhs], length)
    result = Result(b, op.result, operands.leading)
    ways = (
        partial(way, b, operands, result.view(operands.rows))
        for way in (_dot_by_words, _dot_by_vectors)
    )
    b.branch((length > 0) & (length <= _SHORT_WORDS * WORD_TRITS), *ways)
    operands.check_padding()
    return [result.seal()]


def _dot_by_words(b: Builder, operands: Operands, totals: Value) -> None:
    """The rows run together until only their bytes are left to add."""
    width, byte_sums = operands.width, b.alloc(i8, b.shape(operands.buffers[0]))
    operands.map_into(byte_sums, partial(on_words, _digit_sums))
    last, trits = (width - 1) // WORD_BYTES, width * CANONICAL.per_byte
    used, excess = bits_through(top_bit(trits)), trits.cast("index_cast", i64)
    with b.parallel(operands.rows) as (row,):

        def add_word(word: Value, sums: Value) -> list[Value]:
            return [sums + operands.word(byte_sums, row, word)]

        start = operands.word(byte_sums, row, last) & used
        (sums,) = b.fold(last.min(_SHORT_WORDS - 1), [start], add_word)
        # The highest byte of this product is the sum of all eight.
        b.store(((sums * 0x0101010101010101) >> 56) - excess, totals, row)


def _dot_by_vectors(b: Builder, operands: Operands, totals: Value) -> None:
    vectors = operands.width.ceil_div(_VECTOR_BYTES)
    grid = operands.rows, vectors.ceil_div(_SEGMENT_VECTORS)
    partial_sums = b.alloc(i16, grid)
    with b.parallel(*grid) as (row, segment):
        first = segment * _SEGMENT_VECTORS
        count = (vectors - first).min(_SEGMENT_VECTORS)

        def add_vector(number: Value, sums: Value) -> list[Value]:
            start = (first + number) * _VECTOR_BYTES
            at = row * operands.width + start
            left, right = operands.rule.load(operands.buffers, at, _VECTOR_BYTES)
            return [sums + on_words(_digit_sums, left, up_to(operands.width - start, right))]

        (sums,) = b.fold(count, [b.constant(0, det.with_lanes(i8, _VECTOR_BYTES))], add_vector)
        excess = (count * (_VECTOR_BYTES * CANONICAL.per_byte)).cast("index_cast", i16)
        b.store(sums.resize(i16).reduce("addi") - excess, partial_sums, row, segment)
    with b.parallel(operands.rows) as (row,):

        def add_segment(segment: Value, total: Value) -> list[Value]:
            return [total + b.load(partial_sums, row, segment).cast("extsi", i64)]

        b.store(b.fold(grid[1], [b.constant(0, i64)], add_segment)[0], totals, row)


def _greatest(b: Builder, count: Index, byte_at: Callable[[Value], Value]) -> Value:
    def take(number: Value, most: Value) -> list[Value]:
        return [most.apply("maxui", byte_at(number))]

    return b.fold(count, [b.constant(0, i8)], take)[0]


def _check_weights_once(b: Builder, argument: SSAValue, weights: Operands) -> None:
    """Reading them all again would take as long as a product with one row."""
    (buffer,) = weights.buffers

    def summarize() -> list[Value]:
        weights.rule.scan(buffer)
        # In two rounds, since one work-item would take longer than the product.
        runs = (weights.rows * weights.width.min(1)).ceil_div(_RUN_ROWS)
        partial_results, greatest = b.alloc(i8, [runs]), b.alloc(i8, [])
        with b.parallel(runs) as (run,):
            most = _greatest(
                b, _RUN_ROWS, lambda row: weights.last_byte(buffer, run * _RUN_ROWS + row)
            )
            b.store(most, partial_results, run)
        b.store(_greatest(b, runs, lambda run: b.load(partial_results, run)), greatest)
        return [greatest]

    # Where the padding starts depends on the activations, but the greatest last byte tells.
    (greatest,) = keep(b, argument, summarize)
    b.branch(~weights.is_clean(b.load(greatest)), weights.check_padding)


def lower_matmul(b: Builder, op: trit.MatmulOp) -> list[Value]:
    activations, packed = b.wrap(op.operands)
    *leading, depth = b.shape(activations)
    b.require(depth <= MAX_DEPTH, "shape", TOO_DEEP, depth)
    weights = Operands([packed], depth)
    if op.weights in keepable_arguments(op):
        _check_weights_once(b, op.weights, weights)
    else:
        weights.check()
    one, columns = b.index(1), weights.rows
    shape = ProductShape(
        (one, product(b, leading), depth), (one, depth, columns), [*leading, columns]
    )
    sides = [
        b.view(b.open(activations)[0], shape.lhs),
        b.view(weights.buffers[0], [1, columns, weights.width]),
    ]
    sums = contract(b, ("wrap", CANONICAL.per_byte), (I8.name, I2.name), sides, shape)
    return [seal_result(b, sums, op.result.type, shape)]
