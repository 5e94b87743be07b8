"""Logic on canonical pairs, whose low bit says "not zero" and whose high bit says "negative"."""

from collections.abc import Callable
from functools import partial

from xdsl.ir import Operation

from ...dialects import det, trit
from ..builder import Builder
from ..value import Value
from .rows import Operands, Result, on_words


def low_bits(word: Value) -> int:
    """The mask of the low bit of each pair."""
    return (1 << det.BITS[word.element]) // 3


def _not(a: Value) -> Value:
    return a ^ ((a & low_bits(a)) << 1)


def _and(a: Value, b: Value) -> Value:
    negative = (a | b) & (low_bits(a) << 1)
    return negative | (negative >> 1) | (a & b)


def _or(a: Value, b: Value) -> Value:
    return (a & b) | (((a ^ (a >> 1)) | (b ^ (b >> 1))) & low_bits(a))


def _xor(a: Value, b: Value) -> Value:
    differences = a ^ b
    negative = ((a >> 1) ^ b) & (differences ^ (b >> 1)) & low_bits(a)
    return (negative << 1) | ((differences | (differences >> 1)) & low_bits(a))


def multiply(a: Value, b: Value) -> Value:
    not_zero = a & b & low_bits(a)
    return not_zero | ((a ^ b) & (not_zero << 1))


def to_digits(word: Value) -> Value:
    """Each trit plus one, which is its pair plus one modulo four."""
    return _not(word) ^ low_bits(word)


def from_digits(word: Value) -> Value:
    return _not(word ^ low_bits(word))


FORMULAS: dict[str, Callable[..., Value]] = {
    trit.NotOp.name: _not,
    trit.AndOp.name: _and,
    trit.OrOp.name: _or,
    trit.XorOp.name: _xor,
    trit.MulOp.name: multiply,
}


def lower_lanewise(b: Builder, op: Operation) -> list[Value]:
    """Zero trits give zero, so the padding stays clean."""
    *tensors, length = b.wrap(op.operands)
    operands = Operands(tensors, length)
    result = Result(b, op.results[0], operands.shape)
    operands.map_into(result.buffer, partial(on_words, FORMULAS[op.name]))
    operands.check_padding()
    return [result.seal()]
