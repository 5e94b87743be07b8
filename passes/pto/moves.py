"""Loads, stores, and moves between the on-chip memories."""

import math
from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects.builtin import f32, i8

from ...dialects import det
from ...dialects.pto.effects import SPLIT_AXES, padded_extent
from ...dialects.pto_machine.actions import Axis
from ..builder import Index
from ..value import Value
from .conversion import convert, scalar_as
from .copies import copy, fill, padded
from .elements import is_float
from .fixpipe import outgoing
from .matrices import Matrix, Side, matrix
from .numbers import Number
from .operands import Operands, Rule, TileBuffer
from .strips import fitted, unless_empty

_PAD_NUMBERS = {2: math.inf, 3: -math.inf}
_SCALE_LINES, _SCALE_GROUPS = 16, 2


def pad_element(tile: TileBuffer, pad: int) -> Value:
    """Zero bits, or the type's greatest or least value, which is an infinity if it has one."""
    b, element = tile.chip.builder, tile.element
    if pad not in _PAD_NUMBERS:
        return b.constant(0, tile.type)
    if element == "f8E8M0":
        return b.constant(254 if _PAD_NUMBERS[pad] > 0 else 0, i8)
    saturates = not is_float(element) or "E4M3" in element
    # Two lanes, since a byte may hold a pair.
    limits = b.constant(_PAD_NUMBERS[pad], det.with_lanes(f32, 2))
    return convert(limits, "f32", element, saturates=saturates).lane(0)


def _load(x: Operands) -> None:
    d, target, (rows, cols) = x.tile("d"), matrix(x, "d"), x.region
    copy(target, [matrix(x, "a")], x.region)
    height, width = padded_extent(Value.min, d.tile, x.region)
    pad = pad_element(d, 0 if d.layout.is_boxed else d.pad)
    if width is not cols:
        fill(target.from_(0, cols), (rows, width - cols), pad)
    if height is not rows:
        fill(target.from_(rows, 0), (height - rows, cols), pad)


def _store(x: Operands) -> None:
    element, target = x.matrix("d").element, matrix(x, "d")
    sources, converted = outgoing(x, element)
    if x.op.option("atomicType") != "atomic_add":
        return copy(target, sources, x.region, converted)

    def add(old: Value, *held: Value) -> Value:
        term = Number(converted(*held).bits_as(target.type), element)
        return Number(old, element).apply("add", term).held

    copy(target, [target, *sources], x.region, add)


def _deliver(
    x: Operands,
    region: Sequence[Value],
    origin: Sequence[Index] = (0, 0),
    corner: Sequence[Index] = (0, 0),
) -> None:
    """From `origin` in `a` to `corner` in `d`, on the vector cores that `accToVecMode` names."""
    d, mode = x.tile("d"), x.op.option("accToVecMode")
    (a, *words), converted = outgoing(x, d.element)
    sources = [a.from_(*origin), *words]
    if mode is None:
        return copy(Matrix.of(d).from_(*corner), sources, region, converted)
    shares: dict[int, tuple[list[Index], list[Value]]] = {}
    if (axis := SPLIT_AXES.get(mode)) is None:
        shares[int(mode == "single_mode_vec1")] = [0, 0], list(region)
    else:
        half = region[axis].ceil_div(2)
        for core, (first, count) in enumerate([(0, half), (half, region[axis] - half)]):
            shares[core] = [0, 0], list(region)
            shares[core][0][axis], shares[core][1][axis] = first, count
    for core, (skipped, extent) in shares.items():
        if core < max(x.program.block.vectors, 1):
            address = d.address + core * x.vector_core_bytes
            target = Matrix.of(TileBuffer(d.chip, d.tile._replace(address=address)))
            parts = [source.from_(*skipped) for source in sources]
            copy(target.from_(*corner), parts, fitted(extent, d), converted)


def _move(x: Operands) -> None:
    a = x.tile("a")
    if x.op.form == "repack":
        _repack(x)
    else:
        _deliver(x, (a.rows, a.cols) if x.op.option("accToVecMode") in SPLIT_AXES else x.region)


def _corner(x: Operands) -> list[Value]:
    written = (x.scalar(role).cast("index_cast", det.index) for role in ("row", "col"))
    return list(x.tile("a").tile.packed(*written))


def _repack(x: Operands) -> None:
    a, d = x.tile("a"), x.tile("d")
    if x.op.option("grpAxis") == "axis0":
        source, (groups, lines) = Matrix.of(a).transposed, (a.rows, a.cols)
    else:
        lines, groups = d.rows, d.cols
        if a.shape[0] == 1:
            flat = padded(a, (1, math.prod(d.shape)))
            source = replace(flat, rows=Side.of(Axis(lines, groups * flat.cols.stride)))
        else:
            source = padded(a, d.shape)
    write_in_scale_order(d, source, lines, groups)


def write_in_scale_order(d: TileBuffer, source: Matrix, lines: Value, groups: Value) -> None:
    """Into whole boxes of `mx_a_zz`, from the start of the tile's storage."""
    b = d.chip.builder
    down, across = lines.ceil_div(_SCALE_LINES), groups.ceil_div(_SCALE_GROUPS)
    box = _SCALE_LINES * _SCALE_GROUPS
    boxes = b.alloc(d.type, [size := down * across * box])
    each = d.layout.element_bytes
    rows = Side.of(Axis(down, across * (box * each)), Axis(_SCALE_LINES, _SCALE_GROUPS * each))
    cols = Side.of(Axis(across, box * each), Axis(_SCALE_GROUPS, each))
    copy(Matrix(boxes, 0, d.type, rows, cols), [source], (lines, groups))
    copy(Matrix.dense(d.elements), [Matrix.dense(boxes)], (1, size.min(b.dim(d.elements, 0))))


def _get_value(x: Operands) -> list[Value]:
    return [x.b.load(x.tile("a").elements, x.scalar("offset"))]


def _set_value(x: Operands) -> None:
    d = x.tile("d")
    x.b.store(scalar_as(x, "s", d.element), d.elements, x.scalar("offset"))


RULES = {
    "tload": unless_empty(_load),
    "tstore": unless_empty(_store),
    "tmov": unless_empty(_move),
    "textract": unless_empty(lambda x: _deliver(x, x.region, origin=_corner(x))),
    "tinsert": unless_empty(lambda x: _deliver(x, x.region, corner=_corner(x))),
    "transfer": unless_empty(lambda x: _deliver(x, x.region)),
    "tgetval": Rule(_get_value),
    "tsetval": Rule(_set_value),
}
