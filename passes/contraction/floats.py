"""Contraction in floats, for elements whose range is too wide for small integers."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from xdsl.dialects.builtin import bf16, f16, f32, f64, i32, i64

from ...dialects import det
from ...dialects.formats import F32, F64, ElementFormat, FloatFormat, IntegerFormat
from ..codes import F32_INF, F32_SIGN
from ..machine import Machine
from ..value import Value
from .arithmetic import Arithmetic, Block, Site

_F64_BITS = F64.fraction_bits + 1


class FloatSums(Arithmetic):
    """An operand is one element."""

    def _fold_products(
        self, site: Site, group: Value, start: Sequence[Value], take: Callable[..., Sequence[Value]]
    ) -> list[Value]:
        """Folds `take(lhs, rhs, *state)` over a group's elements."""

        def take_word(position: Value, *state: Value) -> Sequence[Value]:
            word = group * self.words_per_group + position
            for number, operand in enumerate(site.rhs.operands(word)):
                state = tuple(take(site.slot(word * self.cells_per_word + number), operand, *state))
            return state

        return site.b.fold(self.words_per_group, start, take_word)


class FusedSums(FloatSums):
    name = "f32"
    slot_type: ClassVar = f32

    @staticmethod
    def is_exact_for(op: det.ContractOp) -> bool:
        return op.step.data == "fuse"

    def prepare(self, side: det.Factor, codes: Value, scale: Value | None) -> Block:
        element = {"f32": f32, "f16": f16, "bf16": bf16}[side.element.name]
        return Block(codes.bits_as(element).cast("extf", f32).bits_as(i32), None, None)

    def lhs_slots(self, block: Block) -> list[Value]:
        return [block.cells.bits_as(f32)]

    def rhs_operands(self, word: Value) -> list[Value]:
        return [word.bits_as(f32)]

    def fold_group(self, site: Site, group: Value, accumulator: Callable[[], Value]) -> Value:
        return site.slot(group).apply("fma", *site.rhs.operands(group), accumulator())


def _read_cell(word: Value, lowest_bit: int, element: ElementFormat) -> Value:
    """An element as an f64, short of the factor `_missing_factor`.

    A float's fields are only moved into an f32's, which takes three instructions.
    """
    on_top = word << (32 - element.bits - lowest_bit)
    if isinstance(element, IntegerFormat):
        return on_top.apply("shrsi", 32 - element.bits).cast("sitofp", f64)
    shift = F32.fraction_bits - element.fraction_bits
    bits = on_top.apply("shrsi", F32.exponent_bits - element.exponent_bits)
    bits = bits & (F32_SIGN | element.magnitude_mask << shift)
    if element.specials == "ieee":
        infinity = (element.max_code + 1) << shift
        bits = (bits & infinity).eq(infinity).select(bits | F32_INF, bits)
    return bits.bits_as(f32).cast("extf", f64)


def _missing_factor(element: ElementFormat) -> float:
    is_integer = isinstance(element, IntegerFormat)
    return 2.0 ** (element.unit_exponent if is_integer else F32.bias - element.bias)


class DoubleSums(FloatSums):
    """Sums in f64, which also holds any product of scales."""

    name = "f64"
    slot_type: ClassVar = f64
    scales_in_stage: ClassVar = True

    @staticmethod
    def is_exact_for(op: det.ContractOp) -> bool:
        largest = op.lhs.element.max_units * op.rhs.element.max_units * op.group.data
        return op.lhs.scale is not None and largest <= 1 << _F64_BITS

    def prepare(self, side: det.Factor, codes: Value, scale: Value | None) -> Block:
        assert scale is not None
        element = side.element
        if isinstance(element, FloatFormat) and element.specials == "nan":
            # A NaN element makes the result NaN just as a NaN scale does, and that costs nothing.
            has_nan = (codes & element.magnitude_mask).reduce("maxui") > element.max_code
            scale = has_nan.select(float("nan"), scale)
        return Block(codes, scale, self._demand(codes, element))

    def _demand(self, codes: Value, element: ElementFormat) -> Value | None:
        return None

    def lhs_slots(self, block: Block) -> list[Value]:
        assert block.scale is not None
        factor = _missing_factor(self.lhs.element) * _missing_factor(self.rhs.element)
        elements = _read_cell(block.cells.resize(i32), 0, self.lhs.element)
        return [elements * (block.scale.cast("extf", f64) * factor)]

    def rhs_operands(self, word: Value) -> list[Value]:
        cells = range(0, 32, 32 // self.cells_per_word)
        return [_read_cell(word, lowest_bit, self.rhs.element) for lowest_bit in cells]

    def rhs_factor(self, scale: Value) -> Value:
        return scale.cast("extf", f64)

    def _sum(self, site: Site, group: Value) -> Value:
        def add(lhs: Value, rhs: Value, total: Value) -> list[Value]:
            return [self.multiply_add(lhs, rhs, total)]

        return self._fold_products(site, group, [site.b.constant(0.0, f64)], add)[0]

    def fold_group(self, site: Site, group: Value, accumulator: Callable[[], Value]) -> Value:
        term = self._sum(site, group)
        term = term if site.rhs.factor is None else term * site.rhs.factor()
        return self.accumulate(accumulator(), term)


def _two_sum(first: Value, second: Value) -> tuple[Value, Value]:
    """The rounded sum and its exact error (Knuth)."""
    total = first + second
    second_part = total - first
    return total, (first - (total - second_part)) + (second - second_part)


class CompensatedSums(DoubleSums):
    """For E5M2, whose sums can need 69 bits, though in real blocks they hardly ever pass 53."""

    name = "f64x2"

    def __init__(self, op: det.ContractOp, machine: Machine) -> None:
        super().__init__(op, machine)
        self.supply = _F64_BITS - (self.group - 1).bit_length()

    @staticmethod
    def is_exact_for(op: det.ContractOp) -> bool:
        is_narrow = DoubleSums.is_exact_for(op)
        return op.lhs.scale is not None and not is_narrow

    def _demand(self, codes: Value, element: ElementFormat) -> Value | None:
        """The bits from the last place of the least nonzero element to the top of the largest."""
        assert isinstance(element, FloatFormat)
        magnitudes = codes & element.magnitude_mask
        ends = magnitudes.reduce("maxui"), (magnitudes - 1).reduce("minui") + 1
        top, bottom = ((end.resize(i32) >> element.fraction_bits).max(1) for end in ends)
        return top - bottom + (element.fraction_bits + 1)

    def _sum(self, site: Site, group: Value) -> Value:
        plain = super()._sum
        return site.b.branch(
            site.is_fast, lambda: [plain(site, group)], lambda: [self._sum_to_odd(site, group)]
        )[0]

    def _sum_to_odd(self, site: Site, group: Value) -> Value:
        """The errors are small multiples of one unit, so their own sum is exact."""

        def add(lhs: Value, rhs: Value, total: Value, errors: Value) -> list[Value]:
            total, error = _two_sum(total, lhs * rhs)
            return [total, errors + error]

        zero = site.b.constant(0.0, f64)
        total, errors = self._fold_products(site, group, [zero, zero], add)
        nearest, error = _two_sum(total, errors)
        bits = nearest.bits_as(i64)
        toward_zero = bits - ((bits ^ error.bits_as(i64)) >> 63)
        to_odd = error.eq(0.0).select(nearest, (toward_zero | 1).bits_as(f64))
        # Once the total is Inf or NaN, the errors are NaN.
        return errors.eq(errors).select(to_odd, total)
