"""What the emitters of LLVM, C and MLIR do alike within a function."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from xdsl.ir import Block, Operation, SSAValue

from ..dialects import det
from ..dialects.storage import shape_of
from .fields import fields_of
from .lifetimes import last_uses


class Emitter[Emitted](ABC):
    """Knows, for each value, what stands for each of its fields in the output."""

    def __init__(self) -> None:
        self._values: dict[SSAValue, list[Emitted]] = {}

    def __getitem__(self, value: SSAValue) -> Emitted:
        return self._values[value][0]

    def flat(self, *values: SSAValue) -> list[Emitted]:
        return [each for value in values for each in self._values[value]]

    def bind(self, values: Sequence[SSAValue], flat: Sequence[Emitted]) -> None:
        remaining = iter(flat)
        for value in values:
            self._values[value] = [next(remaining) for _ in fields_of(value.type)]

    def emit_open(self, op: det.OpenOp) -> None:
        self.bind(op.parts, self.flat(op.value)[len(shape_of(op.value)) :])

    def emit_block(self, block: Block) -> list[Emitted]:
        """Gives the terminator's operands, each with a reference."""
        return self.emit_ops(last_uses(block))

    def emit_ops(self, ops: Iterable[tuple[Operation, list[SSAValue]]]) -> list[Emitted]:
        """Each comes with the values to release after it."""
        yielded: list[Emitted] = []
        for op, dying in ops:
            if op.next_op is None:
                yielded = self.share(op.operands)
            else:
                self._emit(op)
            for value in dying:
                self._release(value)
        return yielded

    @abstractmethod
    def share(self, values: Sequence[SSAValue]) -> list[Emitted]: ...

    @abstractmethod
    def _emit(self, op: Operation) -> None: ...

    @abstractmethod
    def _release(self, value: SSAValue) -> None:
        """Gives up the value's references, if it came with any."""


def captures_of(*ops: Operation) -> tuple[list[det.ConstantOp], list[SSAValue]]:
    """For ops that are outlined: the constants to repeat inside, and the values to pass."""
    constants: list[det.ConstantOp] = []
    passed: list[SSAValue] = []
    made = {result for op in ops for result in op.results}
    taken = (value for op in ops for value in det.values_taken_by(op) if value not in made)
    for value in dict.fromkeys(taken):
        if isinstance(value.owner, det.ConstantOp) and det.is_lane_type(value.type):
            constants.append(value.owner)
        else:
            passed.append(value)
    return constants, passed
