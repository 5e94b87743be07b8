"""Contraction of E4M3 in 16-bit integers, though its elements span 18 bits.

A block drops as many low bits as keep its sums within 32. Only an element near zero has any there,
about one in a thousand. The bits that it loses are its residue, and are multiplied apart.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import ClassVar

from xdsl.dialects.builtin import f32, i1, i8, i16, i32
from xdsl.ir import Attribute

from ...dialects import det
from ...dialects.formats import E4M3, F32
from ..exact import multiply_add
from ..machine import Machine
from ..value import Value
from .arithmetic import Block, Site, guarded_scale, with_nan_elements
from .integers import WordSums, has_units

_DROPPED = 5
"""The most bits that a block drops. A residue counts in units of 2 to the minus this."""
_RESIDUE = (1 << _DROPPED) - 1
_MAX_NORM = 46000
"""Its square is under 2^31, with room for rounding each element down. It also keeps the products
of residues and whole parts, with the `_LOW_BITS` of a sum, under 2^24."""
_LOW_BITS = 127


def needs_split(side: det.Factor) -> bool:
    """E4M3, also as ACE reads it, without a NaN."""
    return side.element.max_units.bit_length() == E4M3.max_units.bit_length()


class SplitSums(WordSums):
    name = "i32x2"
    has_marks: ClassVar = True

    def __init__(self, op: det.ContractOp, machine: Machine) -> None:
        super().__init__(op, machine)
        self._pairs = self.block_size // 2
        self.residue_words = self._pairs // 2 if needs_split(op.rhs) else 0

    @staticmethod
    def is_exact_for(op: det.ContractOp) -> bool:
        whole = [side.element for side in (op.lhs, op.rhs) if not needs_split(side)]
        return len(whole) < 2 and all(map(has_units, whole)) and op.group.data >= 2

    @property
    def unit_exponent(self) -> int:
        return super().unit_exponent + _DROPPED * (needs_split(self.lhs) + needs_split(self.rhs))

    @property
    def slots(self) -> int:
        return super().slots + (self._pairs if needs_split(self.lhs) else 0)

    def prepare(self, side: det.Factor, codes: Value, scale: Value | None) -> Block:
        if not needs_split(side):
            return super().prepare(side, codes, scale)
        assert scale is not None
        b, magnitudes = codes.builder, codes & E4M3.magnitude_mask
        exponents = (magnitudes >> E4M3.fraction_bits).max(1) - 1
        digits = magnitudes - (exponents << E4M3.fraction_bits)
        dropped = self._bits_to_drop(_shifted(digits, (exponents - _DROPPED).max(0)))
        shifts = exponents - dropped.resize(i8)
        digits = (codes < 0).select(0 - digits, digits)
        units = _shifted(digits, (shifts < 0).select(shifts + _DROPPED, shifts))
        is_cut = shifts.cast("extsi", i16) < 0
        pairs = self._in_operand_order(is_cut.select(units & _RESIDUE, 0)).bits_as(i32)
        bits = b.constant([1 << pair for pair in range(self._pairs)], pairs.type)
        scale, demand = guarded_scale(codes, E4M3, with_nan_elements(scale, codes, side.element))
        return Block(
            is_cut.select(units.apply("shrsi", _DROPPED), units),
            scale * ((dropped + (F32.bias - _DROPPED)) << F32.fraction_bits).bits_as(f32),
            demand + _DROPPED,
            residues=pairs,
            marks=pairs.eq(0).select(0, bits).reduce("ori"),
        )

    def _bits_to_drop(self, coarse: Value) -> Value:
        """By Cauchy and Schwarz's bound on a sum. `coarse` has the most bits dropped."""
        largest = coarse.reduce("maxui").resize(i32)
        # Twice the square keeps a single element within 16 bits.
        bound = largest * largest * 2
        if needs_split(self.lhs) and needs_split(self.rhs):
            squares = coarse.pair_dot(coarse).reduce("addi")
            bound = bound.max(squares.min(largest * largest * self.group))
        limits = (_MAX_NORM**2 >> 2 * kept for kept in range(1, _DROPPED + 1))
        return reduce(Value.__add__, ((bound > limit).resize(i32) for limit in limits))

    def lhs_slots(self, block: Block) -> list[Value]:
        units, scale = super().lhs_slots(block)
        residues = [] if block.residues is None else [block.residues]
        return [units, *residues, scale]

    def rhs_residues(self, block: Block) -> Value:
        """Word n holds pair n in the low bytes of its halves, and pair n + 8 in the high ones."""
        assert block.residues is not None
        count = self.residue_words
        low, high = (block.residues.shuffle(range(at, at + count)) for at in (0, count))
        return low | high << 8

    def _rhs_residue(self, site: Site, pair: Value) -> Value:
        assert site.rhs.residues is not None
        halves = site.rhs.residues(pair % self.residue_words).bits_as(i16)
        raise_low_byte = (pair < self.residue_words).select(site.b.constant(256, i16), 1)
        return (halves * raise_low_byte >> 8).bits_as(i32)

    def _rhs_whole(self, site: Site, pair: Value) -> Value:
        chosen, *others = site.rhs.operands(pair // site.rhs.per_read)
        for number, operand in enumerate(others, 1):
            chosen = (pair % site.rhs.per_read).eq(number).select(operand, chosen)
        return chosen

    def fold_block(self, site: Site, accumulator: Callable[[], Value]) -> Value:
        b, (lhs_marks, rhs_marks), fold = site.b, site.marks, super().fold_block
        # The product of two residues is finer than the fast path counts.
        marked = site.unless_marks_meet()
        if self.group == self.block_size:
            return fold(marked, accumulator)
        # Most blocks need not ask for each group.
        plain = replace(site, is_fast=b.constant(1, i1), marks=[b.constant(0, i32)] * 2)
        return b.branch(
            site.is_fast & (lhs_marks | rhs_marks).eq(0),
            lambda: [fold(plain, accumulator)],
            lambda: [fold(marked, accumulator)],
        )[0]

    def _as_float(self, site: Site, group: Value, total: Value, number: Attribute) -> Value:
        b, (lhs_marks, rhs_marks), count = site.b, site.marks, self.operands_per_group
        own = b.constant((1 << count) - 1, i32)
        own = own.apply("shli", (group * count).cast("index_cast", i32) & 15)
        if lhs_marks.known == 0:
            return total.cast("sitofp", number)
        lhs_marks, rhs_marks = lhs_marks & own, rhs_marks & own
        is_split = needs_split(self.lhs), needs_split(self.rhs)

        def lhs_residue(pair: Value) -> Value:
            return site.slot(pair + self._pairs)

        def left(pair: Value, rest: Value) -> Value:
            return rest + _dot(lhs_residue(pair), self._rhs_whole(site, pair))

        def right(pair: Value, rest: Value) -> Value:
            return rest + _dot(site.slot(pair), self._rhs_residue(site, pair))

        def finest(pair: Value, rest: Value) -> Value:
            return rest + _dot(lhs_residue(pair), self._rhs_residue(site, pair))

        def plus(whole: Value, rest: Value, bits: int) -> Value:
            unit = b.constant(2.0**-bits, number)
            return multiply_add(self.machine, rest.cast("sitofp", number), unit, whole)

        def corrected() -> list[Value]:
            # Both parts are exact in f32, so their sum rounds once.
            rest = (total & _LOW_BITS) << _DROPPED
            rest = _fold_marks(lhs_marks, rest, left) if is_split[0] else rest
            rest = _fold_marks(rhs_marks, rest, right) if is_split[1] else rest
            exact = plus((total & ~_LOW_BITS).cast("sitofp", number), rest, _DROPPED)
            if number == f32 or not all(is_split):
                return [exact]
            rest = _fold_marks(lhs_marks & rhs_marks, b.constant(0, i32), finest)
            return [plus(exact, rest, 2 * _DROPPED)]

        is_whole = (lhs_marks | rhs_marks).eq(0)
        return b.branch(is_whole, lambda: [total.cast("sitofp", number)], corrected)[0]


def _shifted(digits: Value, shifts: Value) -> Value:
    """Bytes shifted left into i16, by multiplying, since few processors shift such lanes apart."""
    low, high = (
        shifts.lookup((1 << shift) >> at & 0xFF for shift in range(16)).resize(i16) for at in (0, 8)
    )
    return digits.cast("extsi", i16) * (low | high << 8)


def _dot(lhs: Value, rhs: Value) -> Value:
    return rhs.bits_as(i16).pair_dot(lhs.bits_as(i16)).bitcast(i32)


def _fold_marks(marks: Value, start: Value, take: Callable[[Value, Value], Value]) -> Value:
    """Folds `take(n, total)` over each bit n that is set."""

    def take_lowest(_: Value, total: Value, left: Value) -> Sequence[Value]:
        exponent = (left & 0 - left).cast("sitofp", f32).bits_as(i32) >> F32.fraction_bits
        lowest = (exponent - F32.bias).cast("index_cast", det.index) % 16
        return [take(lowest, total), left & left - 1]

    count = _ones(marks).cast("index_cast", det.index)
    return marks.builder.fold(count, [start, marks], take_lowest)[0]


def _ones(bits: Value) -> Value:
    """How many of the low 16 bits are set."""
    twos = bits - (bits >> 1 & 0x5555)
    fours = (twos & 0x3333) + (twos >> 2 & 0x3333)
    eights = fours + (fours >> 4) & 0x0F0F
    return eights + (eights >> 8) & 0x1F
