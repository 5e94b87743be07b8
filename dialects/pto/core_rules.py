"""What the ops of `core_table.py` require, beyond the kinds of their operands."""

from typing import cast

from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute
from xdsl.traits import IsTerminator

from ..pto_machine.targets import BUFFER_TOKENS, FLAG_IDS
from ..verification import refuse
from .checks import Subject, by_name, may_equal
from .constants import constant_of
from .elements import element_name
from .legal_elements import FP4
from .scalar import scalar_cast
from .tile_types import MultiTileType, TileType
from .type_text import spell_shape
from .types import EventArrayType, LocalArrayType, PointerType, StructType, ViewType

_LINE_BYTES = 32


def _constant_within(op: Subject, role: str, least: int, most: int) -> None:
    number = constant_of(op.values[role]) if role in op else None
    if number is not None and not least <= number <= most:
        refuse(f"{role} from {least} to {most}", number)


def _same_type(op: Subject, role: str, wanted: Attribute) -> None:
    if op.type(role) != wanted:
        refuse(f"{wanted} as {role}", op.type(role))


def _access(op: Subject) -> None:
    _same_type(op, "value" if "value" in op else "result", op.typed("ptr", PointerType).element)


def _cast_pointer(op: Subject) -> None:
    integers = [role for role in ("a", "result") if not isinstance(op.type(role), PointerType)]
    if len(integers) == 2:
        refuse("a pointer on at least one side", f"{op.type('a')} and {op.type('result')}")
    for role in integers:
        _same_type(op, role, i64)


def _one_for_each_dimension(op: Subject, roles: str, rank: int) -> None:
    for role in roles.split():
        if len(op.group(role)) != rank:
            refuse(f"{rank} operands as {role}", len(op.group(role)))


def _make_view(op: Subject) -> None:
    op.same_elements("ptr result")
    _one_for_each_dimension(op, "shape strides", len(op.typed("result", ViewType).shape))


def _partition(op: Subject) -> None:
    op.same_elements("view result")
    _one_for_each_dimension(op, "offsets sizes", len(op.typed("view", ViewType).shape))
    sizes, declared = [*map(constant_of, op.group("sizes"))], op.typed("result", ViewType).shape
    # Some front ends write a type of another rank. Then only the operands count.
    if len(sizes) == len(declared) and not may_equal(sizes, declared):
        refuse(f"a result of shape {spell_shape(sizes)}", spell_shape(declared))


def _view_dimension(op: Subject) -> None:
    _constant_within(op, "dim", 0, len(op.typed("view", ViewType).shape) - 1)


def _check_layout(tile: TileType) -> None:
    layout = tile.layout
    if not layout.is_boxed:
        line, count = (
            ("row", layout.cols) if layout.blayout == "row_major" else ("column", layout.rows)
        )
        unit = _LINE_BYTES // 2 if element_name(tile.element) in FP4 else _LINE_BYTES
        if (size := count * layout.element_bytes) % unit:
            refuse(f"each {line} to be a multiple of {unit} bytes", f"{size} in {tile}")
        return
    height, width = layout.box
    rows_are_free = tile.loc == "vec" or layout.rows == 1 or layout.fractal == 32
    if layout.cols % width or (layout.rows % height and not rows_are_free):
        refuse(f"a whole number of {height}x{width} boxes", tile)


def _check_place(op: Subject, memory: str, size: int) -> None:
    address = (constant_of(op.values["addr"]) if "addr" in op else None) or 0
    alignment, capacity = op.target.alignments[memory], op.target.capacities[memory]
    if address < 0 or address % alignment:
        refuse(f"an address in {memory} that is a multiple of {alignment}, from 0 up", address)
    if address + size > capacity:
        room = f"the {capacity} bytes of {memory} on {op.target.name}"
        refuse(f"a tile within {room}", f"bytes {address} to {address + size - 1}")


def _allocate(op: Subject) -> None:
    made = op.type("result")
    tile, count = (made.tile, made.count) if isinstance(made, MultiTileType) else (op["result"], 1)
    _check_layout(tile)
    _check_place(op, tile.loc, count * tile.layout.size)
    for role, extent in zip(("valid_row", "valid_col"), tile.valid, strict=True):
        if (role in op) != (extent is None):
            found = f"{'it' if role in op else 'none'} for valid={spell_shape(tile.valid)}"
            refuse(f"{role} exactly where the type has a ?", found)


def _pick_slot(op: Subject) -> None:
    tiles = op.typed("tiles", MultiTileType)
    _same_type(op, "result", tiles.tile)
    _constant_within(op, "slot", 0, tiles.count - 1)


def _same_memory(op: Subject) -> None:
    if op["result"].loc != op["tile"].loc:
        refuse(f"a result in {op['tile'].loc}", op["result"].loc)


def _subview(op: Subject) -> None:
    parent, window, sizes = op["tile"], op["result"], op.option("sizes")
    _same_memory(op)
    op.same_elements("tile result")
    op.shape("result", sizes)
    op.both_or_neither("valid_row", "valid_col")
    for axis, role in enumerate(("row", "col")):
        if window.shape[axis] > parent.shape[axis]:
            refuse(f"a window within {spell_shape(parent.shape)}", spell_shape(sizes))
        _constant_within(op, f"valid_{role}", 0, window.shape[axis])
        cell, start = parent.layout.cell[axis], constant_of(op.values[role]) or 0
        if start < 0 or start % cell:
            refuse(f"{role} to be a multiple of {cell}, from 0 up", start)


def _reshape(op: Subject) -> None:
    _same_memory(op)
    old, new = op["tile"].layout, op["result"].layout
    if old.size != new.size:
        refuse(f"a result of {old.size} bytes", new.size)
    if old.is_boxed != new.is_boxed:
        refuse("boxes in both tiles or in neither", f"{op['tile']} and {op['result']}")


def _bitcast(op: Subject) -> None:
    if "tile" not in op:
        scalar_cast(op)
        return
    old, new = op["tile"], op.type("result")
    if not isinstance(new, TileType) or new.data._replace(element=old.element) != old.data:
        refuse(f"a result that differs from {old} only in its elements", new)
    if new.layout.size > old.layout.size:
        refuse(f"a result of at most {old.layout.size} bytes", new.layout.size)


def _set_valid_shape(op: Subject) -> None:
    tile = op["tile"]
    if tile.valid != (None, None):
        refuse("a tile with valid=?x?", tile)
    _constant_within(op, "valid_row", 0, tile.shape[0])
    _constant_within(op, "valid_col", 0, tile.shape[1])


def _assign(op: Subject) -> None:
    _same_type(op, "result", op["tile"])
    _check_place(op, op["tile"].loc, op["tile"].layout.size)


def _array_access(op: Subject) -> None:
    array = op.typed("array", LocalArrayType)
    _one_for_each_dimension(op, "indices", len(array.shape))
    _same_type(op, "value" if "value" in op else "result", array.element)


def _event_access(op: Subject) -> None:
    _constant_within(op, "index", 0, op.typed("array", EventArrayType).shape[0] - 1)


def _struct_access(op: Subject) -> None:
    field, path = op.type("struct"), cast(tuple[int, ...], op.option("path"))
    for step in path:
        if not isinstance(field, StructType) or not 0 <= step < len(field.fields):
            refuse(f"a path to a field of {op.type('struct')}", list(path))
        field = field.fields[step]
    _same_type(op, "value" if "value" in op else "result", field)


def _section(op: Subject) -> None:
    blocks = op.op.regions[0].blocks
    if len(blocks) != 1 or blocks[0].args:
        refuse("one block, without arguments", f"{len(blocks)} blocks, or arguments")
    if (last := blocks[0].last_op) and last.has_trait(IsTerminator):
        refuse("no terminator", last.name)


def _cross_core(op: Subject) -> None:
    if ("event_id" in op) == (op.option("event_id") is not None):
        refuse("one id", "two" if "event_id" in op else "none")


def _sync_all(op: Subject) -> None:
    if (op.option("mode") == "soft") != ("workspace" in op) or op.present(
        "used_cores workspace"
    ) == ["used_cores"]:
        refuse("a workspace exactly in soft mode", f"{op.option('mode')} mode")
    op.elements_among("workspace", ("i32", "ui32"))


def _reserve(op: Subject) -> None:
    if (memory := op.option("location")) not in ("vec", "mat"):
        refuse("a location of vec or mat", memory)
    base, capacity = op.option("base"), op.target.capacities[memory]
    if not op.option("auto") and base is None:
        refuse("a base, since auto is false", "none")
    if (end := (base or 0) + op.option("size")) > capacity:
        refuse(f"a buffer within the {capacity} bytes of {memory}", f"one that ends at {end}")


def _open_fifo(op: Subject) -> None:
    directions = op.option("dir_mask")
    slots = op.option("slot_num") or (4 if directions == 3 else 8)
    if (op.option("local_slot_num") or 0) > slots:
        refuse(f"a local_slot_num of at most {slots}", op.option("local_slot_num"))
    if op.option("acc_push_epilogue") and directions != 1:
        refuse("dir_mask = 1 with an epilogue", directions)
    if op.mnemonic.startswith("initialize") and op.option("slot_num") is None:
        refuse("the option slot_num", "none")


def _pop(op: Subject) -> None:
    op.both_or_neither("valid_row", "valid_col")
    entry = op.type("result")
    if "valid_row" in op and not (isinstance(entry, TileType) and entry.valid == (None, None)):
        refuse("a tile with valid=?x?, since operands give its valid shape", entry)


def _remote_copy(op: Subject) -> None:
    op.same_elements("a d ping pong")
    source, destination = op.typed("a", ViewType).shape, op.typed("d", ViewType).shape
    if source != destination:
        refuse(f"a shape of {spell_shape(source)} in d", spell_shape(destination))


def _collective(op: Subject) -> None:
    op.same_elements("a d acc ping pong")
    if op.option("root") >= len(op.group("group")):
        refuse(f"a root among the {len(op.group('group'))} of the group", op.option("root"))


CORE_RULES = by_name(
    {
        "addptr": lambda op: _same_type(op, "result", op.type("ptr")),
        "castptr": _cast_pointer,
        "load store": _access,
        "make_tensor_view": _make_view,
        "partition_view": _partition,
        "get_tensor_view_dim get_tensor_view_stride": _view_dimension,
        "alloc_tile alloc_multi_tile": _allocate,
        "declare_tile": lambda op: _check_place(op, op["result"].loc, op["result"].layout.size),
        "multi_tile_get": _pick_slot,
        "subview": _subview,
        "treshape": _reshape,
        "bitcast": _bitcast,
        "set_validshape": _set_valid_shape,
        "tassign": _assign,
        "copy_tile_descriptor": lambda op: _same_type(op, "result", op["tile"]),
        "local_array_get local_array_set": _array_access,
        "eventid_array_get eventid_array_set": _event_access,
        "struct_get struct_set": _struct_access,
        "section": _section,
        "flag": lambda op: _constant_within(op, "event_id", 0, FLAG_IDS - 1),
        "buffer_lock": lambda op: _constant_within(op, "buf_id", 0, BUFFER_TOKENS - 1),
        "cross_core": _cross_core,
        "syncall": _sync_all,
        "reserve_buffer": _reserve,
        "aic_initialize_pipe aiv_initialize_pipe": _open_fifo,
        "initialize_l2l_pipe initialize_l2g2l_pipe": _open_fifo,
        "tpop_from_aic tpop_from_aiv": _pop,
        "comm.tput comm.tget comm.tput_async comm.tget_async": _remote_copy,
        "comm.tnotify comm.twait comm.ttest": lambda op: op.elements_among(
            "signal", ("i32", "ui32")
        ),
        "comm.tbroadcast comm.tscatter comm.tgather comm.treduce": _collective,
    }
)
