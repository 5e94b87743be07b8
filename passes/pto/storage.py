"""The memory that compiled cores work in: a block's on-chip bytes, and each core's words."""

from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Attribute, Operation

from ...dialects import det
from ...dialects.pto.descriptors import Tile
from ...dialects.pto.fifos import Fifo
from ...dialects.pto.program import Program
from ..builder import Builder, Index, replace
from ..value import Value
from ..words import from_word, to_word

_CACHE_LINE = 64


class Growing:
    """A zeroed 1-D buffer of `copies` times a size that is known only once its users are built."""

    def __init__(self, b: Builder, element: Attribute, copies: Value) -> None:
        self._reserved = 0
        (self.size,) = b.emit(det.ARITHMETIC_OPS["addi"], [b.index(0)] * 2, [det.index])
        """Of one copy. `finish` gives it its value."""
        self.buffer = b.alloc_as(
            Builder.buffer_type(element, [DYNAMIC_INDEX]), [copies * self.size]
        )

    def reserve(self, count: int) -> int:
        self._reserved += count
        return self._reserved - count

    def finish(self) -> None:
        placeholder = self.size.ssa.owner
        assert isinstance(placeholder, Operation)
        replace(placeholder, [Builder(placeholder).index(self._reserved)])


class CoreWords:
    """One core's share of the words of a group of cores, which lie slot by slot."""

    def __init__(self, words: Growing, cores: Value, core: Value) -> None:
        self._words, self._cores, self._core = words, cores, core
        self.buffer, self.reserve = words.buffer, words.reserve

    def place(self, slot: Index, core: Value | None = None) -> Value:
        return self._cores * slot + (core or self._core)

    def read(self, slot: Index, scalar: Attribute = det.index) -> Value:
        return from_word(self._core.builder.load(self.buffer, self.place(slot)), scalar)

    def write(self, slot: Index, value: Value) -> None:
        self._core.builder.store(to_word(value), self.buffer, self.place(slot))

    def increment(self, slot: Index) -> Value:
        self.write(slot, count := self.read(slot) + 1)
        return count


class ChipMap:
    """Where each memory lies among a block's bytes. Each vector core has its own vec memory."""

    def __init__(self, program: Program, fifos: Sequence[Fifo]) -> None:
        self.size = 0
        self.vector_core_bytes = _padded(program.memory_sizes.get("vec", 0))
        self._starts = {
            memory: self._reserve(
                self.vector_core_bytes * max(program.block.vectors, 1) if memory == "vec" else size
            )
            for memory, size in program.memory_sizes.items()
        }
        self.staging = {
            fifo: self._reserve(fifo.depth * fifo.rows * fifo.row_bytes) for fifo in fifos
        }
        self._scratch = self.size

    def _reserve(self, size: int) -> int:
        start = self.size
        self.size += _padded(size)
        return start

    def locate(self, tile: Tile, sub_block: Value) -> Value:
        start = self._starts.get(tile.memory, 0)
        own = sub_block * self.vector_core_bytes + start if tile.memory == "vec" else start
        return tile.address + own

    def scratch(self, sizes: Sequence[int]) -> list[int]:
        """Room for one op's copies of its sources."""
        starts = [self._scratch]
        for size in sizes:
            starts.append(starts[-1] + _padded(size))
        self.size = max(self.size, starts.pop())
        return starts


def _padded(size: int) -> int:
    """With a line to spare, so that a vector may reach past a tile's end."""
    return (-(-size // _CACHE_LINE) + 1) * _CACHE_LINE
