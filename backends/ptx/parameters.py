"""How the values that a launch takes from outside travel in its kernel's parameters."""

from collections.abc import Iterator

from xdsl.dialects.builtin import i1

from ...dialects import det
from ..emitter import captures_of
from ..fields import Field, fields_of
from ..llvm.untyped import IRType
from ..llvm.values import I8, I64, lane_type, shaped
from ..offload import Parameter


class Parameters:
    def __init__(self, launch: det.LaunchOp) -> None:
        self.constants, self.values = captures_of(launch)
        self.words = Parameter.SIZE + sum(map(_words, self._fields()))

    def _fields(self) -> Iterator[Field]:
        return (field for value in self.values for field in fields_of(value.type))

    def places(self) -> Iterator[tuple[Field, int, IRType]]:
        """Each field, its first word, and its type there. Owners stay with the host."""
        word = int(Parameter.SIZE)
        for field in self._fields():
            yield field, word, _held_type(field)
            word += _words(field)


def _held_type(field: Field) -> IRType:
    if field.role != "lanes":
        return I64
    is_mask = det.element_of(field.holder) == i1
    return shaped(I8, det.lanes_of(field.holder)) if is_mask else lane_type(field.holder)


def _words(field: Field) -> int:
    if field.role != "lanes":
        return int(field.role != "owner")
    return -(-det.element_bytes(field.holder) * (det.lanes_of(field.holder) or 1) // 8)
