"""What happens to elements on their way out of the accumulator."""

from collections.abc import Callable
from functools import partial

from xdsl.dialects.builtin import f32, i32, i64

from ..value import Value
from .conversion import convert
from .copies import Combine
from .elements import is_float
from .matrices import Matrix, matrix
from .numbers import Number
from .operands import Operands

_COLUMN_FACTOR_MASK = -1 << 13
_OFFSET_BIT, _OFFSET_WIDTH, _SIGNED_BIT = 5, 9, 14
_SHIFT_MASK = 15
"""These fields lie in the upper half of a quant word, and the factor in the lower."""


def outgoing(x: Operands, target: str) -> tuple[list[Matrix], Combine]:
    """What a move of tile `a` reads, and how it makes elements of the target's type from that."""
    a, sources = x.tile("a"), [matrix(x, "a")]
    if a.memory != "acc":
        is_copy = a.layout.element_bytes == matrix(x, "d").element_bytes
        return sources, partial(convert, source=a.element, target=a.element if is_copy else target)
    relu = x.roles.get("relu") or x.op.option("reluPreMode") == "normal_relu"
    scale = partial(_quantize, a.element, target, _relu if relu else lambda number: number.held)
    if "fp" in x.roles:

        def by_column(held: Value, words: Value) -> Value:
            low, high = _halves(words.bits_as(x.tile("fp").bits.element).resize(i64))
            return scale(held, low & _COLUMN_FACTOR_MASK, high)

        return [*sources, matrix(x, "fp").first_row_repeated], by_column
    if "quant" in x.roles:
        if (word := x.scalar("quant")).element == f32:
            low, high = word.bits_as(i32), x.b.constant((target == "i8") << _SIGNED_BIT, i32)
        else:
            low, high = _halves(word.cast("extsi", i64))
        return sources, partial(scale, low=low, high=high)

    def convert_only(held: Value) -> Value:
        held = _relu(Number(held, a.element)) if relu else held
        return convert(held, a.element, target, saturates=not is_float(a.element))

    return sources, convert_only


def _halves(words: Value) -> tuple[Value, Value]:
    return words.resize(i32), (words >> 32).resize(i32)


def _relu(number: Number) -> Value:
    return number.apply("max", number.constant(0)).held


def _quantize(
    source: str, target: str, clamp: Callable[[Number], Value], held: Value, low: Value, high: Value
) -> Value:
    if (source, target) == ("i32", "i16"):
        shifted = held.apply("shrsi", (high & _SHIFT_MASK) + 1)
        return convert(clamp(Number(shifted, source)), source, target, saturates=True)
    scaled = convert(held, source, "f32") * low.bits_as(f32)
    if target not in ("i8", "ui8"):
        saturates = target not in ("f32", "bf16")
        return convert(clamp(Number(scaled, "f32")), "f32", target, saturates=saturates)
    offset = (high << 32 - _OFFSET_BIT - _OFFSET_WIDTH).apply("shrsi", 32 - _OFFSET_WIDTH)
    shifted = clamp(Number(scaled + offset.cast("sitofp", f32), "f32"))
    signed, unsigned = (convert(shifted, "f32", each, saturates=True) for each in ("i8", "ui8"))
    return (high & 1 << _SIGNED_BIT).ne(0).select(signed, unsigned)
