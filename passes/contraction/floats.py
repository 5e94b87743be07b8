"""Contraction in floats, for elements whose range is too wide for small integers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import ClassVar

from xdsl.dialects.builtin import f32, f64, i16, i32

from ...dialects import det
from ...dialects.formats import BF16, F64, FloatFormat
from ..codes import missing_factor, read_cell
from ..exact import (
    BF16_EXPONENTS,
    SAFE_FROM_FLUSHING,
    add_with_flush,
    exponent_span,
    flushed,
    multiply_add,
    split_bf16_pair,
    sum_to_odd,
    two_sum,
)
from ..machine import Machine
from ..value import Value
from .arithmetic import Arithmetic, Block, Site, guarded_scale, with_nan_elements

_F64_BITS = F64.fraction_bits + 1
_ANY_SPAN = 8


class FusedSums(Arithmetic):
    name = "f32"
    slot_type: ClassVar = f32

    @staticmethod
    def is_exact_for(op: det.ContractOp) -> bool:
        return op.step.data == "fuse"

    def prepare(self, side: det.Factor, codes: Value, scale: Value | None) -> Block:
        return Block(codes.cast("extf", f32).bits_as(i32), None, None)

    def lhs_slots(self, block: Block) -> list[Value]:
        return [block.cells.bits_as(f32)]

    def rhs_operands(self, word: Value) -> list[Value]:
        return [word.bits_as(f32)]

    def fold_group(self, site: Site, group: Value, accumulator: Callable[[], Value]) -> Value:
        return site.slot(group).apply("fma", site.rhs.operands(group)[0], accumulator())


class PairSums(Arithmetic):
    """Where exponents are moderate, bf16 products are exact and nothing needs flushing."""

    name = "f32"
    slot_type: ClassVar = f32
    spare_registers_by_grouping: ClassVar = 8, 8
    supply = BF16_EXPONENTS

    @staticmethod
    def is_exact_for(op: det.ContractOp) -> bool:
        return op.step.data == "pair"

    def prepare(self, side: det.Factor, codes: Value, scale: Value | None) -> Block:
        bits = codes.bits_as(i16)
        magnitudes = bits & BF16.magnitude_mask
        # A zero is harmless. A subnormal lies too far from one for the guard.
        offsets = magnitudes - (BF16.bias << BF16.fraction_bits)
        distance = magnitudes.eq(0).select(0, offsets.max(0 - offsets)).reduce("maxui")
        return Block(bits, None, distance.resize(i32).ceil_div(1 << BF16.fraction_bits))

    def lhs_slots(self, block: Block) -> list[Value]:
        return [(block.cells.resize(i32) << 16).bits_as(f32)]

    def rhs_operands(self, word: Value) -> list[Value]:
        return split_bf16_pair(word)

    def fold_group(self, site: Site, group: Value, accumulator: Callable[[], Value]) -> Value:
        per_read = site.rhs.per_read
        reads = (group * (2 // per_read) + number for number in range(2 // per_read))
        b0, b1 = (operand for read in reads for operand in site.rhs.operands(read))
        a0, a1 = site.slot(group * 2), site.slot(group * 2 + 1)
        if site.is_fast.known:
            return accumulator() + multiply_add(self.machine, a1, b1, a0 * b0)
        a0, a1, b0, b1 = map(flushed, (a0, a1, b0, b1))
        return add_with_flush(accumulator(), flushed(a0 * b0 + a1 * b1))


class DoubleSums(Arithmetic):
    """Sums in f64, which also holds any product of scales."""

    name = "f64"
    slot_type: ClassVar = f64
    spare_registers_by_grouping: ClassVar = 4, 6
    scales_in_stage: ClassVar = True

    def __init__(self, op: det.ContractOp, machine: Machine) -> None:
        super().__init__(op, machine)
        self.supply = SAFE_FROM_FLUSHING + self.unit_exponent if self.step == "flush" else None

    @staticmethod
    def is_exact_for(op: det.ContractOp) -> bool:
        largest = op.lhs.element.max_units * op.rhs.element.max_units * op.group.data
        return op.lhs.scale is not None and largest <= 1 << _F64_BITS

    def prepare(self, side: det.Factor, codes: Value, scale: Value | None) -> Block:
        assert scale is not None
        scale = with_nan_elements(scale, codes, side.element)
        if self.step == "flush":
            return Block(codes, *guarded_scale(codes, side.element, scale))
        return Block(codes, scale, None)

    def lhs_slots(self, block: Block) -> list[Value]:
        assert block.scale is not None
        factor = missing_factor(self.lhs.element) * missing_factor(self.rhs.element)
        elements = read_cell(block.cells.resize(i32), 0, self.lhs.element).cast("extf", f64)
        return [elements * (block.scale.cast("extf", f64) * factor)]

    def rhs_operands(self, word: Value) -> list[Value]:
        cells = range(0, 32, 32 // self.cells_per_word)
        return [
            read_cell(word, lowest_bit, self.rhs.element).cast("extf", f64) for lowest_bit in cells
        ]

    def rhs_factor(self, scale: Value) -> Value:
        return scale.cast("extf", f64)

    def _sum(self, site: Site, group: Value) -> Value:
        def add(lhs: Value, rhs: Value, total: Value) -> list[Value]:
            return [multiply_add(self.machine, lhs, rhs, total)]

        return site.fold_operands(
            group, self.group, [site.b.constant(0.0, f64).spread(site.lanes)], add
        )[0]

    def fold_group(self, site: Site, group: Value, accumulator: Callable[[], Value]) -> Value:
        term = self._sum(site, group)
        term = term if site.rhs.factor is None else term * site.rhs.factor()
        if self.step == "flush" and site.is_fast.known:
            return accumulator() + term.cast("truncf", f32)
        return self.accumulate(accumulator(), term)


class CompensatedSums(DoubleSums):
    """For E5M2, whose sums can need 69 bits, though in real blocks they hardly ever pass 53."""

    name = "f64x2"
    has_marks: ClassVar = True

    @staticmethod
    def is_exact_for(op: det.ContractOp) -> bool:
        is_narrow = DoubleSums.is_exact_for(op)
        return op.lhs.scale is not None and not is_narrow

    def prepare(self, side: det.Factor, codes: Value, scale: Value | None) -> Block:
        assert isinstance(side.element, FloatFormat)
        b, span = codes.builder, exponent_span(codes, side.element)
        # The left side marks bits from below and the right from above, so that the marks meet just
        # if the spans leave no room for a group's sum. Up to `_ANY_SPAN`, any leaves room.
        room = _F64_BITS - (self.group - 1).bit_length() - _ANY_SPAN
        count = span - _ANY_SPAN if side is self.lhs else room - span
        below = b.constant(1, i32).apply("shli", count.max(0).min(31) & 31) - 1
        marks = below if side is self.lhs else ~below
        return replace(super().prepare(side, codes, scale), marks=marks)

    def fold_block(self, site: Site, accumulator: Callable[[], Value]) -> Value:
        return super().fold_block(site.unless_marks_meet(), accumulator)

    def _sum(self, site: Site, group: Value) -> Value:
        plain = super()._sum
        return site.either(partial(plain, group=group), partial(self._sum_to_odd, group=group))

    def _sum_to_odd(self, site: Site, group: Value) -> Value:
        """The errors are small multiples of one unit, so their own sum is exact."""

        def add(lhs: Value, rhs: Value, total: Value, errors: Value) -> list[Value]:
            total, error = two_sum(total, lhs * rhs)
            return [total, errors + error]

        zero = site.b.constant(0.0, f64).spread(site.lanes)
        return sum_to_odd(*site.fold_operands(group, self.group, [zero, zero], add))
