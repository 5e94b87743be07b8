"""Contraction in integers, for elements that are small whole multiples of one unit."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import ClassVar

from xdsl.dialects.builtin import f32, f64, i8, i16, i32
from xdsl.ir import Attribute

from ...dialects import det
from ...dialects.formats import F32, I2, ElementFormat, FloatFormat, IntegerFormat
from ..exact import SAFE_FROM_FLUSHING, multiply_add
from ..machine import Machine
from ..value import Value
from .arithmetic import Arithmetic, Block, Site, group_of, guarded_scale

_I16_MAX = (1 << 15) - 1
# With sums under 2^24 and units down to 2^-12, scales this near to 1 keep every term a normal f32.
_SCALE_EXPONENTS = 100


def units_of_codes(element: FloatFormat) -> list[int]:
    magnitudes = [element.units(code) for code in range(element.magnitude_mask + 1)]
    return [*magnitudes, *(-each for each in magnitudes)]


def _is_unsigned(element: ElementFormat) -> bool:
    return isinstance(element, IntegerFormat) and not element.signed


def has_units(element: ElementFormat) -> bool:
    """Whether `to_units` can read it. Its tables hold 64 codes, and no Inf or NaN."""
    if isinstance(element, FloatFormat) and (element.bits > 6 or element.specials != "none"):
        return False
    return element.max_units <= _I16_MAX


def to_units(codes: Value, element: ElementFormat) -> Value:
    """In bytes where they fit, and otherwise in i16."""
    if isinstance(element, IntegerFormat):
        return codes
    table = units_of_codes(element)
    if element.bits == 4:
        return codes.lookup(table)

    def byte_at(shift: int) -> Value:
        low, high = (codes.lookup(each >> shift for each in table[at : at + 16]) for at in (0, 16))
        return (codes & 16).eq(0).select(low, high)

    magnitudes = byte_at(0)
    if element.max_units > 127:
        magnitudes = magnitudes.resize(i16) | (byte_at(8).resize(i16) << 8)
    return (codes > element.magnitude_mask).select(0 - magnitudes, magnitudes)


def _evens_then_odds(lists: Sequence[Sequence[int]]) -> list[Sequence[int]]:
    return [each[parity::2] for each in lists for parity in (0, 1)]


class IntegerSums(Arithmetic):
    """An operand is a word of several elements, which one `det.pair_dot` takes in at once."""

    slot_type: ClassVar = i32
    spare_registers_by_grouping: ClassVar = 6, 10
    unrolls_groups: ClassVar = True
    elements_per_operand: ClassVar[int]

    def __init__(self, op: det.ContractOp, machine: Machine) -> None:
        super().__init__(op, machine)
        flush_supply = SAFE_FROM_FLUSHING + self.unit_exponent
        self.supply = {"round": _SCALE_EXPONENTS, "flush": flush_supply}.get(self.step)

    @staticmethod
    def cell_bits(side: det.Factor) -> int:
        needs_two_bytes = isinstance(side.element, FloatFormat) and side.element.max_units > 127
        return 16 if needs_two_bytes else Arithmetic.cell_bits(side)

    @property
    def operands_per_word(self) -> int:
        return self.cells_per_word // self.elements_per_operand

    @property
    def slots(self) -> int:
        return self._first_start + len(self._runs) + (self.lhs.scale is not None)

    @property
    def _first_start(self) -> int:
        return self.words * self.operands_per_word

    @property
    def _runs(self) -> range:
        """The stretches of a block that have a slot with the value that their sums start from."""
        return range(0)

    def prepare(self, side: det.Factor, codes: Value, scale: Value | None) -> Block:
        if side.element is I2:
            # Flipping each sign bit adds two, after which a mask is all that decoding takes.
            return Block(codes ^ 0xAA, None, None)
        # Four-bit weights stay packed, since reading them is what a product of few rows waits for.
        stays_packed = side is self.rhs and self.cells_per_word == 8
        cells = codes if stays_packed else to_units(codes, side.element)
        if side is self.lhs or self.cells_per_word == 2:
            wide = i8 if self.elements_per_operand == 4 else i16
            cells = cells.cast("extui" if _is_unsigned(side.element) else "extsi", wide)
        if scale is None:
            return Block(cells, None, None)
        return Block(cells, *guarded_scale(codes, side.element, scale))

    def _in_operand_order(self, elements: Value) -> Value:
        """A group's sum is exact in any order, so the left side takes that of the operands."""
        order: list[Sequence[int]] = [range(self.cells_per_word)]
        while len(order) < self.operands_per_word:
            order = _evens_then_odds(order)
        starts = range(0, self.block_size, self.cells_per_word)
        return elements.shuffle(start + k for start in starts for each in order for k in each)

    def lhs_slots(self, block: Block) -> list[Value]:
        units = self._in_operand_order(block.cells)
        scale = [] if block.scale is None else [block.scale.bits_as(i32)]
        return [units.bits_as(i32), *self._starts(units), *scale]

    def rhs_factor(self, scale: Value) -> Value:
        # Where the guard holds, multiplying by the unit only moves the exponent field.
        return scale.bits_as(i32) + (self.unit_exponent << F32.fraction_bits)

    def _starts(self, units: Value) -> list[Value]:
        return []

    def _bytes(self, word: Value, offset: int) -> list[Value]:
        """The word's elements plus `offset`, in vectors of four bytes."""
        if self.cells_per_word == 4:
            return [word.bits_as(i8) + offset]
        element = self.rhs.element
        if element is I2:
            shifted = ((word >> shift) & 0x03030303 for shift in (0, 4, 2, 6))
            return [each.bits_as(i8) + (offset - element.max_units) for each in shifted]
        assert isinstance(element, FloatFormat)
        table = [units + offset for units in units_of_codes(element)]
        return [(word >> shift).bits_as(i8).lookup(table) for shift in (0, 4)]

    def _add_products(self, site: Site, run: Value, count: int, start: Value) -> Value:
        lanes = i8 if self.elements_per_operand == 4 else i16

        def add(slot: Value, operand: Value, total: Value) -> list[Value]:
            return [total + operand.bits_as(lanes).pair_dot(slot.bits_as(lanes))]

        return site.fold_operands(run, count, [start], add)[0]

    def _as_float(self, site: Site, group: Value, total: Value, number: Attribute) -> Value:
        return total.cast("sitofp", number)

    def _take_in(
        self, site: Site, group: Value, total: Value, accumulator: Callable[[], Value]
    ) -> Value:
        if self.step == "wrap":
            return accumulator() + total
        lhs_scale = partial(site.slot, self.slots - 1)

        def in_f32() -> list[Value]:
            assert site.rhs.factor is not None
            term = self._as_float(site, group, total, f32)
            factor = lhs_scale().bits_as(f32) * site.rhs.factor().bits_as(f32)
            return [multiply_add(self.machine, term, factor, accumulator())]

        def in_f64() -> list[Value]:
            assert site.rhs.scale is not None
            rhs_factor = site.rhs.scale().cast("extf", f64) * 2.0**self.unit_exponent
            factor = lhs_scale().bits_as(f32).cast("extf", f64) * rhs_factor
            term = self._as_float(site, group, total, f64) * factor
            return [self.accumulate(accumulator(), term)]

        return site.b.branch(site.is_fast, in_f32, in_f64)[0]


class WordSums(IntegerSums):
    """Pairs of i16 into an i32."""

    name = "i32"
    elements_per_operand: ClassVar = 2

    @staticmethod
    def is_exact_for(op: det.ContractOp) -> bool:
        return has_units(op.lhs.element) and has_units(op.rhs.element) and group_of(op) >= 2

    def rhs_operands(self, word: Value) -> list[Value]:
        if self.cells_per_word == 2:
            return [word]
        shift = "shrui" if _is_unsigned(self.rhs.element) else "shrsi"
        pairs = [each.bits_as(i16) for each in self._bytes(word, 0)]
        return [half.apply(shift, 8).bits_as(i32) for each in pairs for half in (each << 8, each)]

    def fold_group(self, site: Site, group: Value, accumulator: Callable[[], Value]) -> Value:
        zero = site.b.constant(0, det.with_lanes(i32, 1))
        total = self._add_products(site, group, self.operands_per_group, zero)
        return self._take_in(site, group, total.bitcast(i32), accumulator)


class QuadSums(IntegerSums):
    """Four bytes at once into an i32.

    An offset gives the right side the signedness that the instruction wants, and each group's sum
    starts from minus that offset times the left side's elements.
    """

    name = "i8"
    elements_per_operand: ClassVar = 4
    spare_registers_by_grouping: ClassVar = 4, 10

    def __init__(self, op: det.ContractOp, machine: Machine) -> None:
        super().__init__(op, machine)
        self._is_lhs_unsigned = _is_unsigned(op.lhs.element)
        self._kind = self._kind_for(op, machine)
        is_rhs_unsigned = _is_unsigned(op.rhs.element)
        if self._kind == "unsigned" and not self._is_lhs_unsigned:
            self._offset = 0 if is_rhs_unsigned else op.rhs.element.max_units
        else:
            self._offset = -128 if is_rhs_unsigned else 0

    @staticmethod
    def _kind_for(op: det.ContractOp, machine: Machine) -> str:
        is_signed = machine.quad_dot == "signed" and not _is_unsigned(op.lhs.element)
        return "signed" if is_signed else "unsigned"

    @staticmethod
    def is_exact_for(op: det.ContractOp) -> bool:
        return max(op.lhs.element.max_units, op.rhs.element.max_units) < 256 and group_of(op) >= 4

    @staticmethod
    def suits(op: det.ContractOp, machine: Machine) -> bool:
        return QuadSums._kind_for(op, machine) == machine.quad_dot

    @property
    def _runs(self) -> range:
        return range(self.block_size // self.group if self._offset else 0)

    def _starts(self, units: Value) -> list[Value]:
        if not self._offset:
            return []
        b, words = units.builder, units.bits_as(i32)
        ones, zeros = b.constant(0x01010101, words.type), b.constant(0, words.type)
        first, second = (words, ones) if self._is_lhs_unsigned else (ones, words)
        sums = first.quad_dot(second, zeros, self._kind)
        while (lanes := sums.lanes or 0) > len(self._runs):
            sums = sums.shuffle(range(0, lanes, 2)) + sums.shuffle(range(1, lanes, 2))
        return [sums * -self._offset]

    def rhs_operands(self, word: Value) -> list[Value]:
        return [each.bits_as(i32) for each in self._bytes(word, self._offset)]

    def fold_group(self, site: Site, group: Value, accumulator: Callable[[], Value]) -> Value:
        def add(slot: Value, operand: Value, total: Value) -> list[Value]:
            first, second = (slot, operand) if self._is_lhs_unsigned else (operand, slot)
            return [first.quad_dot(second, total, self._kind)]

        start = site.slot(group + self._first_start) if self._offset else site.b.constant(0, i32)
        (total,) = site.fold_operands(group, self.operands_per_group, [start], add)
        return self._take_in(site, group, total, accumulator)


class ByteSums(IntegerSums):
    """Pairs of bytes into two i16, which widen only once in each run of operands.

    The instruction wants one side unsigned, so the right side is offset. Starting each sum from
    minus the offset times the left side's elements takes that out again; sums may wrap on the way.
    """

    name = "i16"
    elements_per_operand: ClassVar = 4

    def __init__(self, op: det.ContractOp, machine: Machine) -> None:
        super().__init__(op, machine)
        self._offset = op.rhs.element.max_units
        self._run = self._operands_per_run(op)

    @staticmethod
    def _operands_per_run(op: det.ContractOp) -> int:
        fitting = _I16_MAX // (2 * op.lhs.element.max_units * op.rhs.element.max_units)
        return min((1 << fitting.bit_length()) >> 1, group_of(op) // 4)

    @staticmethod
    def is_exact_for(op: det.ContractOp) -> bool:
        # Two operands fit exactly when one does not saturate with the offset doubling it.
        fits_bytes = max(op.lhs.element.max_units, op.rhs.element.max_units) <= 128
        return fits_bytes and ByteSums._operands_per_run(op) >= 2

    @staticmethod
    def suits(op: det.ContractOp, machine: Machine) -> bool:
        return machine.byte_ops

    @property
    def _runs(self) -> range:
        return range(self._first_start // self._run)

    def _starts(self, units: Value) -> list[Value]:
        sums = units.builder.constant(self._offset, units.type).pair_dot(units)
        while (lanes := sums.lanes or 0) > 2 * len(self._runs):
            first = [lane for lane in range(lanes) if lane % 4 < 2]
            sums = sums.shuffle(first) + sums.shuffle(lane + 2 for lane in first)
        return [(0 - sums).bits_as(i32)]

    def rhs_operands(self, word: Value) -> list[Value]:
        return [each.bits_as(i32) for each in self._bytes(word, self._offset)]

    def fold_group(self, site: Site, group: Value, accumulator: Callable[[], Value]) -> Value:
        b = site.b
        runs, ones = self.operands_per_group // self._run, b.constant(1, det.with_lanes(i16, 2))

        def add_run(position: Value, total: Value) -> list[Value]:
            run = group * runs + position
            start = site.slot(run + self._first_start).bits_as(i16)
            halves = self._add_products(site, run, self._run, start)
            return [total + halves.pair_dot(ones).bitcast(i32)]

        (total,) = b.fold(runs, [b.constant(0, i32)], add_run, unroll=True)
        return self._take_in(site, group, total, accumulator)


class TwoBitSums(ByteSums):
    """Byte sums for a right side of `i2`, where a block is one run.

    Decoding in registers is most of the work for one row. So the upper element of each nibble is
    masked where it lies, and its products, which are four times too large, are summed apart.
    """

    @staticmethod
    def is_exact_for(op: det.ContractOp) -> bool:
        return op.rhs.element is I2 and ByteSums.is_exact_for(op)

    @property
    def slots(self) -> int:
        return super().slots + 2

    def _starts(self, units: Value) -> list[Value]:
        """The whole block's, and then those of the lower and the upper elements."""
        lanes = range(self.block_size)
        lower, upper = (
            super(TwoBitSums, self)._starts(half)[0].bits_as(i16)
            for half in (units.shuffle(k for k in lanes if k // 8 % 2 == side) for side in (0, 1))
        )
        # Four times the upper sum can reach 2^15, but not its negative. One less always fits.
        return [each.bits_as(i32) for each in (lower + upper, lower + 1, (upper - 1) << 2)]

    def fold_group(self, site: Site, group: Value, accumulator: Callable[[], Value]) -> Value:
        b, word = site.b, site.rhs.word
        if word is None:
            return super().fold_group(site, group, accumulator)

        def add_word(number: Value, *sums: Value) -> list[Value]:
            totals, cells = list(sums), word(number)
            for nibble, side in product((0, 1), repeat=2):
                masked = (cells >> 4 * nibble) & (0x03030303 << 2 * side)
                slot = site.slot(number * self.operands_per_word + (2 * side + nibble))
                totals[side] += masked.bits_as(i8).pair_dot(slot.bits_as(i8))
            return totals

        starts = [site.slot(self._first_start + 1 + side).bits_as(i16) for side in (0, 1)]
        lower, upper = b.fold(self.words, starts, add_word, unroll=True)
        ones = b.constant(1, lower.type)
        total = (lower + upper.apply("shrsi", 2)).pair_dot(ones).bitcast(i32)
        return self._take_in(site, group, total, accumulator)
