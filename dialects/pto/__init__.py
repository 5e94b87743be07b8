"""Tile programs for Ascend NPUs, in the syntax of PTOAS.

The ops are rows of `tile_table.py`, `core_table.py` and `scalar.py`, which name their roles.
"""

from xdsl.ir import Dialect

from .attributes import ATTRIBUTES, ENUMS, PIPE_OF_OP_CLASS, EnumAttr
from .constants import constant_of
from .elements import element_bytes, element_name
from .ops import OLDER_OPS, OPS, ROWS, PTOOp, TileOp, create
from .refusals import PTOOmissions
from .scalar import as_arith
from .target import set_target, target_of
from .tile_types import MEMORIES, MultiTileType, TileFields, TileType
from .types import (
    HANDLES,
    TYPES,
    EventArrayType,
    LocalArrayType,
    PartitionViewType,
    PointerType,
    StructType,
    TensorViewType,
    ViewFields,
    ViewType,
)

PTO = Dialect("pto", [*OPS.values(), *OLDER_OPS], [*TYPES, *ATTRIBUTES], [PTOOmissions()])

__all__ = [
    "ENUMS",
    "HANDLES",
    "MEMORIES",
    "OPS",
    "PIPE_OF_OP_CLASS",
    "PTO",
    "ROWS",
    "EnumAttr",
    "EventArrayType",
    "LocalArrayType",
    "MultiTileType",
    "PTOOp",
    "PartitionViewType",
    "PointerType",
    "StructType",
    "TensorViewType",
    "TileFields",
    "TileOp",
    "TileType",
    "ViewFields",
    "ViewType",
    "as_arith",
    "constant_of",
    "create",
    "element_bytes",
    "element_name",
    "set_target",
    "target_of",
]
