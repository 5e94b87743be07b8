"""The run of a group as loops over its items, cut wherever the items meet."""

from collections.abc import Collection, Generator, Sequence
from contextlib import contextmanager
from functools import partial

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, Region, SSAValue

from ...dialects import det
from ...dialects.walks import ops_in
from ..builder import Builder
from ..task_frames import FramedCopy, Frames
from ..value import Value
from .dealing import number_of

_MAX_DEPTH = 16


def loop_over_items(b: Builder, launch: det.LaunchOp, stops: Collection[Operation]) -> None:
    """A stop is a barrier, or an op for the group to run once. None lies in an `scf.while`."""
    outer, start, loops = Builder(launch), Block(), Block()
    with outer.inside(start), b.inside(loops):
        frames = Frames(outer, outer.index(launch.group_size), outer.index(0))
        splitter = _Splitter(launch, b, frames, det.with_holders(stops, launch))
        splitter.run(launch.body)
        splitter.spill()
        frames.allocate()
    for op in (*start.ops, *loops.ops):
        op.detach()
        b.place(op)


class _Splitter(FramedCopy):
    """Outside the loops it stands for item 0, whose counts and conditions are those of all."""

    def __init__(
        self, launch: det.LaunchOp, b: Builder, frames: Frames, stops: Collection[Operation]
    ) -> None:
        super().__init__(launch, b, frames, stops)
        self._launch = launch
        self._at_hand.update(dict.fromkeys(launch.item_variables, frames.task.ssa))
        self._depths: dict[SSAValue, int] = {}
        for op in ops_in(launch):
            is_pure = isinstance(op, det.DetOp) and not op.TOUCHES_MEMORY
            buffers = [each for each in op.operands if not det.is_lane_type(each.type)]
            is_pure &= not any(launch.is_ancestor(buffer.owner) for buffer in buffers)
            if is_pure and op.result_types == (det.index,):
                depths = (self._depths.get(operand, 0) for operand in op.operands)
                self._depths[op.results[0]] = 1 + max(depths, default=0)

    def run(self, region: Region, targets: Sequence[SSAValue] = ()) -> None:
        """What the region yields goes to `targets`."""
        pending: list[Operation] = []
        for op in region.block.ops if region.blocks else ():
            if op.next_op is None:
                self._in_each_item(pending, targets, op.operands)
            elif op in self._stops:
                carried = op.body.block.args[1:] if isinstance(op, det.ForOp) else ()
                self._in_each_item(pending, carried, op.operands[1 : 1 + len(carried)])
                self._in_group(op)
                pending = []
            elif not isinstance(op, det.ConstantOp):
                pending.append(op)

    def _in_each_item(
        self, ops: Sequence[Operation], targets: Sequence[SSAValue], sources: Sequence[SSAValue]
    ) -> None:
        if ops or targets:
            with self._items():
                for op in ops:
                    self._copy(op)
                self._assign(targets, sources)

    @contextmanager
    def _items(self) -> Generator[None]:
        launch, frames, first = self._launch, self._frames, self._frames.task
        self._b.location = launch.location
        with self._b.parallel(*launch.item_shape) as point, self._scope():
            # What the group has fetched for itself came from item 0, and is the same in all.
            self._at_hand.update(zip(launch.item_variables, (v.ssa for v in point), strict=True))
            frames.task = number_of(point, launch.item_shape)
            yield
        frames.task = first

    def _in_group(self, op: Operation) -> None:
        b = self._b
        b.location = op.location
        if isinstance(op, det.ForOp):
            variable, *carried = op.body.block.args
            with b.loop(self._fetch(op.count)) as position, self._scope():
                self._at_hand[variable] = position.ssa
                self.run(op.body, carried)
        elif isinstance(op, scf.IfOp):
            b.branch(self._fetch(op.cond), *(partial(self._arm, r, op) for r in op.regions))
        elif not isinstance(op, det.BarrierOp):
            self._copy(op)

    def _arm(self, region: Region, branch: scf.IfOp) -> None:
        with self._scope():
            self.run(region, branch.results)

    def _recover(self, value: SSAValue) -> Value:
        """An index is computed again, so that what was proved of it can be proved of the copy."""
        op = value.owner
        is_cheap = self._depths.get(value, _MAX_DEPTH) < _MAX_DEPTH
        if not is_cheap or not isinstance(op, Operation) or isinstance(op, det.ConstantOp):
            return super()._recover(value)
        self._copy(op)
        return self._fetch(value)
