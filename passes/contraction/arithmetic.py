"""What tiling asks of an arithmetic, and the parts of a step that all arithmetics share.

The right side is packed into 32-bit words of equal cells, one element to a cell. A word decodes
into operands, and each operand meets one slot of the left side, which is decoded in advance.
The methods build scalar code for one output; vectorization makes a register tile of it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from xdsl.dialects.builtin import f32, f64, i32
from xdsl.ir import Attribute

from ...dialects import det
from ...dialects.formats import F32
from ..builder import Builder, Index
from ..codes import F32_INF, F32_SIGN
from ..machine import Machine
from ..value import Value

# The least magnitude that 24 bits round up to the least normal f32.
_FLUSH_BELOW = 2.0**F32.emin * (1 - 2.0**-25)


@dataclass(frozen=True)
class Block:
    """One block of one line, ready to be packed."""

    cells: Value
    """One element in each lane, as the arithmetic wants it."""
    scale: Value | None
    """An f32."""
    demand: Value | None
    """An i32. A guarded fast path serves two blocks whose demands add up to `Arithmetic.supply`."""


@dataclass(frozen=True)
class RhsReader:
    """How one column reads one block. Each call builds a load."""

    operands: Callable[[Value], list[Value]]
    """Those of the word with this number."""
    scale: Callable[[], Value]
    factor: Callable[[], Value] | None
    """`Arithmetic.rhs_factor` of the scale; `None` if the operands already include it."""


@dataclass(frozen=True)
class Site:
    """What one output needs of one block."""

    b: Builder
    slot: Callable[[Index], Value]
    rhs: RhsReader
    is_fast: Value


def group_of(op: det.ContractOp) -> int:
    """Wrapping sums are the same in any grouping."""
    return op.lhs.block_size if op.step.data == "wrap" else op.group.data


class Arithmetic(ABC):
    name: ClassVar[str]
    slot_type: ClassVar[Attribute]

    spare_registers: ClassVar[int] = 4
    """What a register tile leaves free for operands and products."""
    scales_in_stage: ClassVar[bool] = False
    """Whether operands that are decoded for many rows get multiplied by their factor."""

    supply: int | None = None
    """`None` if no guard is needed."""

    def __init__(self, op: det.ContractOp, machine: Machine) -> None:
        self.lhs, self.rhs, self.step, self.machine = op.lhs, op.rhs, op.step.data, machine
        self.block_size, self.group = op.lhs.block_size, group_of(op)
        self.cells_per_word = min(32 // self.cell_bits(op.rhs), self.group)
        self.words = self.block_size // self.cells_per_word
        self.words_per_group = self.group // self.cells_per_word

    @staticmethod
    @abstractmethod
    def is_exact_for(op: det.ContractOp) -> bool: ...

    @staticmethod
    def cell_bits(side: det.Factor) -> int:
        return 1 << (side.element.bits - 1).bit_length()

    @property
    def operands_per_word(self) -> int:
        return self.cells_per_word

    @property
    def slots(self) -> int:
        return self.words * self.operands_per_word

    @abstractmethod
    def prepare(self, side: det.Factor, codes: Value, scale: Value | None) -> Block: ...

    @abstractmethod
    def lhs_slots(self, block: Block) -> list[Value]:
        """Scalars and vectors that, end to end, fill a block's slots."""

    @abstractmethod
    def rhs_operands(self, word: Value) -> list[Value]: ...

    def rhs_factor(self, scale: Value) -> Value:
        """The right side's scale as the fast path takes it, in a slot's type."""
        return scale

    @abstractmethod
    def fold_group(self, site: Site, group: Value, accumulator: Callable[[], Value]) -> Value:
        """One step. The accumulator is asked for late, since the sums need the registers."""

    def multiply_add(self, first: Value, second: Value, addend: Value) -> Value:
        """For a product that is exact, so that fusing changes nothing."""
        return first.apply("fma", second, addend) if self.machine.fma else first * second + addend

    def flushed(self, number: Value) -> Value:
        if self.step != "flush":
            return number
        bits = number.bits_as(i32)
        return (bits & F32_INF).eq(0).select(bits & F32_SIGN, bits).bits_as(f32)

    def accumulate(self, accumulator: Value, term: Value) -> Value:
        """Takes in an f64 term that is exact, or rounded to odd."""
        assert term.type == f64
        if self.rhs.scale is not None and self.rhs.scale.name != "e8m0":
            # Under a zero or negative scale, an exact zero might be −0.
            term = term + 0.0
        if self.step == "flush":
            term = (term.apply("absf") < _FLUSH_BELOW).select(term * 0.0, term)
        return self.flushed(self.flushed(accumulator) + term.cast("truncf", f32))
