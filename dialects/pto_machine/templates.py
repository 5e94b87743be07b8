"""Records of nested tuples, parted into what is fixed and the numbers that a run fills in."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast


class Hole(NamedTuple):
    """Where a number goes."""


def map_leaves(tree: Any, change: Callable[[Any], Any]) -> Any:
    """The same tuples, named or not, around changed leaves. A `Hole` is a leaf."""
    if not isinstance(tree, tuple) or isinstance(tree, Hole):
        return change(tree)
    branches = cast(tuple[Any, ...], tree)
    changed = [map_leaves(branch, change) for branch in branches]
    return tuple.__new__(type(branches), changed)


def fill(template: Any, numbers: Iterator[Any]) -> Any:
    return map_leaves(template, lambda leaf: next(numbers) if isinstance(leaf, Hole) else leaf)
