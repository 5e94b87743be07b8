"""What the lowering of one tile op works with, inside the function that the op becomes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from xdsl.dialects.builtin import bf16, f16, f32, i8, i16, i32, i64
from xdsl.ir import Attribute

from ...dialects.pto import PTOOp, element_name
from ...dialects.pto.descriptors import Tile
from ...dialects.pto.elements import element_bytes, element_spelled
from ...dialects.pto.legal_elements import FP4
from ...dialects.pto.program import Program
from ...dialects.pto_machine.actions import Access, GlobalPart
from ...dialects.pto_machine.layouts import Layout
from ..builder import Builder, Index
from ..machine import Machine
from ..value import Value

INTEGERS_BY_BYTES = {1: i8, 2: i16, 4: i32, 8: i64}
_FLOATS = {"f16": f16, "bf16": bf16, "f32": f32}


def held_type(element: str, element_bytes: int) -> Attribute:
    """Integers are signless, and floats of one byte are their codes."""
    return _FLOATS.get(element) or INTEGERS_BY_BYTES[element_bytes]


class _RowsInBoxes(Layout):
    """The same boxes in the same places, but each of them row-major."""

    @property
    def strides(self) -> tuple[int, int, int, int]:
        return *super().strides[:2], self.cell[1], 1


def stored_layout(program: Program, tile: Tile) -> Layout:
    """The layout in which compiled code keeps a tile's elements.

    A product reads rows of its right side, whose boxes hold columns. The order within a box cannot
    show if all the right tiles of a program agree on it, since their addresses are whole boxes.
    """
    if tile.memory != "right":
        return tile.layout
    rights = [each for each in program.tile_types if each.loc == "right"]
    # A tile of FP4 has half the bytes that its type says, which may not be whole boxes.
    is_hidden = not any(element_name(each.element) in FP4 for each in rights) and all(
        (each.layout.cell, each.layout.slayout, each.layout.element_bytes)
        == ((32 // tile.layout.element_bytes, 16), "col_major", tile.layout.element_bytes)
        for each in rights
    )
    return _RowsInBoxes(*tile.layout) if is_hidden else tile.layout


class TileBuffer:
    """A tile in the block's on-chip bytes. A valid extent is a constant wherever it can be."""

    def __init__(self, chip: Value, tile: Tile) -> None:
        self.chip, self.tile = chip, tile
        self.memory, self.element, self.pad = tile.memory, tile.element, tile.pad
        self.layout, self.shape = tile.layout, tile.shape
        self.type = held_type(tile.element, tile.layout.element_bytes)
        self.address: Value = tile.address
        """In `chip`."""
        self.rows: Value = tile.rows
        self.cols: Value = tile.cols

    def window(self, element: Attribute, element_bytes: int) -> Value:
        """Its bytes from the first element to the last, as a 1-D buffer of static size."""
        count = self.tile.span // element_bytes
        return self.chip.builder.window(self.chip, self.address, element, [count])

    @property
    def elements(self) -> Value:
        """Indexed by `layout.offset`."""
        return self.window(self.type, self.layout.element_bytes)

    @property
    def bits(self) -> Value:
        """As `elements`, but integers."""
        size = self.layout.element_bytes
        return self.window(INTEGERS_BY_BYTES[size], size)

    def load(self, row: Index, col: Index, lanes: int | None = None) -> Value:
        """A vector runs along the tile's storage."""
        return self.chip.builder.load(self.elements, self.layout.offset(row, col), lanes=lanes)

    def store(self, value: Value, row: Index, col: Index) -> None:
        self.chip.builder.store(value, self.elements, self.layout.offset(row, col))


def scratch_tile(b: Builder, element: str, shape: Sequence[int]) -> TileBuffer:
    """A row-major tile of zeros."""
    rows, cols = shape
    layout = Layout(rows, cols, element_bytes(element_spelled(element)))
    tile = Tile("vec", element, layout, (rows, cols), 0, b.index(0), b.index(rows), b.index(cols))
    return TileBuffer(b.alloc(i8, [layout.size]), tile)


class GlobalMatrix(NamedTuple):
    """A view, flattened. The op's part of it is already known to lie within the array."""

    array: Value
    """The argument's bytes."""
    element: str
    part: GlobalPart
    """Every number in it is a `Value`."""


@dataclass
class Operands:
    b: Builder
    op: PTOOp
    """For its mnemonic, form and options. Equal ops share one function, so not for its operands."""
    program: Program
    machine: Machine
    roles: Mapping[str, Any]
    """In written order. Members of a group are `lists0`, `lists1`, …"""
    region: tuple[Value, Value]
    """As `effects.region` gives it."""
    vector_core_bytes: int
    """From a vec tile of vector core 0 to the same tile of core 1."""
    record: Callable[[Access], None]
    """Reports a real access of a gather or scatter in global memory, if the run is checked."""

    def tile(self, role: str) -> TileBuffer:
        return self.roles[role]

    def matrix(self, role: str) -> GlobalMatrix:
        return self.roles[role]

    def scalar(self, role: str) -> Value:
        """With the type that the program gave it, made signless."""
        return self.roles[role]

    @cached_property
    def target(self) -> str:
        return self.program.target.name


class Rule(NamedTuple):
    """How to lower an op. One that can fault must do so by `det.assert`, a division or a shift."""

    build: Callable[[Operands], Sequence[Value] | None]
    """Gives the op's results, if it has any."""
    in_place: tuple[str, ...] = ()
    """The sources that may be the very elements of the destination. Any other source that overlaps
    an output is copied away first."""
