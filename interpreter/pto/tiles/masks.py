"""Comparing and selecting. Column c of a mask is bit `c % 8` of the row's byte `c / 8`."""

import operator

import numpy as np

from ....dialects.pto.descriptors import Tile
from ..elements import numbers_of
from ..memories import Data
from .marks import chosen, derived, runs
from .operands import Meaning, Run


def _second(run: Run, element: str) -> Data:
    return run.read("b") if "b" in run.roles else run.scalar("s", element)


def compare(run: Run, a: Data) -> Data:
    """Against `b` or `s`, by `cmpMode`. Only `ne` holds for a NaN."""
    element = run.tile("a").element
    b = _second(run, element)
    holds = getattr(operator, run.op.option("cmpMode"))
    return derived(holds(numbers_of(a.values, element), numbers_of(b.values, element)), a, b)


def _as_bytes(mask: Tile) -> Tile:
    """A mask may have wider elements."""
    size, (rows, cols) = mask.layout.element_bytes, mask.shape
    layout = mask.layout._replace(cols=mask.layout.cols * size, element_bytes=1)
    return mask._replace(element="ui8", layout=layout, shape=(rows, cols * size))


def _compare(run: Run) -> None:
    """The last byte of a row is filled up with zeros, and later bytes stay."""
    holds = compare(run, run.read("a"))
    packed = np.packbits(holds.values, axis=1, bitorder="little")
    run.memories.write(_as_bytes(run.tile("d")), derived(packed, runs(holds, 8)))


def _select(run: Run) -> None:
    column = np.arange(run.cols)
    mask = run.memories.read(_as_bytes(run.tile("mask")), run.rows, -(-run.cols // 8))
    mask = mask.at(np.s_[:, column // 8])
    other = _second(run, run.tile("d").element)
    result = chosen((mask.values >> column % 8) & 1, run.read("a"), other)
    run.write("d", derived(result.values, result, mask))


MEANINGS: dict[str, Meaning] = {
    "tcmp": _compare,
    "tcmps": _compare,
    "tsel": _select,
    "tsels": _select,
}
