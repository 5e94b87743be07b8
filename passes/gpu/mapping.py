"""`det-map-to-groups`: all work on memory moves into launches."""

import math
from collections.abc import Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from ...dialects import det
from ...dialects.diagnostics import ProgramError
from ...dialects.locations import position_of
from ...dialects.storage import shape_of
from ...dialects.walks import ops_in
from ..builder import Builder, replace
from ..dependence import Dependence
from ..groups.inlining import replace_transfers
from ..value import Value

GROUP_SIZE = 256
MAX_PRIVATE_BYTES = 16 << 10
"""A device sets this much aside for every item that it can hold at once."""

_MOST_ITERATIONS = 1 << 62


class DetMapToGroups(ModulePass):
    """Makes a launch of each outermost parallel loop that is proved independent.

    Iteration i of row-major order becomes item i mod 256 of group i / 256. The loops and branches
    around launches stay with the host, as do sizes and large allocations. Any other access to
    memory goes, in its own order, to a launch of one item, and the host downloads the values
    that it needs from there.
    """

    name = "det-map-to-groups"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        replace_transfers(op)
        for launch in ops_in(op, det.LaunchOp):
            if (large := _beyond_an_item(launch)) is not None:
                expected = f"buffers of constant size, {MAX_PRIVATE_BYTES} bytes in all"
                message = f"expected a work-item to allocate only {expected}, that do not escape"
                raise ProgramError(f"{message}, found another", position_of(large))
        dependence = Dependence(op)
        loops = {
            loop
            for loop in ops_in(op, det.ParallelOp)
            if _fits_an_item(loop) and dependence.is_independent([loop], loop.body.block.args)
        }
        for function in ops_in(op, FuncOp):
            for block in function.body.blocks:
                _map_block(block, loops)


def _beyond_an_item(op: Operation) -> det.AllocOp | None:
    """The first allocation in it that an item's private memory cannot hold."""
    room = MAX_PRIVATE_BYTES
    for alloc in ops_in(op, det.AllocOp):
        shape, users = shape_of(alloc.result), det.users_through_views(alloc.result)
        room -= math.prod(shape) * det.element_bytes(alloc.result.type)
        stays = all(isinstance(user, (det.AccessOp, det.DimOp, *det.VIEWS)) for user in users)
        if DYNAMIC_INDEX in shape or room < 0 or not stays:
            return alloc
    return None


def _fits_an_item(op: Operation) -> bool:
    gives_lanes = all(det.is_lane_type(each) for each in op.result_types)
    return gives_lanes and not ops_in(op, det.LaunchOp) and _beyond_an_item(op) is None


def _map_block(block: Block, loops: set[det.ParallelOp]) -> None:
    serial: list[Operation] = []
    for op in list(block.ops):
        has_loops = not loops.isdisjoint(ops_in(op, det.ParallelOp))
        if op is not block.last_op and not has_loops and _fits_an_item(op):
            # What can neither fault nor see the run's values stays ahead of it, with the host.
            follows = any(each.owner in serial for each in det.values_taken_by(op))
            is_plain = isinstance(op, det.DetOp) and not op.regions and not op.may_fault()
            if _has_access(op) or (serial and (follows or not is_plain)):
                serial.append(op)
            continue
        _launch_one_item(serial)
        serial = []
        if isinstance(op, det.ParallelOp) and op in loops:
            _launch_loop(op)
        elif not isinstance(op, det.LaunchOp):
            for inner in (inner for region in op.regions for inner in region.blocks):
                _map_block(inner, loops)


def _has_access(op: Operation) -> bool:
    return bool(ops_in(op, det.AccessOp))


def _move(b: Builder, ops: Sequence[Operation]) -> None:
    for op in ops:
        op.detach()
        b.place(op)


def _launch_loop(loop: det.ParallelOp) -> None:
    b = Builder(loop)
    counts, total = list[Value](), b.index(1)
    for count in reversed(b.wrap(loop.counts)):
        # No run lasts for so many iterations, and more could wrap around to few.
        counts.append(count.max(0).min(b.index(_MOST_ITERATIONS) // total.max(1)))
        total = total * counts[-1]

    def run(iteration: Value) -> None:
        for variable, count in zip(reversed(loop.body.block.args), counts, strict=True):
            outer = iteration // count if variable.index else None
            own = iteration if outer is None else iteration - outer * count
            variable.replace_all_uses_with(own.ssa)
            iteration = outer or iteration
        _move(b, list(loop.body.block.ops)[:-1])

    with b.launch([total.ceil_div(GROUP_SIZE)], [GROUP_SIZE]) as ((group,), (item,), _):
        iteration = group * GROUP_SIZE + item
        b.branch(iteration < total, lambda: run(iteration))
    replace(loop, [])


def _launch_one_item(ops: Sequence[Operation]) -> None:
    if not ops:
        return
    following = ops[-1].next_op
    assert following is not None
    b, inside = Builder(following), {each for op in ops for each in ops_in(op)}
    b.location = ops[0].location
    cells: dict[SSAValue, Value] = {
        result: b.alloc(det.element_of(result.type), [det.lanes_of(result.type) or 1])
        for op in ops
        for result in op.results
        if any(use.operation not in inside for use in result.uses)
    }
    with b.launch([1], [1]):
        _move(b, ops)
        for result, cell in cells.items():
            b.store(Value(b, result), cell, 0)
    launch = following.prev_op
    assert launch is not None
    for result, cell in cells.items():
        copy = b.load(b.download(cell), 0, lanes=det.lanes_of(result.type))
        result.replace_uses_with_if(copy.ssa, lambda use: not launch.is_ancestor(use.operation))
