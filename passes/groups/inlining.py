"""Launches and transfers as plain loops."""

from collections.abc import Collection, Sequence
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, i64
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from ...dialects import det
from ...dialects.storage import shape_of
from ...dialects.walks import ops_in
from ..builder import Builder, replace
from ..convert_scf_to_det import ConvertScfToDet
from ..det_resume_tasks import resume
from ..indexing import Indexing
from ..tensors import product
from ..value import Value
from .dealing import deal, number_of, point_of
from .dots import DotFunctions, split_dots
from .item_loops import loop_over_items

# LLVM's value numbering takes a round for each loop of a constant count, and aborts at 100.
_MOST_CUTS = 32


class DetInlineLaunches(ModulePass):
    """Turns each launch into a parallel loop over its groups, and each transfer into a copy loop.

    The code from one barrier or dot to the next becomes a loop over the items. A loop or branch
    around a barrier cuts those loops further, which could reorder faults. So where there is one,
    and the launch may fault, the items become tasks instead, which is slower. So they do in a
    launch with more than 32 barriers and dots.
    """

    name = "det-inline-launches"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ConvertScfToDet().apply(ctx, op)
        functions = DotFunctions(op)
        for launch in ops_in(op, det.LaunchOp):
            _inline(launch, functions)
        replace_transfers(op)


def replace_transfers(root: Operation) -> None:
    """Makes each upload and download a new buffer, and each transfer a loop."""
    for transfer in ops_in(root, det.TransferOp):
        replace(transfer, [_copy_of(Value(Builder(transfer), transfer.source))])
    for transfer in ops_in(root, det.WriteBackOp):
        source, target = (b := Builder(transfer)).wrap(transfer.operands)
        b.require_shape("a buffer", b.shape(source), b.shape(target))
        # The two may overlap.
        _copy_of(_copy_of(source), into=target)
        replace(transfer, [])


def _copy_of(source: Value, into: Value | None = None) -> Value:
    b = source.builder
    shape = b.shape(source)
    target, count = into or b.alloc_as(source.type, shape), product(b, shape)
    flat_source, flat_target = b.view(source, [count]), b.view(target, [count])
    with b.parallel(count) as (position,):
        b.store(b.load(flat_source, position), flat_target, position)
    return target


def _inline(launch: det.LaunchOp, functions: DotFunctions) -> None:
    for loop in ops_in(launch, det.GroupForOp):
        deal(Builder(loop), loop, launch)
        replace(loop, [])
    indexing = Indexing()
    may_fault = any(map(indexing.may_fault, ops_in(launch)))
    for copy in ops_in(launch, det.GroupCopyOp):
        _copy_in_first_item(copy)
    stops = [*ops_in(launch, det.BarrierOp), *split_dots(launch, functions)]
    is_straight = all(stop.parent_op() is launch for stop in stops)

    b = Builder(launch)
    with b.parallel(*b.wrap(launch.group_counts)) as group:
        shared = [b.alloc_as(buffer.type, shape_of(buffer)) for buffer in launch.shared]
        arguments = (*launch.group_variables, *launch.shared)
        for argument, value in zip(arguments, (*group, *shared), strict=True):
            argument.replace_all_uses_with(value.ssa)
        if (is_straight or not may_fault) and len(stops) <= _MOST_CUTS:
            loop_over_items(b, launch, stops)
        else:
            _take_turns(b, launch, stops)
    replace(launch, [])


def _copy_in_first_item(copy: det.GroupCopyOp) -> None:
    b, launch = Builder(copy), copy.launch
    outer, tile = b.wrap([copy.outer, copy.tile])

    def move() -> None:
        with b.parallel(*copy.box) as offsets:
            starts = b.wrap(copy.outer_indices)
            sides: list[Sequence[Value]] = [
                [outer, *(start + offset for start, offset in zip(starts, offsets, strict=True))],
                [tile, *b.wrap(copy.tile_indices), *offsets[-len(copy.tile_shape) :]],
            ]
            source, target = sides if isinstance(copy, det.GroupLoadOp) else sides[::-1]
            b.store(b.load(*source), *target)

    b.branch(number_of(b.wrap(launch.item_variables), launch.item_shape).eq(0), move)
    replace(copy, [])


def _take_turns(b: Builder, launch: det.LaunchOp, stops: Collection[Operation]) -> None:
    """One counter says whose turn it is, so that the last item to a barrier waits there too."""
    turns = b.alloc(i64, [1])

    def pass_turn(here: Builder) -> Value:
        (counter,) = here.adopt([turns])
        turn = here.load(counter, 0)
        here.store(turn + 1, counter, 0)
        return turn

    with b.tasks(launch.group_size) as item:
        point = point_of(item, launch.item_shape)
        for variable, value in zip(launch.item_variables, point, strict=True):
            variable.replace_all_uses_with(value.ssa)
        for op in list(launch.body.block.ops)[:-1]:
            op.detach()
            b.place(op)
        pass_turn(b)
    for stop in stops:
        here = Builder(stop)
        here.wait_until(turns, 0, pass_turn(here) + launch.group_size)
        if not isinstance(stop, det.BarrierOp):
            here.branch(Value(here, item.ssa).eq(0), partial(here.place, stop.clone()))
        replace(stop, [])
    tasks = item.ssa.owner.parent_op()
    assert tasks is not None
    resume(tasks)
