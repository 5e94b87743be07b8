"""What tiling asks of an arithmetic, and the parts of a step that all arithmetics share.

The right side is packed into 32-bit words of equal cells, one element to a cell. A word decodes
into operands, and each operand meets one slot of the left side, which is decoded in advance.
The methods build scalar code for one output; vectorization makes a register tile of it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

from xdsl.dialects.builtin import f32, i1, i32
from xdsl.ir import Attribute

from ...dialects import det
from ...dialects.formats import E8M0, ElementFormat, FloatFormat
from ..builder import Builder, Index
from ..codes import F32_QUIET
from ..exact import add_with_flush, exponent_distance, narrowed_with_flush
from ..machine import Machine
from ..value import Value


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
    def spare_registers(self) -> int:
        """What a register tile leaves free for operands and products."""
        return 4 if self.group in (1, self.block_size) else 8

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

    def fold_block(self, site: Site, accumulator: Callable[[], Value]) -> Value:
        b, groups = site.b, self.block_size // self.group
        if groups == 1:
            return self.fold_group(site, b.index(0), accumulator)

        def fold_groups(is_fast: bool) -> list[Value]:
            decided = replace(site, is_fast=b.constant(is_fast, i1))

            def fold(group: Value, carried: Value) -> list[Value]:
                return [self.fold_group(decided, group, lambda: carried)]

            return b.fold(groups, [accumulator()], fold)

        return b.branch(site.is_fast, lambda: fold_groups(True), lambda: fold_groups(False))[0]

    def accumulate(self, accumulator: Value, term: Value) -> Value:
        """Takes in an f64 term that is exact, or rounded to odd."""
        if self.step == "flush":
            return add_with_flush(accumulator, narrowed_with_flush(term))
        if self.rhs.scale is not E8M0:
            # Under a zero or negative scale, an exact zero might be −0.
            term = term + 0.0
        return accumulator + term.cast("truncf", f32)

    @property
    def unit_exponent(self) -> int:
        """That of the least product."""
        return self.lhs.element.unit_exponent + self.rhs.element.unit_exponent


def guarded_scale(codes: Value, element: ElementFormat, scale: Value) -> tuple[Value, Value]:
    """A scale that serves as well, and how far its exponent lies from zero."""
    magnitudes = codes & element.magnitude_mask if isinstance(element, FloatFormat) else codes
    # Blocks of zeros are common, and their least of all scales would fail the guard.
    (usable,) = codes.builder.branch(
        scale.bits_as(i32).eq(F32_QUIET),
        lambda: [magnitudes.reduce("ori").eq(0).select(1.0, scale)],
        lambda: [scale],
    )
    return usable, exponent_distance(usable.bits_as(i32))
