"""Ops that move elements about within and between tiles, as bits."""

import numpy as np

from ..elements import Array
from ..memories import Data
from .marks import chosen, derived, interleaved, joined, moved
from .moves import padding
from .operands import Meaning, Run


def _fill_pad(run: Run) -> None:
    d, valid = run.tile("d"), run.read("a")
    run.write("d", padding(d.element, d.pad, *d.shape))
    run.write("d", valid)


def _transpose(run: Run) -> None:
    run.write("d", moved(np.transpose, run.read("a")))


def _valid_rows(run: Run, roles: str) -> list[Data]:
    """The valid columns of each of these roles that is present, in the rows of `d`."""
    present = (role for role in roles if role in run.roles)
    return [run.read(role, cols=run.tile(role).cols) for role in present]


def _concatenate(run: Run) -> None:
    """As far as the valid region of `d` goes."""
    run.write("d", joined(_valid_rows(run, "ab"), 1).at(np.s_[:, : run.cols]))


def _concatenate_counted(run: Run) -> None:
    """As on a device, a count is in bytes of its own type, so an i32 of 12 means 3 elements.

    It is read as unsigned, and clipped to its source's valid width. The rest of `d` stays.
    """
    na, nb = (run.read(role, cols=1) for role in ("na", "nb"))
    from_a, from_b = _elements(na, run.tile("a").cols), _elements(nb, run.tile("b").cols)
    a, b, old = (run.read(role) for role in "abd")
    column = np.arange(run.cols)
    shifted = b.at((np.arange(run.rows)[:, None], np.maximum(column - from_a, 0)))
    result = chosen(column < from_a, a, chosen(column < from_a + from_b, shifted, old))
    run.write("d", derived(result.values, result, na, nb))


def _elements(counts: Data, most: int) -> Array:
    size = counts.values.itemsize
    return np.minimum(counts.values.view(f"u{size}").astype(np.int64) // size, most)


def _interleave(run: Run) -> None:
    both = interleaved(run.read("a"), run.read("b"))
    run.write("d", both.at(np.s_[:, : run.cols]))
    run.write("d1", both.at(np.s_[:, run.cols :]))


def _deinterleave(run: Run) -> None:
    """Of the sources' valid columns. Each output stops at its own valid width."""
    both = joined(_valid_rows(run, "ab"), 1)
    for first, role in enumerate(("d", "d1")):
        run.write(role, both.at(np.s_[:, first : 2 * run.tile(role).cols : 2]))


MEANINGS: dict[str, Meaning] = {
    "tfillpad": _fill_pad,
    "ttrans": _transpose,
    "tconcat": _concatenate,
    "tconcatidx": _concatenate_counted,
    "tinterleave": _interleave,
    "tdeinterleave": _deinterleave,
}
