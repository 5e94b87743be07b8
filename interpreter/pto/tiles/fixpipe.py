"""What happens to elements as they leave the accumulator."""

from typing import Any

import numpy as np

from ....dialects.pto.descriptors import Tile
from ..conversion import convert, elements_of
from ..elements import Array, is_integer
from ..memories import Data, Memories
from .arithmetic import operation
from .marks import derived

_COLUMN_WORD = ~np.uint64((1 << 13) - 1)
_SHIFT, _OFFSET, _IS_SIGNED = (32, 4), (37, 9), (46, 1)
"""The fields of a quant word above its factor, as a first bit and a width."""


@np.errstate(all="ignore")
def leave_acc(
    memories: Memories, data: Data, source: str, target: str, quant: Any = None, relu: bool = False
) -> Data:
    """Scales, clamps at zero if `relu`, and rounds to even, in that order.

    Without `quant`, it is `tcvt`, saturating only from i32; and to the same type, a copy.
    Otherwise `quant` is a 64-bit word; or a scaling tile with a word for each column, whose low 13
    bits are ignored; or an f32 scalar, for a word with just that factor and the target's sign.
    With x the f32 product of the element, itself rounded to f32, and the word's low 32 bits:

    | to | result |
    |---|---|
    | 8-bit integer | x plus the signed bits 37-45, in f32; saturated to i8 if bit 46, else to ui8 |
    | i16, from i32 | the element shifted right by 1 plus bits 32-35, and saturated |
    | f32, bf16 | x |
    | any other | x, saturated |
    """
    if quant is None:
        values = operation("relu", source)(data.values) if relu else data.values
        if source != target:
            values = convert(values, source, target, saturate=is_integer(source))
        return derived(values, data)
    words = _words(memories, quant, data.values.shape[1], target)
    return derived(_quantize(data.values, source, target, words.values, relu), data, words)


def _words(memories: Memories, quant: Any, cols: int, target: str) -> Data:
    if isinstance(quant, Tile):
        row = memories.read(quant, 1, cols)
        bits = row.values.view(f"u{row.values.itemsize}")
        return derived(bits.astype(np.uint64) & _COLUMN_WORD, row)
    word = np.array([[quant]])
    if word.dtype == np.float32:
        word = word.view(np.uint32).astype(np.int64) | (target == "i8") << _IS_SIGNED[0]
    return Data(word.astype(np.uint64))


def _field(words: Array, first: int, width: int) -> Array:
    return (words >> first).astype(np.int32) & ((1 << width) - 1)


def _quantize(values: Array, source: str, target: str, words: Array, relu: bool) -> Array:
    if is_integer(source) and target == "i16":
        shifted = values >> (1 + _field(words, *_SHIFT))
        return elements_of(np.maximum(shifted, 0) if relu else shifted, target, saturate=True)
    x = values.astype(np.float32) * words.astype(np.uint32).view(np.float32)
    if is_byte := target in ("i8", "ui8"):
        offset = _field(words, *_OFFSET)
        x += np.where(offset < 256, offset, offset - 512).astype(np.float32)
    if relu:
        x = operation("relu", "f32")(x)
    if not is_byte:
        return convert(x, "f32", target, saturate=target not in ("f32", "bf16"))
    signed, unsigned = (convert(x, "f32", kind, saturate=True) for kind in ("i8", "ui8"))
    return np.where(_field(words, *_IS_SIGNED), signed.view(np.uint8), unsigned)
