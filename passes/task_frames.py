"""Where suspended tasks keep their scalars and vectors."""

from collections.abc import Collection

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Attribute, SSAValue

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
            alloc.operands = [self._count.ssa, self.outer.index(len(self._slots[value_type])).ssa]
            self.outer.place(alloc)

    def _place(self, value: SSAValue) -> list[Value]:
        outer, lanes = self.outer, det.lanes_of(value.type)
        if value.type not in self._allocs:
            shape = [DYNAMIC_INDEX, DYNAMIC_INDEX, *([lanes] if lanes else [])]
            self._allocs[value.type] = det.AllocOp.create(
                result_types=[MemRefType(det.element_of(value.type), shape)],
                location=outer.location,
            )
        slots = self._slots.setdefault(value.type, {})
        slot = outer.index(slots.setdefault(value, len(slots)))
        buffer = Value(outer, self._allocs[value.type].result)
        return [buffer, self.task, slot, *([outer.index(0)] if lanes else [])]
