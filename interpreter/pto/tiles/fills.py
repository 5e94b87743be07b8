"""Ops that make a tile's elements from scalars."""

import numpy as np

from ...philox import philox
from ..conversion import elements_of
from ..elements import Array
from ..memories import Data
from .operands import Meaning, Run

_LANES = 64
_WORDS = 4


def _expand_scalar(run: Run) -> None:
    value = run.scalar("s", run.tile("d").element).values
    run.write("d", Data(np.broadcast_to(value, (run.rows, run.cols))))


def _count(run: Run) -> None:
    """Row 0 only. It wraps."""
    start = run.scalar("s", run.tile("d").element).values
    steps = np.arange(run.cols).astype(start.dtype)
    run.write("d", Data(start - steps if run.op.option("descending") else start + steps))


def _triangle(run: Run) -> None:
    diagonals = np.arange(run.cols) - np.arange(run.rows)[:, None]
    limit = run.scalar("s", "i64").values
    is_inside = diagonals >= limit if run.op.option("upperOrLower") else diagonals <= limit
    run.write("d", Data(elements_of(is_inside.astype(np.int64), run.tile("d").element)))


def _random(run: Run) -> None:
    """Rows are cut into chunks of 256 columns, which are numbered in row-major order.

    Column `64 × w + lane` of chunk n is word w of Philox4x32 at the 128-bit counter
    `c + n × stride / 4 + lane`, where `stride` is the elements from one row to the next.
    """
    k0, k1, *start = (
        run.scalar(role, "ui32").values.item() for role in ("k0", "k1", "c0", "c1", "c2", "c3")
    )
    d, chunks = run.tile("d"), -(-run.cols // (_WORDS * _LANES))
    carry = np.arange(run.rows * chunks)[:, None] * (d.layout.cols // _WORDS) + np.arange(_LANES)
    counter: list[Array] = []
    for word in start:
        carry, low = np.divmod(carry + word, 1 << 32)
        counter.append(low)
    words = philox(counter, (k0, k1), run.op.option("rounds"))
    run.write("d", Data(words.swapaxes(1, 2).reshape(run.rows, -1)[:, : run.cols]))


MEANINGS: dict[str, Meaning] = {
    "texpands": _expand_scalar,
    "tci": _count,
    "ttri": _triangle,
    "trandom": _random,
}
