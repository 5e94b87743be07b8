"""What an operand or a result may be, and what each role is unless its op says otherwise."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from xdsl.dialects.builtin import (
    AnyFloat,
    IndexType,
    IntegerType,
    Signedness,
    VectorType,
    f32,
    i1,
    i16,
    i32,
    i64,
)
from xdsl.ir import Attribute

from .elements import is_element
from .types import (
    HANDLES,
    MEMORIES,
    EventArrayType,
    LocalArrayType,
    MultiTileType,
    PartitionViewType,
    PointerType,
    StructType,
    TensorViewType,
    TileType,
    ViewType,
)


class Kind(NamedTuple):
    description: str
    admits: Callable[[Attribute], bool]
    only: Attribute | None = None


def _exactly(only: Attribute, spelling: str) -> Kind:
    return Kind(spelling, lambda found: found == only, only)


def _instance(description: str, *classes: type) -> Kind:
    return Kind(description, lambda found: isinstance(found, classes))


def _tile_in(memories: list[str]) -> Kind:
    description = f"a tile in {' or '.join(memories)}"
    return Kind(description, lambda found: isinstance(found, TileType) and found.loc in memories)


def _is_number(found: Attribute) -> bool:
    is_builtin = isinstance(found, IntegerType | AnyFloat)
    return isinstance(found, IndexType) or (is_builtin and is_element(found))


def _is_whole(found: Attribute) -> bool:
    is_signless = isinstance(found, IntegerType) and found.signedness.data is Signedness.SIGNLESS
    return isinstance(found, IndexType) or (is_signless and is_element(found))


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
    "int": Kind("an integer", lambda found: isinstance(found, IntegerType) and is_element(found)),
    "float": Kind("a float", lambda found: isinstance(found, AnyFloat) and is_element(found)),
    "scalar": Kind("a scalar", lambda found: isinstance(found, IndexType) or is_element(found)),
    "whole": Kind("a signless integer or index", _is_whole),
    "number": Kind("a number", _is_number),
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
        return kinds[0]
    description = " or ".join(kind.description for kind in kinds)
    return Kind(description, lambda found: any(kind.admits(found) for kind in kinds))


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
