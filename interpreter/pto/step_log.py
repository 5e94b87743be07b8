"""Logs the ops that `det-digest-ops` has marked, as `dialects/steps.py` lays out."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...dialects.pto import TileOp
from ...dialects.pto.steps import digested_parts
from ...dialects.pto_machine.actions import Access, TilePart
from ...dialects.steps import STEP_WORDS, mix, term
from .elements import Array
from .memories import Memories, storage
from .tiles import Operands


class LoggedStep:
    """Its place in the log is taken when the op is issued."""

    def __init__(self, share: Array, ordinal: int) -> None:
        start = int(share[0]) * STEP_WORDS + 1
        share[0] += 1
        self._words = share[start : start + STEP_WORDS]
        self._words[:1] = ordinal

    def give(self, scalar: Any) -> None:
        self._words[1:2] = _as_words(np.array([scalar]))

    def around[Result](
        self, op: TileOp, operands: Operands, memories: Memories, run: Callable[[], Result]
    ) -> Result:
        def digest(accesses: Sequence[Access]) -> Array:
            total = np.zeros(1, np.uint64)
            for words in (_as_words(_elements(each, operands, memories)) for each in accesses):
                total = mix(total) + term(words, np.arange(words.size, dtype=np.uint64)).sum()
            return total

        read, written = digested_parts(op, operands.work)
        self._words[2:] = digest(read)
        result = run()
        self._words[1:2] = digest(written)
        return result


def _elements(access: Access, operands: Operands, memories: Memories) -> Array:
    if not isinstance(part := access.part, TilePart):
        return memories.read_global(part, f"u{part.element_bytes}")
    tile = operands.roles[access.role]
    if tile.layout != part.layout:
        tile = storage(tile)
    return memories.read(tile, part.rows, part.cols, part.row, part.col).values


def _as_words(elements: Array) -> Array:
    return elements.reshape(-1).view(f"u{elements.itemsize}").astype(np.uint64)
