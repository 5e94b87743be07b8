"""What an operand or a result may be, and what each role is unless its op says otherwise."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

from xdsl.dialects.builtin import (
    IndexType,
    VectorType,
    f32,
    i1,
    i16,
    i32,
    i64,
)
from xdsl.ir import Attribute

from .elements import ELEMENTS
from .tile_types import MEMORIES, MultiTileType, TileType
from .types import (
    HANDLES,
    EventArrayType,
    LocalArrayType,
    PartitionViewType,
    PointerType,
    StructType,
    TensorViewType,
    ViewType,
)


@dataclass(frozen=True)
class Kind:
    description: str
    admits: Callable[[Attribute], bool]
    only: Attribute | None = None
    name: str = ""


def _exactly(only: Attribute, spelling: str) -> Kind:
    return Kind(spelling, lambda found: found == only, only)


def _instance(description: str, *classes: type) -> Kind:
    return Kind(description, lambda found: isinstance(found, classes))


def _tile_in(memories: list[str]) -> Kind:
    description = f"a tile in {' or '.join(memories)}"
    return Kind(description, lambda found: isinstance(found, TileType) and found.loc in memories)


def _elements(description: str, names: str, *, or_index: bool = False) -> Kind:
    """Those whose spelling matches `names`."""
    admitted = {each for spelling, each in ELEMENTS.items() if re.fullmatch(names, spelling)}
    return Kind(description, admitted.union([IndexType()] * or_index).__contains__)


_KINDS = {
    "tile": _instance("a tile", TileType),
    "multi": _instance("a multi-buffer", MultiTileType),
    "ptr": _instance("a pointer", PointerType),
    "view": _instance("a view", ViewType),
    "tensor": _instance("a tensor view", TensorViewType),
    "part": _instance("a partition view", PartitionViewType),
    "array": _instance("a local array", LocalArrayType),
    "events": _instance("an array of flag ids", EventArrayType),
    "struct": _instance("a struct", StructType),
    "int": _elements("an integer", "[su]?i.*"),
    "whole": _elements("a signless integer or index", "i.*", or_index=True),
    "float": _elements("a float", "b?f.*"),
    "number": _elements("a number", "[^!].*", or_index=True),
    "scalar": _elements("a scalar", ".*", or_index=True),
    "index": _exactly(IndexType(), "index"),
    "i1": _exactly(i1, "i1"),
    "i32": _exactly(i32, "i32"),
    "i64": _exactly(i64, "i64"),
    "f32": _exactly(f32, "f32"),
    "counts": _exactly(VectorType(i16, [4]), "vector<4xi16>"),
    **{name: _exactly(handle, f"!pto.{name}") for name, handle in HANDLES.items()},
}


@cache
def kind_named(name: str) -> Kind:
    """A key of the table above, a memory for a tile in it, or several of those joined by `|`."""
    names = name.split("|")
    kinds = [_KINDS[each] for each in names if each not in MEMORIES]
    if memories := [each for each in names if each in MEMORIES]:
        kinds.insert(0, _tile_in(memories))
    if len(kinds) == 1:
        return replace(kinds[0], name=name)
    description = " or ".join(kind.description for kind in kinds)
    return Kind(description, lambda found: any(kind.admits(found) for kind in kinds), name=name)


# A role that is not here is a vec tile.
USUAL_KINDS = {
    role: kind
    for kind, roles in {
        "number": "s",
        "scalar": "value",
        "index": "row col valid_row valid_col shape strides offsets sizes indices index dim slot "
        "event_id buf_id",
        "i64": "addr quant aiv_subblockid",
        "i32": "c2v_consumer_buf v2c_consumer_buf k0 k1",
        "ptr": "ptr gm_slot_buffer",
        "tile": "tile",
        "scaling": "fp sa sb",
        "bias": "bias",
        "tensor": "gm_slot_tensor",
        "view": "view signal group",
        "tile|tensor": "entry",
        "pipe": "pipe",
        "async_session": "session",
    }.items()
    for role in roles.split()
}
