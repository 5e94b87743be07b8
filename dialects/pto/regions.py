"""The elements that each tile op covers, in its tiles and in global memory."""

import math
from collections.abc import Callable, Iterable, Mapping

from ..pto_machine.actions import Axis, GlobalPart
from ..pto_machine.layouts import Number
from .descriptors import MAX_EXTENT, Environment, Tile, View
from .ops import PTOOp
from .types import TileType

Extent = tuple[Number, Number]

POINTWISE_FAMILIES = ("binary", "with_scalar", "ternary", "unary")
MASK_BITS = 8
BLOCK_BYTES = 32
PAIRS = ("i4", "ui4", "f4E2M1x2", "f4E1M2x2")
_SCALE_ORDERS = ("mx_a_zz", "mx_b_nn", "mx_a_dn", "mx_b_nd")


def tiles_of(op: PTOOp, env: Environment) -> dict[str, Tile]:
    return {role: env[each] for role, each in op.roles.items() if isinstance(each.type, TileType)}


def _axes(env: Environment, view: View) -> tuple[list[Axis], list[Axis]]:
    if view.order in _SCALE_ORDERS and len(view.sizes) == 2:
        return _scale_axes(env, view)
    pairs = zip(view.sizes, view.strides, strict=True)
    axes = [Axis(size, stride * view.element_bytes) for size, stride in pairs]
    if len(axes) == 1:
        return [Axis(env.number(1), env.number(0))], axes
    if view.order == "nz" and len(axes) == 5:
        return axes[2:4], [*axes[:2], axes[4]]
    if view.order == "dn":
        return [axes[-2]], [*axes[:-2], axes[-1]]
    return axes[:-1], axes[-1:]


def _scale_axes(env: Environment, view: View) -> tuple[list[Axis], list[Axis]]:
    """These views of MX scales ignore their strides. `mx_a_nd` and `mx_b_dn` follow theirs."""
    is_left = view.order.startswith("mx_a")
    lines, groups = view.sizes if is_left else reversed(view.sizes)
    one, two, sixteen = map(env.number, (1, 2, 16))
    if view.order in ("mx_a_dn", "mx_b_nd"):
        along_lines = [Axis(lines, two)]
        along_groups = [Axis((groups + 1) // 2, lines * 2), Axis(two, one)]
    else:
        along_lines = [Axis((lines + 15) // 16, groups * 16), Axis(sixteen, two)]
        along_groups = [Axis((groups + 1) // 2, env.number(32)), Axis(two, one)]
    return (along_lines, along_groups) if is_left else (along_groups, along_lines)


def matrix_of(
    env: Environment, view: View, rows: Number = MAX_EXTENT, cols: Number = MAX_EXTENT
) -> GlobalPart:
    """A view, flattened to two dimensions and cut to at most this shape."""
    sides = _axes(env, view)
    if view.order in _SCALE_ORDERS and len(view.sizes) == 2:
        whole = view.sizes
    else:
        whole = [math.prod(axis.size for axis in axes) for axes in sides]
    # An inner size divides, and a view that has a size of 0 is empty anyway.
    row_axes, col_axes = (
        (first, *(Axis(env.max(size, 1), stride) for size, stride in inner))
        for first, *inner in sides
    )
    rows, cols = (
        env.min(env.max(env.wrapped(size), 0) if len(axes) > 1 else size, most)
        for size, most, axes in zip(whole, (rows, cols), sides, strict=True)
    )
    return GlobalPart(*view.pointer, view.element_bytes, row_axes, col_axes, rows, cols)


def narrow_role(op: PTOOp) -> str:
    """The operand that a broadcast repeats."""
    if "b" not in op.roles:
        return "a"
    a, b = (op.roles[role].type for role in "ab")
    assert isinstance(a, TileType) and isinstance(b, TileType)
    return "a" if op.family == "row_broadcast" and a.shape[1] < b.shape[1] else "b"


def repeated_width(narrow: Tile, op: PTOOp) -> int:
    """How many columns of a row broadcast's narrow operand repeat along the row."""
    layout = narrow.layout
    is_block = (
        layout.blayout == "row_major" and narrow.shape[1] * layout.element_bytes == BLOCK_BYTES
    )
    return narrow.shape[1] if is_block and "b" in op.roles else 1


def elements_per_column(tile: Tile) -> int:
    return 2 if tile.element in PAIRS else 1


def _cut(env: Environment, extent: Extent, shapes: Iterable[tuple[int, ...]]) -> Extent:
    rows, cols = extent
    heights, widths = zip((MAX_EXTENT, MAX_EXTENT), *shapes, strict=True)
    return env.min(rows, min(heights)), env.min(cols, min(widths))


def _valid(tile: Tile) -> Extent:
    return tile.rows, tile.cols


def _unpacked_shape(tile: Tile) -> tuple[int, int]:
    return tile.shape[0], tile.shape[1] * elements_per_column(tile)


_Tiles = Mapping[str, Tile]
_Region = Callable[[PTOOp, Environment, _Tiles], Extent]


def _pointwise(op: PTOOp, env: Environment, tiles: _Tiles) -> Extent:
    shapes = {role: tile.shape for role, tile in tiles.items() if role != "tmp"}
    if op.family == "row_broadcast":
        shapes[narrow_role(op)] = shapes[narrow_role(op)][0], MAX_EXTENT
    if op.family == "col_broadcast":
        shapes[narrow_role(op)] = MAX_EXTENT, shapes[narrow_role(op)][1]
    for role in shapes.keys() & {"scale", "offset"}:
        shapes[role] = shapes[role][0], MAX_EXTENT
    if mask := tiles.get("mask"):
        shapes["mask"] = _mask_shape(mask)
    return _cut(env, _valid(tiles["d"]), shapes.values())


def _mask_shape(mask: Tile) -> tuple[int, int]:
    return mask.shape[0], mask.shape[1] * mask.layout.element_bytes * MASK_BITS


def _conversion(op: PTOOp, env: Environment, tiles: _Tiles) -> Extent:
    """It counts numbers, of which a packed column holds two."""
    a, d = tiles["a"], tiles["d"]
    return _cut(env, (d.rows, d.cols * elements_per_column(d)), [_unpacked_shape(a)])


def _comparison(op: PTOOp, env: Environment, tiles: _Tiles) -> Extent:
    a = tiles["a"]
    return _cut(env, _valid(a), [tiles.get("b", a).shape, _mask_shape(tiles["d"])])


def _reduction(op: PTOOp, env: Environment, tiles: _Tiles) -> Extent:
    shapes = [tiles[role].shape for role in ("d", "value") if role in tiles]
    of_rows = op.mnemonic.startswith("trow")
    limits = [(rows, MAX_EXTENT) if of_rows else (MAX_EXTENT, cols) for rows, cols in shapes]
    return _cut(env, _valid(tiles["a"]), limits)


def _transfer(op: PTOOp, env: Environment, tiles: _Tiles) -> Extent:
    tile, view = ("d", "a") if op.family == "load" else ("a", "d")
    part = matrix_of(env, env[op.roles[view]], *_valid(tiles[tile]))
    return part.rows, part.cols


def _move(op: PTOOp, env: Environment, tiles: _Tiles) -> Extent:
    a, d = tiles["a"], tiles["d"]
    if op.mnemonic == "tinsert" or op.form == "repack":
        return _valid(a)
    if op.mnemonic == "textract":
        return _valid(d)
    if env.target.name == "a5" and a.memory == d.memory == "vec":
        return env.min(a.rows, d.rows), env.min(a.cols, d.cols)
    return _cut(env, _valid(d), [a.shape])


def _product(op: PTOOp, env: Environment, tiles: _Tiles) -> Extent:
    """The shape of the result. The depth is the valid width of `a`."""
    shapes = [tiles[role].shape for role in ("d", "c0") if role in tiles]
    widths = [(MAX_EXTENT, tiles["bias"].shape[1])] if "bias" in tiles else []
    return _cut(env, (tiles["a"].rows, tiles["b"].cols), [*shapes, *widths])


def _of(role: str) -> _Region:
    return lambda op, env, tiles: _valid(tiles[role])


_REGIONS: dict[str, _Region] = {
    **dict.fromkeys((*POINTWISE_FAMILIES, "row_broadcast", "col_broadcast", "select"), _pointwise),
    **dict.fromkeys(("tquant", "tdequant"), _pointwise),
    **dict.fromkeys(("row_reduction", "col_reduction", "arg_reduction"), _reduction),
    **dict.fromkeys(("load", "store"), _transfer),
    **dict.fromkeys(("tquant.mx", "histogram", "scatter", "sort"), _of("a")),
    "tmrgsort": _of("d"),
    "convert": _conversion,
    "compare": _comparison,
    "move": _move,
    "matmul": _product,
    "tfillpad": lambda op, env, tiles: _cut(env, _valid(tiles["a"]), [tiles["d"].shape]),
    "ttrans": lambda op, env, tiles: _cut(env, _valid(tiles["a"]), [tiles["d"].shape[::-1]]),
    "tci": lambda op, env, tiles: _cut(env, _valid(tiles["d"]), [(1, MAX_EXTENT)]),
}


def region(op: PTOOp, env: Environment) -> Extent:
    """The rows and columns that an op works through: by default, the valid region of `d`."""
    tiles = tiles_of(op, env)
    if find := _REGIONS.get(op.mnemonic) or _REGIONS.get(op.family):
        return find(op, env, tiles)
    return _valid(tiles["d"]) if "d" in tiles else (env.number(0), env.number(0))
