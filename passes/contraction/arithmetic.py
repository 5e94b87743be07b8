"""What tiling asks of an arithmetic, and the parts of a step that all arithmetics share.

The right side is packed into 32-bit words of equal cells, one element to a cell. A word decodes
into operands, and each operand meets one slot of the left side, which is decoded in advance.
The methods build scalar code for one output; vectorization makes a register tile of it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from xdsl.dialects.builtin import f32, i1, i32
from xdsl.ir import Attribute

from ...dialects import det
from ...dialects.formats import E8M0, I2, ElementFormat, FloatFormat
from ..builder import Builder, Index
from ..codes import F32_QUIET
from ..exact import add_with_flush, exponent_distance, narrowed_with_flush
from ..machine import Machine
from ..value import Value

_TWO_BIT_BLOCK_SIZE = 128


@dataclass(frozen=True)
class Block:
    """One block of one line, ready to be packed."""

    cells: Value
    """One element in each lane, as the arithmetic wants it."""
    scale: Value | None
    """An f32."""
    demand: Value | None
    """An i32. A guarded fast path serves two blocks whose demands add up to `Arithmetic.supply`."""
    residues: Value | None = None
    """What the cells leave out."""
    marks: Value | None = None
    """An i32, whose bits say where this block needs care. Unlike a demand, it slows no other."""

    def demanding(self, others: Value) -> Value:
        """The greater of its own demand and that of others."""
        return others if self.demand is None else others.max(self.demand)


@dataclass(frozen=True)
class RhsReader:
    """How one column reads one block. Each call builds a load."""

    operands: Callable[[Value], list[Value]]
    """Those of the read with this number."""
    per_read: int
    """A word's worth if they are decoded now, and one, to spare registers, if they were before."""
    scale: Callable[[], Value] | None
    """`None` if the operands already include it."""
    factor: Callable[[], Value] | None
    """`Arithmetic.rhs_factor` of the scale; `None` if the operands already include it."""
    word: Callable[[Value], Value] | None = None
    """The packed word of a read, unless it was decoded before."""
    residues: Callable[[Value], Value] | None = None
    """The packed word of residues with this number."""


@dataclass(frozen=True)
class Site:
    """What one output needs of one block."""

    b: Builder
    slot: Callable[[Index], Value]
    rhs: RhsReader
    is_fast: Value
    lanes: int | None = None
    """Of the slots and operands, if they are vectors that serve several outputs."""
    marks: Sequence[Value] = ()
    """Those of all the tile's rows together, and of all its columns."""

    def unless_marks_meet(self) -> Self:
        """With a guard that also fails if the two sides have a mark in common."""
        lhs, rhs = self.marks
        return replace(self, is_fast=self.is_fast & (lhs & rhs).eq(0))

    def either(self, fast: Callable[[Self], Value], general: Callable[[Self], Value]) -> Value:
        """Branches on the guard. Each arm gets this site with the guard's outcome as a constant."""
        b = self.b
        return b.branch(
            self.is_fast,
            lambda: [fast(replace(self, is_fast=b.constant(1, i1)))],
            lambda: [general(replace(self, is_fast=b.constant(0, i1)))],
        )[0]

    def fold_operands(
        self, run: Value, count: int, start: Sequence[Value], take: Callable[..., Sequence[Value]]
    ) -> list[Value]:
        """Folds `take(slot, operand, *state)` over one of the runs of `count` operands."""
        per_read = self.rhs.per_read

        def take_read(position: Value, *state: Value) -> Sequence[Value]:
            read = run * (count // per_read) + position
            for number, operand in enumerate(self.rhs.operands(read)):
                state = tuple(take(self.slot(read * per_read + number), operand, *state))
            return state

        return self.b.fold(count // per_read, start, take_read, unroll=self.is_fast.known != 0)


def block_size_of(op: det.ContractOp) -> int:
    """The elements along K that a register tile takes in between two visits to its sums."""
    return _TWO_BIT_BLOCK_SIZE if op.rhs.element is I2 else op.lhs.block_size


def group_of(op: det.ContractOp) -> int:
    """Wrapping sums are the same in any grouping."""
    return block_size_of(op) if op.step.data == "wrap" else op.group.data


class Arithmetic(ABC):
    name: ClassVar[str]
    slot_type: ClassVar[Attribute]

    spare_registers_by_grouping: ClassVar[tuple[int, int]] = 4, 4
    """What a register tile leaves free for operands: with one group to a block, and with more."""
    unrolls_groups: ClassVar[bool] = False
    """Whether the fast path is quicker with a block's groups spelled out."""
    scales_in_stage: ClassVar[bool] = False
    """Whether operands that are decoded for many rows get multiplied by their factor."""

    supply: int | None = None
    """`None` if no guard is needed."""
    has_marks: ClassVar[bool] = False
    residue_words = 0
    """For each block of the right side."""

    def __init__(self, op: det.ContractOp, machine: Machine) -> None:
        self.lhs, self.rhs, self.step, self.machine = op.lhs, op.rhs, op.step.data, machine
        self.block_size, self.group = block_size_of(op), group_of(op)
        self.cells_per_word = min(32 // self.cell_bits(op.rhs), self.group)
        self.words = self.block_size // self.cells_per_word

    @staticmethod
    @abstractmethod
    def is_exact_for(op: det.ContractOp) -> bool: ...

    @staticmethod
    def suits(op: det.ContractOp, machine: Machine) -> bool:
        """Whether the machine has the instructions that make it cheap."""
        return True

    @staticmethod
    def cell_bits(side: det.Factor) -> int:
        return 1 << (side.element.bits - 1).bit_length()

    @property
    def spare_registers(self) -> int:
        return self.spare_registers_by_grouping[self.group < self.block_size]

    @property
    def operands_per_word(self) -> int:
        return self.cells_per_word

    @property
    def operands_per_group(self) -> int:
        return self.group // self.cells_per_word * self.operands_per_word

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

    def rhs_residues(self, block: Block) -> Value:
        """A vector of `residue_words` words."""
        raise NotImplementedError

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

        def fold_groups(decided: Site) -> Value:
            def fold(group: Value, carried: Value) -> list[Value]:
                return [self.fold_group(decided, group, lambda: carried)]

            unroll = self.unrolls_groups and decided.is_fast.known == 1
            return b.fold(groups, [accumulator()], fold, unroll=unroll)[0]

        return site.either(fold_groups, fold_groups)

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


def with_nan_elements(scale: Value, codes: Value, element: ElementFormat) -> Value:
    """A NaN element makes the result NaN just as a NaN scale does, and that costs nothing."""
    if not isinstance(element, FloatFormat) or element.specials != "nan":
        return scale
    has_nan = (codes & element.magnitude_mask).reduce("maxui") > element.max_code
    return has_nan.select(float("nan"), scale)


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


def settled(accumulator: Value) -> Value:
    """Multiplying by one gives the one NaN here, which spares a back end doing so at each step."""
    return accumulator * 1.0 if accumulator.element == f32 else accumulator
