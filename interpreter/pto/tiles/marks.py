"""How the mark of bytes that were never written passes from sources to results."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import methodcaller

import numpy as np

from ..elements import Array
from ..memories import Data


def derived(values: Array, *sources: Data) -> Data:
    """Each result depends on the element that each source has in its place, or broadcasts to it."""
    marks = [source.unwritten for source in sources if source.unwritten is not None]
    if not marks:
        return Data(values)
    return Data(values, np.broadcast_to(reduce(np.logical_or, marks), values.shape))


def moved(move: Callable[..., Array], *sources: Data) -> Data:
    """Moves the elements and their marks alike."""
    values = move(*(source.values for source in sources))
    if all(source.unwritten is None for source in sources):
        return Data(values)
    return Data(values, move(*(source.marks for source in sources)))


def chosen(condition: Array, if_true: Data, if_false: Data) -> Data:
    return moved(partial(np.where, condition), if_true, if_false)


def joined(parts: Sequence[Data], axis: int) -> Data:
    return moved(lambda *arrays: np.concatenate(arrays, axis), *parts)


def interleaved(first: Data, second: Data) -> Data:
    """Alternates their columns."""
    rows, cols = first.values.shape
    return reshaped(
        joined([each.at(np.s_[..., None]) for each in (first, second)], 2), rows, 2 * cols
    )


def reshaped(source: Data, *shape: int) -> Data:
    return moved(methodcaller("reshape", shape), source)


def lines(source: Data, axis: int) -> Data:
    """For `derived`, where a result depends on all the elements along an axis."""
    if source.unwritten is None:
        return source
    return Data(source.values, np.logical_or.reduce(source.unwritten, axis, keepdims=True))


def runs(source: Data, length: int) -> Data:
    """For `derived`, where each result in a row depends on a run of that row's elements."""
    if (marks := source.unwritten) is None:
        return source
    return Data(source.values, np.logical_or.reduceat(marks, range(0, marks.shape[1], length), 1))


def zero_like(source: Data) -> Data:
    return Data(np.zeros((), source.values.dtype))
