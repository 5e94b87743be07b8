"""The choice between a group copy and a loop in each item."""

import logging
import math
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp, i1
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.traits import is_side_effect_free

from ...dialects import det
from ...dialects.diagnostics import REMARKS
from ...dialects.locations import position_of
from ...dialects.storage import shape_of
from ...dialects.walks import ops_in
from ..builder import Builder, replace
from ..dependence import is_inside
from ..indexing import Indexing
from ..value import Value
from .dealing import deal
from .geometries import better_geometries, crossed


class DetGroupCopies(ModulePass):
    """Turns each `det.group_for` into a group load or store, or else into a loop in each item.

    The first needs a body that only copies between a whole tile and a box, a whole number of
    elements for each item, and a contiguous box. Unless the box is proved to be in bounds, a
    group whose box is not runs the loop, which keeps its clipping or its first fault. For a loop
    that cannot be a copy, `t81-opt` prints a remark that says why, and which groups would divide.
    """

    name = "det-group-copies"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for loop in ops_in(op, det.GroupForOp):
            _choose(loop)
            replace(loop, [])


class _Copy(NamedTuple):
    outer: det.AccessOp
    tile: det.AccessOp


def _choose(loop: det.GroupForOp) -> None:
    b, launch = Builder(loop), loop.launch
    copy = _as_copy(loop)
    *rows, columns = loop.shape
    shape = (*rows, columns * _lanes(copy.tile)) if copy else loop.shape
    outer = [shape_of(op.buffer) for op in ops_in(loop, det.AccessOp) if _is_outer(op, launch)]
    divides = math.prod(shape) % launch.group_size == 0
    obstacles: list[str] = []
    if any(len(whole) >= len(shape) and not det.is_contiguous(shape, whole) for whole in outer):
        obstacles.append("rows strided")
    if copy is None:
        obstacles.append("the body is not a plain copy")
    elif not _is_whole_tile(copy.tile, loop, shape):
        obstacles.append("not a whole tile")
    elif not _walks_a_box(copy.outer, loop):
        obstacles.append("the indices do not walk a box")
    if copy and divides and not obstacles:
        _copy_together(b, copy, loop, shape)
        return
    deal(b, loop, launch)
    share = det.share_of_items(math.prod(shape), launch.group_size)
    remark = f"kept a loop in each item: {crossed(shape)} over {crossed(launch.item_shape)} items"
    advice = [] if divides else [better_geometries(loop, shape)]
    parts = "; ".join([share, *obstacles, *advice])
    logging.getLogger(REMARKS).info("%s: remark: %s: %s", position_of(loop), remark, parts)


def _lanes(access: det.AccessOp) -> int:
    return det.lanes_of(access.value_type) or 1


def _is_outer(access: det.AccessOp, launch: det.LaunchOp) -> bool:
    return not is_inside(det.root_of(access.buffer), [launch])


def _as_copy(loop: det.GroupForOp) -> _Copy | None:
    """Its two accesses, if it does no more than move values in or out of shared memory."""
    launch, (*ops, _) = loop.launch, loop.body.block.ops
    match [op for op in ops if not (isinstance(op, det.DetOp) and is_side_effect_free(op))]:
        case [det.LoadOp() as load, det.StoreOp() as store] if store.value is load.result:
            copy = _Copy(load, store) if _is_outer(load, launch) else _Copy(store, load)
        case _:
            return None
    is_shared = det.root_of(copy.tile.buffer) in launch.shared
    return copy if is_shared and _is_outer(copy.outer, launch) else None


def _walks_a_box(access: det.AccessOp, loop: det.GroupForOp) -> bool:
    """Whether the loop's variables step through the trailing dimensions, and change no more."""
    variables, indexing = loop.body.block.args, Indexing()
    moving = set[SSAValue](variables)
    for op in loop.body.block.ops:
        moving.update(() if moving.isdisjoint(op.operands) else op.results)
    steps = [indexing.polynomial(variable) for variable in variables]
    steps[-1] *= _lanes(access)
    leading = len(access.indices) - len(steps)
    return leading >= 0 and all(
        moving.isdisjoint((indexing.polynomial(index) - step).values())
        for index, step in zip(access.indices, [*[0] * leading, *steps], strict=True)
    )


def _is_whole_tile(access: det.AccessOp, loop: det.GroupForOp, shape: Sequence[int]) -> bool:
    declared, rank, indexing = shape_of(access.buffer), len(shape), Indexing()
    return (
        DYNAMIC_INDEX not in declared
        and declared[-rank:] == tuple(shape)
        and _walks_a_box(access, loop)
        and all(indexing.in_bounds(access, dim) for dim in range(len(declared))[-rank:])
    )


def _copy_together(b: Builder, copy: _Copy, loop: det.GroupForOp, shape: Sequence[int]) -> None:
    at_start: dict[SSAValue, SSAValue] = dict.fromkeys(loop.body.block.args, b.index(0).ssa)
    for op in loop.body.block.ops:
        if op.results and op not in copy:
            b.place(op.clone(at_start))
    outer, tile = (Value(b, access.buffer) for access in copy)
    corner, place = (b.wrap([at_start.get(i, i) for i in access.indices]) for access in copy)
    place = place[: -len(shape)]
    box = [*[1] * (len(corner) - len(shape)), *shape]
    fits, indexing = b.constant(1, i1), Indexing()
    for buffer, starts, lengths in ((outer, corner, box), (tile, place, [1] * len(place))):
        for dim, (start, length) in enumerate(zip(starts, lengths, strict=True)):
            if not indexing.fits(start.ssa, length, buffer.ssa, dim):
                inside = (start > -1) & (start <= b.dim(buffer, dim) - length)
                fits = inside if fits.known else fits & inside
    together = b.group_load if isinstance(copy.outer, det.LoadOp) else b.group_store
    launch = loop.launch
    b.branch(fits, lambda: together(outer, corner, tile, place), lambda: deal(b, loop, launch))
