"""Tiles, views and pointers as numbers, and the ops that derive one from another.

None of this touches data. It is written over any kind of `Number`, so that the oracle, the
lowering and the analyses place every byte alike.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from xdsl.ir import Attribute, SSAValue

from ..pto_machine.layouts import Layout, Number
from ..pto_machine.targets import Target
from .constants import constant_of
from .elements import element_bytes, element_name
from .legal_elements import FP4
from .ops import PTOOp
from .types import MultiTileType, PointerType, TileType, ViewType

ARGUMENT_SPACING = 1 << 44
"""As an integer, a pointer is its offset plus this for each argument up to its own."""
MAX_EXTENT = 1 << 40
_LEFT_ORDER = {"a2a3": "row_major", "a5": "col_major"}


class Tile(NamedTuple):
    memory: str
    element: str
    layout: Layout
    """That of the allocation, which a subview keeps."""
    shape: tuple[int, int]
    pad: int
    address: Number
    rows: Number
    """With `cols`, the valid region."""
    cols: Number

    @property
    def span(self) -> int:
        """The bytes from its first element to its last."""
        return self.layout.span(*self.shape)

    @property
    def packing(self) -> tuple[int, int]:
        """How many of the rows and columns that a program counts share one byte.

        On the cube, ptoas counts FP4 by the number, and pairs lie along the lines of the boxes.
        Everywhere else, the fields of this descriptor included, a pair counts as one.
        """
        if self.element not in FP4 or self.memory == "vec":
            return 1, 1
        return (2, 1) if self.layout.slayout == "col_major" else (1, 2)

    def packed(self, rows: Number, cols: Number) -> tuple[Number, Number]:
        """From a program's count to this descriptor's. Half a byte counts as a whole one."""
        down, across = self.packing
        return (rows if down == 1 else (rows + 1) // 2), (cols if across == 1 else (cols + 1) // 2)


class Pointer(NamedTuple):
    argument: Number
    """Its place among the kernel's parameters."""
    offset: Number
    """In bytes."""


class View(NamedTuple):
    element: str
    element_bytes: int
    order: str
    """`nd`, `dn`, `nz`, or one of the orders of MX scales."""
    pointer: Pointer
    sizes: tuple[Number, ...]
    strides: tuple[Number, ...]
    """In elements."""


Descriptor = Tile | Pointer | View


class Environment(Protocol):
    """The values of one core at one op, and arithmetic on its kind of number."""

    @property
    def target(self) -> Target: ...

    def __getitem__(self, value: SSAValue, /) -> Any:
        """The descriptor that a tile, view or pointer has now."""
        ...

    def number(self, value: SSAValue | int, /) -> Number:
        """An integer of any width, read as signed."""
        ...

    def min(self, first: Number, second: Number, /) -> Number: ...

    def max(self, first: Number, second: Number, /) -> Number: ...

    def wrapped(self, number: Number, /) -> Number:
        """Reduced to 64 signed bits."""
        ...

    def require_within(self, number: Number, low: Number, high: Number, what: str, /) -> None:
        """A `bounds` fault, with the message `within(what)`, unless low ≤ number ≤ high."""
        ...

    def argument_bytes(self, argument: Number, /) -> Number:
        """The size of an argument's array, or 0 if there is no such pointer argument."""
        ...

    def argument_name(self, argument: Number, /) -> str | None:
        """For messages. `None` if it is not known."""
        ...

    def private_address(self, op: PTOOp, /) -> int:
        """Where an allocation without `addr` lies."""
        ...


def within(what: str) -> str:
    return f"expected {what} from {{}} to {{}}, found {{}}"


def layout_on(target: Target, tile: TileType) -> Layout:
    """The written layout, but for the order of a left tile's boxes, which the target fixes."""
    is_fixed = tile.loc == "left" and tile.layout.is_boxed
    return tile.layout._replace(blayout=_LEFT_ORDER[target.name]) if is_fixed else tile.layout


def tile_at(
    env: Environment, tile: Attribute, address: Number, valid: Sequence[SSAValue | None] = ()
) -> Tile:
    """A `?` in the valid shape is its operand, or without one the whole extent."""
    assert isinstance(tile, TileType)
    rows, cols = (
        env.number(size if declared is None else declared)
        if given is None
        else _extent(env, given, size, what)
        for what, size, declared, given in zip(
            ("rows", "columns"), tile.shape, tile.valid, valid or (None, None), strict=True
        )
    )
    element, layout = element_name(tile.element), layout_on(env.target, tile)
    written = Tile(tile.loc, element, layout, tile.shape, tile.pad, address, rows, cols)
    (height, width), (rows, cols) = written.packed(*tile.shape), written.packed(rows, cols)
    layout = layout._replace(rows=height, cols=width)
    return written._replace(layout=layout, shape=(height, width), rows=rows, cols=cols)


def _extent(env: Environment, given: SSAValue, size: int, what: str) -> Number:
    env.require_within(extent := env.number(given), 0, size, f"a count of valid {what}")
    return extent


def _checked_address(env: Environment, given: SSAValue, memory: str, size: int) -> Number:
    address, alignment = env.number(given), env.target.alignments[memory]
    what = f"the address of {size} bytes of {memory} memory"
    env.require_within(address, 0, env.target.capacities[memory] - size, what)
    env.require_within(address % alignment, 0, 0, f"{what}, modulo {alignment},")
    return address


def allocated_type(op: PTOOp) -> tuple[TileType, int]:
    """The tile that an allocation makes, and how many."""
    made = op.results[0].type
    if isinstance(made, MultiTileType):
        return made.tile, made.count
    assert isinstance(made, TileType)
    return made, 1


def _allocate(op: PTOOp, env: Environment) -> Tile:
    """A multi-buffer is described by its first tile."""
    (tile, count), roles = allocated_type(op), op.roles
    if "addr" in roles:
        address = _checked_address(env, roles["addr"], tile.loc, count * tile.layout.size)
    else:
        address = env.number(env.private_address(op))
    return tile_at(env, tile, address, (roles.get("valid_row"), roles.get("valid_col")))


def _pick_slot(op: PTOOp, env: Environment) -> Tile:
    buffers, slot = op.operands
    assert isinstance(buffers.type, MultiTileType)
    env.require_within(env.number(slot), 0, buffers.type.count - 1, "a slot")
    first: Tile = env[buffers]
    return first._replace(address=first.address + env.number(slot) * first.layout.size)


def _subview(op: PTOOp, env: Environment) -> Tile:
    parent: Tile = env[op.operands[0]]
    row, col, *valid = op.operands[1:]
    window = tile_at(env, op.results[0].type, parent.address, valid)
    corner = parent.packed(env.number(row), env.number(col))
    for what, start, size, whole, cell in zip(
        ("row", "column"), corner, window.shape, parent.shape, parent.layout.cell, strict=True
    ):
        env.require_within(start, 0, whole - size, f"a first {what}")
        if cell > 1:
            env.require_within(start % cell, 0, 0, f"a first {what}, modulo {cell},")
    shift = parent.layout.offset(*corner) * parent.layout.element_bytes
    return window._replace(layout=parent.layout, address=parent.address + shift)


def _reshape(op: PTOOp, env: Environment) -> Tile:
    source: Tile = env[op.operands[0]]
    result_type = op.results[0].type
    assert isinstance(result_type, TileType)
    result = tile_at(env, result_type, source.address)
    if result.shape != source.shape or result.layout.element_bytes != source.layout.element_bytes:
        return result
    rows, cols = (
        inherited if declared is None else own
        for declared, own, inherited in zip(
            result_type.valid, (result.rows, result.cols), (source.rows, source.cols), strict=True
        )
    )
    layout = source.layout if op.mnemonic == "bitcast" else result.layout
    return result._replace(layout=layout, rows=rows, cols=cols)


def _set_valid_shape(op: PTOOp, env: Environment) -> Tile:
    tile: Tile = env[op.operands[0]]
    rows, cols = tile.packed(
        _extent(env, op.operands[1], tile.shape[0] * tile.packing[0], "rows"),
        _extent(env, op.operands[2], tile.shape[1] * tile.packing[1], "columns"),
    )
    return tile._replace(rows=rows, cols=cols)


def _valid_shape(op: PTOOp, env: Environment) -> tuple[Number, Number]:
    tile: Tile = env[op.operands[0]]
    return tile.rows * tile.packing[0], tile.cols * tile.packing[1]


def _assign(op: PTOOp, env: Environment) -> Tile:
    tile: Tile = env[op.operands[0]]
    return tile._replace(address=_checked_address(env, op.operands[1], tile.memory, tile.span))


def _moved(env: Environment, pointer: Pointer, elements: Number, size: int) -> Pointer:
    return pointer._replace(offset=env.wrapped(pointer.offset + elements * size))


def element_at(env: Environment, pointer: SSAValue, index: SSAValue) -> Pointer:
    assert isinstance(pointer.type, PointerType)
    return _moved(env, env[pointer], env.number(index), element_bytes(pointer.type.element))


def _cast_pointer(op: PTOOp, env: Environment) -> Pointer | Number:
    (source,), to_pointer = op.operands, isinstance(op.results[0].type, PointerType)
    if isinstance(source.type, PointerType):
        argument, offset = pointer = env[source]
        return pointer if to_pointer else env.wrapped((argument + 1) * ARGUMENT_SPACING + offset)
    address = env.number(source)
    env.require_within(address, ARGUMENT_SPACING // 2, 1 << 62, "an address made from a pointer")
    argument = (address - ARGUMENT_SPACING // 2) // ARGUMENT_SPACING
    return Pointer(argument, address - (argument + 1) * ARGUMENT_SPACING)


def _sizes(op: PTOOp, env: Environment, role: str) -> tuple[Number, ...]:
    """A negative size holds nothing."""
    sizes = (env.max(env.number(size), 0) for size in op.group(role))
    return tuple(env.min(size, MAX_EXTENT) for size in sizes)


def _make_view(op: PTOOp, env: Environment) -> View:
    view_type, strides = op.results[0].type, op.group("strides")
    assert isinstance(view_type, ViewType)
    is_unit = [constant_of(stride) == 1 for stride in strides[-2:]]
    order = op.option("layout") or view_type.layout or ("dn" if is_unit == [True, False] else "nd")
    for stride in strides:
        env.require_within(env.number(stride), -MAX_EXTENT, MAX_EXTENT, "a stride")
    return View(
        element_name(view_type.element),
        element_bytes(view_type.element),
        str(order),
        env[op.operands[0]],
        _sizes(op, env, "shape"),
        tuple(map(env.number, strides)),
    )


def _partition(op: PTOOp, env: Environment) -> View:
    view: View = env[op.operands[0]]
    steps = zip(op.group("offsets"), view.strides, strict=True)
    elements = sum((env.number(offset) * stride for offset, stride in steps), env.number(0))
    pointer = _moved(env, view.pointer, elements, view.element_bytes)
    return view._replace(pointer=pointer, sizes=_sizes(op, env, "sizes"))


def _dimension(op: PTOOp, env: Environment, numbers: Sequence[Number]) -> Number:
    env.require_within(dim := env.number(op.operands[1]), 0, len(numbers) - 1, "a dimension")
    # The factor is 1 for the chosen dimension and 0 for the others.
    picks = (env.max(env.min(dim - at, dim * -1 + at) + 1, 0) for at in range(len(numbers)))
    return sum((pick * number for pick, number in zip(picks, numbers, strict=True)), env.number(0))


DESCRIBERS: dict[str, Callable[[PTOOp, Environment], Any]] = {
    "alloc_tile": _allocate,
    "alloc_multi_tile": _allocate,
    "declare_tile": _allocate,
    "multi_tile_get": _pick_slot,
    "subview": _subview,
    "treshape": _reshape,
    "bitcast": _reshape,
    "copy_tile_descriptor": lambda op, env: env[op.operands[0]],
    "set_validshape": _set_valid_shape,
    "tassign": _assign,
    "get_validshape": _valid_shape,
    "tile_valid_rows": lambda op, env: _valid_shape(op, env)[0],
    "tile_valid_cols": lambda op, env: _valid_shape(op, env)[1],
    "addptr": lambda op, env: element_at(env, *op.operands),
    "castptr": _cast_pointer,
    "make_tensor_view": _make_view,
    "partition_view": _partition,
    "get_tensor_view_dim": lambda op, env: _dimension(op, env, env[op.operands[0]].sizes),
    "get_tensor_view_stride": lambda op, env: _dimension(op, env, env[op.operands[0]].strides),
}

REBINDERS = ("set_validshape", "tassign")
"""These also change the descriptor of their first operand, for its later uses."""


def describe(op: PTOOp, env: Environment) -> list[tuple[SSAValue, Descriptor | Number]]:
    """Each value that one of the `DESCRIBERS` defines or changes, with what it now is."""
    found = DESCRIBERS[op.mnemonic](op, env)
    if len(op.results) > 1:
        return list(zip(op.results, found, strict=True))
    changed = op.operands[:1] if op.mnemonic in REBINDERS else ()
    return [(value, found) for value in (*changed, *op.results)]
