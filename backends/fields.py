"""How a `det` value is spread over machine values, in the order that `frame.py` describes."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Attribute

from ..dialects import det
from ..dialects.storage import is_stored, part_types, shape_of


class Field(NamedTuple):
    role: Literal["lanes", "data", "owner", "size"]
    holder: Attribute
    """The type of the scalar, vector, buffer or tensor that it belongs to."""
    declared: int | None = None
    """A size that the type states."""


def fields_of(value_type: Attribute) -> Iterator[Field]:
    """A value that lives in a register of its own, such as a tile, has none."""
    if det.is_lane_type(value_type):
        yield Field("lanes", value_type)
        return
    if det.is_buffer_type(value_type):
        yield from (Field("data", value_type), Field("owner", value_type))
    for size in shape_of(value_type):
        yield Field("size", value_type, None if size == DYNAMIC_INDEX else size)
    for part in part_types(value_type) if is_stored(value_type) else ():
        yield from fields_of(part)
