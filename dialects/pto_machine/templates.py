"""Records of nested tuples, parted into what is fixed and the numbers that a run fills in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, cast

_rebuild: Callable[[type, list[Any]], Any] = cast(Any, tuple).__new__
"""Makes a tuple of this class, named or not."""


@dataclass(frozen=True)
class Hole:
    """Where a number goes."""

    most: int | None = None
    """A limit that the number is known to keep."""


def map_leaves(tree: Any, change: Callable[[Any], Any]) -> Any:
    """The same tuples, named or not, around changed leaves."""
    if not isinstance(tree, tuple):
        return change(tree)
    branches = cast(tuple[Any, ...], tree)
    changed = [map_leaves(branch, change) for branch in branches]
    return _rebuild(type(branches), changed)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(tree, found.append)
    return found


def filler(template: Any) -> Callable[[Iterator[Any]], Any]:
    """Puts numbers in the holes, in order. Branches without holes are shared, not rebuilt."""
    if isinstance(template, Hole):
        return next
    if not any(isinstance(leaf, Hole) for leaf in leaves(template)):
        return lambda _: template
    kind, branches = cast(Any, type(template)), [filler(branch) for branch in template]
    return lambda numbers: _rebuild(kind, [branch(numbers) for branch in branches])


def fill(template: Any, numbers: Iterator[Any]) -> Any:
    return filler(template)(numbers)
