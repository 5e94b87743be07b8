"""Other shapes of a group, over which a tile would divide."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from ...dialects import det
from ...dialects.walks import ops_in
from ..indexing import Indexing

_MOST_SHOWN = 3


class _Geometry(NamedTuple):
    change: float
    """The factor by which it is larger or smaller."""
    items: Sequence[int]
    tile: Sequence[int]
    groups: float
    """As a multiple of the present number."""

    def __str__(self) -> str:
        share = det.share_of_items(math.prod(self.tile), math.prod(self.items))
        cost = "as many groups" if self.groups == 1 else f"{self.groups:.3g} times the groups"
        return f"{crossed(self.items)} items ({crossed(self.tile)}: {share}, {cost})"


def crossed(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape))


def better_geometries(loop: det.GroupForOp, tile: Sequence[int]) -> str:
    """Names the nearest groups that differ in one dimension."""
    nearest = sorted(_dividing(loop, tile))[:_MOST_SHOWN]
    if not nearest:
        return "no change to one dimension of the group would divide"
    return f"it would divide over {' or '.join(map(str, nearest))}"


def _dividing(loop: det.GroupForOp, tile: Sequence[int]) -> Iterator[_Geometry]:
    """A tile that moves on by so much for each item of a group grows with it, keeping its halo."""
    items, variables = loop.launch.item_shape, loop.body.block.args
    for dim in range(-len(items), 0):
        step = _step_between_groups(variables[dim], loop) if -dim <= len(tile) else 0
        growth, uneven = divmod(step, items[dim])
        for count in () if uneven else range(1, det.MAX_GROUP_SIZE + 1):
            new_items, new_tile = list(items), list(tile)
            new_items[dim] = count
            if growth:
                new_tile[dim] += int(growth) * (count - items[dim]) * tile[dim] // loop.shape[dim]
            size, ratio = math.prod(new_items), items[dim] / count
            if size <= det.MAX_GROUP_SIZE and min(new_tile) > 0 and math.prod(new_tile) % size == 0:
                yield _Geometry(max(ratio, 1 / ratio), new_items, new_tile, ratio if growth else 1)


def _step_between_groups(variable: SSAValue, loop: det.GroupForOp) -> float:
    """How many of the variable's steps lie between the tiles of neighbouring groups."""
    indexing, groups = Indexing(), loop.launch.group_variables
    for result in (result for op in ops_in(loop) for result in op.results):
        terms = indexing.polynomial(result).terms if result.type == det.index else {}
        for group in groups if (variable,) in terms else ():
            if (group,) in terms:
                return abs(terms[group,] / terms[variable,])
    return 0
