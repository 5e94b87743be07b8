"""The bytes that one core can reach: its on-chip memories, and the arrays of the arguments.

On-chip bytes start as zero, where a device has garbage. So each also starts with a mark, "never
written", which ops pass on to whatever they compute from it.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from xdsl.ir import Operation

from ...dialects.diagnostics import Position
from ...dialects.locations import position_of
from ...dialects.pto.descriptors import Pointer, Tile
from ...dialects.pto_machine.actions import GlobalPart
from ...dialects.pto_machine.layouts import Layout
from .elements import Array, dtype_of


class Data(NamedTuple):
    """Elements, with their marks."""

    values: Array
    unwritten: Array | None = None
    """True where an element stems from bytes that were never written. None if none does."""

    @property
    def marks(self) -> Array:
        return np.zeros(self.values.shape, np.bool_) if self.unwritten is None else self.unwritten

    def at(self, key: Any) -> Data:
        """Indexes the elements and the marks alike."""
        return Data(self.values[key], None if self.unwritten is None else self.unwritten[key])


class UnwrittenStore(NamedTuple):
    """A warning: garbage would reach global memory on a device."""

    position: Position | None
    argument: int
    size: int
    """In bytes."""


class _Bank:
    """One on-chip memory, which takes no space until it is used."""

    def __init__(self, size: int) -> None:
        self.size = size

    @cached_property
    def data(self) -> Array:
        return np.zeros(self.size, np.uint8)

    @cached_property
    def unwritten(self) -> Array:
        return np.ones(self.size, np.uint8)

    def has_marks(self, tile: Tile) -> bool:
        return bool(self.unwritten[tile.address : tile.address + tile.span].any())


class Memories:
    """`arguments` has one entry for each parameter: for a pointer, a contiguous array."""

    def __init__(self, memory_sizes: Mapping[str, int], arguments: Sequence[Any]) -> None:
        self._banks = {memory: _Bank(size) for memory, size in memory_sizes.items()}
        self._arguments = arguments
        self.vector_cores: Sequence[Memories] = ()
        """Those that a cube core writes to. See `connect`."""
        self.warnings: dict[Operation, UnwrittenStore] = {}
        """The first such store of each op."""

    def connect(self, vector_cores: Sequence[Memories]) -> None:
        """Joins a cube core to the vector cores of its block, before any of them runs.

        The cube's vec tiles then lie in vector core 0, and their mat tiles lie in the cube.
        """
        self.vector_cores = vector_cores
        for core in reversed(vector_cores):
            core._banks["mat"], self._banks["vec"] = self._banks["mat"], core._banks["vec"]

    def read(self, tile: Tile, rows: int, cols: int, row: int = 0, col: int = 0) -> Data:
        """A copy of a rectangle. What lies past the tile's physical shape was never written."""
        bank, key = self._banks[tile.memory], _offsets(tile, rows, cols, row, col)
        data = Data(_elements(bank.data, tile).take(key).view(dtype_of(tile.element)))
        if bank.has_marks(tile) and (marks := _elements(bank.unwritten, tile).take(key)).any():
            data = Data(data.values, marks != 0)
        if key.shape == (rows, cols):
            return data
        missing = [(0, rows - key.shape[0]), (0, cols - key.shape[1])]
        return Data(np.pad(data.values, missing), np.pad(data.marks, missing, constant_values=True))

    def write(self, tile: Tile, data: Data, row: int = 0, col: int = 0) -> None:
        """Writes a rectangle as bits, as far as the tile's physical shape goes."""
        rows, cols = data.values.shape
        bank, key = self._banks[tile.memory], _offsets(tile, rows, cols, row, col)
        if key.shape != (rows, cols):
            data = data.at(np.s_[: key.shape[0], : key.shape[1]])
        elements = _elements(bank.data, tile)
        elements[key] = data.values.view(elements.dtype)
        if data.unwritten is not None:
            each_byte = np.ones(elements.itemsize, np.uint8).view(elements.dtype)
            _elements(bank.unwritten, tile)[key] = data.unwritten * each_byte
        elif bank.has_marks(tile):
            _elements(bank.unwritten, tile)[key] = 0

    def read_global(self, part: GlobalPart, dtype: DTypeLike) -> Array:
        if not part.rows * part.cols:
            return np.zeros((part.rows, part.cols), dtype)
        return self.at_each_byte(part.argument, dtype)[byte_offsets(part)]

    def write_global(self, part: GlobalPart, values: Array) -> None:
        """In row-major order, so that the last of the elements that share a place stays."""
        if values.size:
            places = byte_offsets(part).ravel()
            self.at_each_byte(part.argument, values.dtype)[places] = values.ravel()

    def read_scalar(self, pointer: Pointer, dtype: DTypeLike) -> Any:
        return self.at_each_byte(pointer.argument, dtype)[pointer.offset]

    def write_scalar(self, pointer: Pointer, value: Any) -> None:
        self.at_each_byte(pointer.argument, value.dtype)[pointer.offset] = value

    def at_each_byte(self, argument: int, dtype: DTypeLike) -> Array:
        """A view of an argument, in which entry i is the element that starts at byte i."""
        given = self._arguments[argument] if 0 <= argument < len(self._arguments) else None
        data = (
            given.reshape(-1).view(np.uint8)
            if isinstance(given, np.ndarray)
            else np.zeros(0, np.uint8)
        )
        count = max(data.size - np.dtype(dtype).itemsize + 1, 0)
        return np.ndarray((count,), dtype, data, strides=(1,))

    def note_store(self, op: Operation, argument: int, data: Data) -> None:
        """Warns if marked elements are on their way to global memory."""
        if data.unwritten is not None and (count := int(np.count_nonzero(data.unwritten))):
            store = UnwrittenStore(position_of(op), argument, count * data.values.itemsize)
            self.warnings.setdefault(op, store)


def byte_offsets(part: GlobalPart) -> Array:
    return part.offset_of(np.arange(part.rows)[:, None], np.arange(part.cols))


def storage(tile: Tile, element: str | None = None) -> Tile:
    """All the bytes from a tile's first element to its last, as one row."""
    element = element or tile.element
    size = dtype_of(element).itemsize
    count = tile.span // size
    return Tile(tile.memory, element, Layout(1, count, size), (1, count), 0, tile.address, 1, count)


def _elements(memory: Array, tile: Tile) -> Array:
    return memory[tile.address : tile.address + tile.span].view(f"u{tile.layout.element_bytes}")


def _offsets(tile: Tile, rows: int, cols: int, row: int, col: int) -> Array:
    return _all_offsets(tile.layout, tile.shape)[row : row + rows, col : col + cols]


@lru_cache(maxsize=256)
def _all_offsets(layout: Layout, shape: tuple[int, int]) -> Array:
    return layout.offset(np.arange(shape[0])[:, None], np.arange(shape[1]))
