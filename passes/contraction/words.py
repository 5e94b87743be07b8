"""From a right side without scales to packed words: [piece, word, column].

A piece is one block of one panel, and pieces follow one another as the side lies in memory.
Each function hands `store` a vector of words and its place, and gives the greater demand.
"""

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.dialects.builtin import IntegerType, i32

from ...dialects import det
from ...dialects.formats import I2
from ..builder import Index
from ..shuffles import concatenated, transposed
from ..value import Value
from .arithmetic import Arithmetic

_SQUARE = 8
_MOST_WORDS = 16
"""Of one line at a time: they fill a line of the cache, which may not last until a second visit."""

type Store = Callable[[Value, Index, Index, Index], None]
type Corner = tuple[Value, Value, Value]
"""The batch, the first block and the first column."""


def words_of_rows(
    arithmetic: Arithmetic, corner: Corner, width: int, store: Store, most: Value, pieces: Index = 1
) -> Value:
    """[batch, K, N] has its columns side by side already, so whole rows interleave."""
    b, (batch, block, column), cells = most.builder, corner, arithmetic.cells_per_word
    matrix = Value(b, arithmetic.rhs.codes)

    def pack_word(word: Value, panel: Value, most: Value) -> list[Value]:
        first = column + panel * width
        depths = (block * arithmetic.block_size + word * cells + cell for cell in range(cells))
        rows = [_load(matrix, batch, depth, first, lanes=width) for depth in depths]
        rows, most = _prepared(arithmetic, rows, most)
        store(_zipped([row.resize(IntegerType(32 // cells)) for row in rows]), panel, word, 0)
        return [most]

    def pack_words(word: Value, most: Value) -> list[Value]:
        return b.fold(pieces, [most], partial(pack_word, word))

    return b.fold(arithmetic.words, [most], pack_words)[0]


def words_of_lines(
    arithmetic: Arithmetic, corner: Corner, width: int, store: Store, most: Value, pieces: Index = 1
) -> Value:
    """[batch, N, K] is made of words already, so squares of them are transposed."""
    b, (batch, block, column) = most.builder, corner
    lines, words = Value(b, arithmetic.rhs.codes), min(arithmetic.words, _MOST_WORDS)
    lanes = words * (4 if arithmetic.rhs.element is I2 else arithmetic.cells_per_word)
    deep = arithmetic.words // words

    def pack_squares(first: Value, piece: Value, along: Value, most: Value) -> list[Value]:
        start = ((block + piece) * deep + along) * lanes
        loaded = [
            _load(lines, batch, column + first + line, start, lanes=lanes)
            for line in range(_SQUARE)
        ]
        cells, most = _prepared(arithmetic, loaded, most)
        for at in range(0, words, _SQUARE):
            square = [each.bits_as(i32).shuffle(range(at, at + _SQUARE)) for each in cells]
            for word, row in enumerate(transposed(square), at):
                store(row, piece, along * words + word, first)
        return [most]

    def pack_lines(band: Value, most: Value) -> list[Value]:
        def pack_piece(piece: Value, most: Value) -> list[Value]:
            return b.fold(deep, [most], partial(pack_squares, band * _SQUARE, piece))

        return b.fold(pieces, [most], pack_piece)

    return b.fold(width // _SQUARE, [most], pack_lines)[0]


def _load(matrix: Value, *place: Value, lanes: int) -> Value:
    return matrix.builder.load(matrix, *place, lanes=lanes, clip=True, descend=True)


def _prepared(
    arithmetic: Arithmetic, vectors: Sequence[Value], most: Value
) -> tuple[list[Value], Value]:
    """If there is a demand to find, they go as one, since a reduction across lanes is slow."""
    if arithmetic.supply is None:
        return [arithmetic.prepare(arithmetic.rhs, each, None).cells for each in vectors], most
    block, lanes = (
        arithmetic.prepare(arithmetic.rhs, concatenated(vectors), None),
        vectors[0].lanes or 0,
    )
    starts = range(0, len(vectors) * lanes, lanes)
    return [block.cells.shuffle(range(at, at + lanes)) for at in starts], block.demanding(most)


def _zipped(rows: list[Value]) -> Value:
    """Lane n of each row, in turn, makes word n."""
    lanes = rows[0].lanes or 0
    picks = [lane + side for lane in range(lanes) for side in (0, lanes)]
    while len(rows) > 1:
        twice_as_wide = IntegerType(2 * det.BITS[rows[0].element])
        pairs = zip(rows[::2], rows[1::2], strict=True)
        rows = [low.shuffle(picks, high).bits_as(twice_as_wide) for low, high in pairs]
    return rows[0]
