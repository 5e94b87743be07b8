"""Where suspended tasks keep their scalars and vectors, and code that finds them there."""

from collections import ChainMap
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import contextmanager
from functools import partial

from xdsl.dialects import scf
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from ..dialects import det
from .builder import Builder
from .value import Value


class Frames:
    """One buffer for each type, with a row for each task and a slot in it for each value."""

    def __init__(self, outer: Builder, count: Value, task: Value) -> None:
        """`outer` builds in front of all the tasks, and `task` is the one that runs."""
        self.outer, self.task, self._count = outer, task, count
        self._allocs: dict[Attribute, det.AllocOp] = {}
        self._slots: dict[Attribute, dict[SSAValue, int]] = {}

    def values(self) -> Collection[SSAValue]:
        return [value for slots in self._slots.values() for value in slots]

    def load(self, b: Builder, value: SSAValue) -> Value:
        return b.load(*self._place(value), lanes=det.lanes_of(value.type))

    def store(self, b: Builder, value: SSAValue, content: Value) -> None:
        b.store(content, *self._place(value))

    def allocate(self) -> None:
        """Places the buffers, now that their slots are counted."""
        for value_type, alloc in self._allocs.items():
            alloc.set_operands(
                [self._count.ssa, self.outer.index(len(self._slots[value_type])).ssa]
            )
            self.outer.place(alloc)

    def _place(self, value: SSAValue) -> list[Value]:
        outer, lanes = self.outer, det.lanes_of(value.type)
        if value.type not in self._allocs:
            shape = [DYNAMIC_INDEX, DYNAMIC_INDEX, *([lanes] if lanes else [])]
            self._allocs[value.type] = det.AllocOp.create(
                result_types=[Builder.buffer_type(det.element_of(value.type), shape)],
                location=outer.location,
            )
        slots = self._slots.setdefault(value.type, {})
        slot = outer.index(slots.setdefault(value, len(slots)))
        buffer = Value(outer, self._allocs[value.type].result)
        return [buffer, self.task, slot, *([outer.index(0)] if lanes else [])]


class FramedCopy:
    """Copies a body in pieces. What one piece needs from another goes through the frames."""

    def __init__(
        self, owner: Operation, b: Builder, frames: Frames, stops: Collection[Operation]
    ) -> None:
        """`stops` are the ops at which the body is cut, and those that hold one."""
        self._owner, self._b, self._frames, self._stops = owner, b, frames, stops
        self._at_hand = ChainMap[SSAValue, SSAValue]()
        self._copies: dict[SSAValue, tuple[SSAValue, Value]] = {}

    def spill(self) -> None:
        """Stores each op's result that another piece loads, just after it is computed."""
        for value in self._frames.values():
            if value in self._copies:
                copy, self._frames.task = self._copies[value]
                assert isinstance(copy, OpResult) and copy.op.next_op is not None
                b = Builder(copy.op.next_op)
                self._frames.store(b, value, Value(b, copy))

    @contextmanager
    def _scope(self) -> Generator[None]:
        self._at_hand = self._at_hand.new_child()
        yield
        self._at_hand = self._at_hand.parents

    def _either(self, condition: Value, *arms: Callable[[], Value]) -> Value:
        def scoped(arm: Callable[[], Value]) -> Sequence[Value]:
            with self._scope():
                return [arm()]

        return self._b.branch(condition, *(partial(scoped, arm) for arm in arms))[0]

    def _assign(
        self, targets: Sequence[SSAValue], sources: Sequence[SSAValue], counter: Value | None = None
    ) -> None:
        """All at once. A counter goes to the first target. Buffers are made again instead."""
        moves = [] if counter is None else [(targets[0], counter)]
        for target, source in zip(targets[len(moves) :], sources, strict=True):
            if det.is_lane_type(target.type):
                moves.append((target, self._fetch(source)))
        for target, value in moves:
            self._frames.store(self._b, target, value)

    def _copy(self, op: Operation) -> None:
        copies = {value: self._fetch(value).ssa for value in det.values_taken_by(op)}
        taken = set(copies)
        self._b.place(op.clone(copies))
        task = self._frames.task
        self._copies.update((old, (new, task)) for old, new in copies.items() if old not in taken)
        self._at_hand.update((result, copies[result]) for result in op.results)

    def _fetch(self, value: SSAValue) -> Value:
        """A value of the original body, here."""
        if value not in self._at_hand and self._owner.is_ancestor(value.owner):
            self._at_hand[value] = self._recover(value).ssa
        return Value(self._b, self._at_hand.get(value, value))

    def _recover(self, value: SSAValue) -> Value:
        op = value.owner
        if isinstance(op, det.ConstantOp):
            return self._frames.outer.pure(det.ConstantOp, [], value.type, data=op.data)
        if det.is_lane_type(value.type):
            if isinstance(op, det.ForOp | scf.WhileOp) and op in self._stops:
                # A loop's results are left where its last block would find them.
                value = op.regions[-1].block.args[-len(op.results) :][op.results.index(value)]
            return self._frames.load(self._b, value)
        if isinstance(op, scf.IfOp):
            return self._choose_again(op, value)
        assert isinstance(op, Operation)
        self._copy(op)
        return self._fetch(value)

    def _choose_again(self, choice: scf.IfOp, value: SSAValue) -> Value:
        arms = det.remade_from(value) or []
        # What both arms might need is made once, or a chain of choices would grow exponentially.
        pending = arms.copy()
        while pending:
            if choice.is_ancestor((source := pending.pop()).owner):
                pending += det.remade_from(source) or ()
            else:
                self._fetch(source)
        return self._either(self._fetch(choice.cond), *(partial(self._fetch, arm) for arm in arms))
