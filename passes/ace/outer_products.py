"""The outer products, one row of the tile at a time.

Each float form has a general path, and a short one for when a guard shows that no NaN, overflow
or subnormal can occur. On that path the two profiles agree, and the tile stays ordinary.
"""

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.dialects.builtin import f32, f64, i1, i16, i32
from xdsl.ir import Attribute

from ...dialects import ace, det
from ...dialects.ace_isa import INDEFINITE_NAN, TILE_SIZE, OuterProduct
from ...dialects.formats import (
    BF16,
    E4M3,
    E8M0,
    F32,
    F64,
    ElementFormat,
    FloatFormat,
    IntegerFormat,
)
from ..builder import Builder
from ..codes import F32_INF, F32_QUIET, decode, missing_factor, read_cell
from ..exact import (
    BF16_EXPONENTS,
    SAFE_FROM_FLUSHING,
    add_with_flush,
    exponent_span,
    flushed,
    multiply_add,
    narrowed_with_flush,
    split_bf16_pair,
    sum_to_odd,
    two_sum,
)
from ..machine import Machine
from ..value import Value
from .state import Tile, scale_codes

RowStep = Callable[..., Value]
"""Takes a row of the tile, as i32, and that row's lane of each vector; gives the new row."""

_TERMS = 4


def _is_nan(bits: Value) -> Value:
    return (bits & F32.magnitude_mask) > F32_INF


def _first_nan(result: Value, *inputs: Value) -> Value:
    """The bits of a result: the first NaN input made quiet, or else for a NaN the indefinite."""
    bits = result.ne(result).select(INDEFINITE_NAN, result.bits_as(i32))
    for each in reversed(inputs):
        bits = _is_nan(each).select(each | F32_QUIET, bits)
    return bits


def _pairs(operand: Value, element: ElementFormat) -> list[Value]:
    """Each dword's even bytes, and then its odd ones, as a pair of i16."""
    shift = "shrsi" if isinstance(element, IntegerFormat) and element.signed else "shrui"
    halves = operand.bits_as(i16)
    return [each.apply(shift, 8).bits_as(i32) for each in (halves << 8, halves)]


def _dot(row_pairs: Sequence[Value], column_pairs: Sequence[Value]) -> Value:
    even, odd = (
        row.spread(TILE_SIZE).bits_as(i16).pair_dot(columns.bits_as(i16))
        for row, columns in zip(row_pairs, column_pairs, strict=True)
    )
    return even + odd


def _within(values: Value, centre: int, reach: int) -> Value:
    return (values - (centre - reach)).compare("ule", 2 * reach)


class _Lowering:
    def __init__(self, op: ace.InstructionOp, operands: Sequence[Value], machine: Machine) -> None:
        assert isinstance(op.INSTRUCTION, OuterProduct)
        self.facts, self.options, self.machine = op.INSTRUCTION, op.options, machine
        tile, self.rows, self.columns, *self.bsr = operands
        self.b: Builder = tile.builder
        self.tile = Tile(tile)

    def _update(self, vectors: Sequence[Value], step: RowStep, *, general: bool = False) -> None:
        b = self.b
        lanes = b.alloc(vectors[0].element, [len(vectors), TILE_SIZE])
        for number, vector in enumerate(vectors):
            b.store(vector, lanes, number, 0)

        def update_row(row: Value, *doubts: Value) -> list[Value]:
            own = (b.load(lanes, number, row) for number in range(len(vectors)))
            bits = step(self.tile.row(row), *own).bits_as(i32)
            self.tile.set_row(row, bits)
            return [doubt | _is_nan(bits) for doubt in doubts]

        # A general step flushes its results, so only a NaN can make them other than ordinary.
        no_nan = [b.constant(0, det.with_lanes(i1, TILE_SIZE))] if general else []
        for has_nan in b.fold(TILE_SIZE, no_nan, update_row):
            self.tile.set_doubt(has_nan.reduce("ori").cast("extui", i32))

    def _guarded(
        self, is_tame: Value, short: Callable[[], None], general: Callable[[], None]
    ) -> None:
        self.b.branch(is_tame & self.tile.is_ordinary(), short, general)

    def integers(self) -> None:
        columns = _pairs(self.columns, self.facts.b)

        def step(acc: Value, *own: Value) -> Value:
            return acc + _dot(own, columns)

        self._update(_pairs(self.rows, self.facts.a), step)
        self.tile.set_doubt()

    def bfloats(self) -> None:
        def is_tame(operand: Value) -> Value:
            magnitudes = operand.bits_as(i16) & BF16.magnitude_mask
            exponents = magnitudes >> BF16.fraction_bits
            return magnitudes.eq(0) | _within(exponents, BF16.bias, BF16_EXPONENTS // 2)

        rows, (b0, b1) = (split_bf16_pair(each.bits_as(i32)) for each in (self.rows, self.columns))

        def short(acc: Value, a0: Value, a1: Value) -> Value:
            return acc.bits_as(f32) + multiply_add(self.machine, b1, a1, b0 * a0)

        def in_spec(acc: Value, a0: Value, a1: Value) -> Value:
            total = flushed(flushed(b0) * flushed(a0) + flushed(b1) * flushed(a1))
            return _first_nan(add_with_flush(acc.bits_as(f32), total))

        def in_sde(acc: Value, a0: Value, a1: Value) -> Value:
            def exact(first: Value, second: Value) -> Value:
                return first.cast("extf", f64) * second.cast("extf", f64)

            p0 = _first_nan(narrowed_with_flush(exact(a0, b0)), a0.bits_as(i32), b0.bits_as(i32))
            total, error = two_sum(exact(a1, b1), p0.bits_as(f32).cast("extf", f64))
            fused = narrowed_with_flush(error.eq(0.0).select(total, sum_to_odd(total, error)))
            pair = _first_nan(fused, a1.bits_as(i32), b1.bits_as(i32), p0)
            return _first_nan(flushed(acc.bits_as(f32) + pair.bits_as(f32)), acc, pair)

        general = in_sde if self.options["profile"] == "sde" else in_spec
        self._guarded(
            (is_tame(self.rows) & is_tame(self.columns)).reduce("andi"),
            partial(self._update, rows, short),
            partial(self._update, rows, general, general=True),
        )

    def scaled(self) -> None:
        a, b = self.facts.a, self.facts.b
        reach = (SAFE_FROM_FLUSHING + a.unit_exponent + b.unit_exponent) // 2
        codes = scale_codes(self.bsr[0], self.options["a_group"], self.options["b_group"])
        # Blocks of zeros have the least scale, and any other serves them as well.
        self.codes = [
            (code | operand.bits_as(i32)).eq(0).select(E8M0.bias, code)
            for code, operand in zip(codes, (self.rows, self.columns), strict=True)
        ]
        rows_tame, columns_tame = (_within(code, E8M0.bias, reach) for code in self.codes)
        is_tame = (rows_tame & columns_tame).reduce("andi")
        if isinstance(a, IntegerFormat) or isinstance(b, IntegerFormat):
            self._guarded(is_tame, self._scaled_integers, self._scaled_in_general)
            return
        spans = exponent_span(self.rows, a) + exponent_span(self.columns, b)

        def is_exact_in(number: FloatFormat) -> Value:
            return spans + (_TERMS - 1).bit_length() <= number.fraction_bits + 1

        def short() -> None:
            # FP4 and FP6 come widened to E4M3, and their sums fit an f32.
            may_be_narrow = a.name == b.name == E4M3.name
            is_narrow = is_exact_in(F32) if may_be_narrow else self.b.constant(0, i1)
            self.b.branch(
                is_narrow, partial(self._scaled_floats, f32), partial(self._scaled_floats, f64)
            )

        if self._may_need_more_than_f64():
            is_tame = is_tame & is_exact_in(F64)
        self._guarded(is_tame, short, self._scaled_in_general)

    def _may_need_more_than_f64(self) -> bool:
        return _TERMS * self.facts.a.max_units * self.facts.b.max_units > 2 << F64.fraction_bits

    def _tame_scales(self) -> list[Value]:
        return [(code << F32.fraction_bits).bits_as(f32) for code in self.codes]

    def _scaled_integers(self) -> None:
        row_scales, column_scales = self._tame_scales()
        factors = column_scales * 2.0 ** (self.facts.a.unit_exponent + self.facts.b.unit_exponent)
        columns = _pairs(self.columns, self.facts.b)

        def step(acc: Value, scale: Value, *own: Value) -> Value:
            total = _dot(own, columns).cast("sitofp", f32)
            return multiply_add(self.machine, total, factors * scale.bits_as(f32), acc.bits_as(f32))

        self._update([row_scales.bits_as(i32), *_pairs(self.rows, self.facts.a)], step)

    def _elements(self, scales: Sequence[Value], precision: Attribute) -> list[list[Value]]:
        """For the rows and for the columns, each of the four elements times its scale."""
        sides: list[list[Value]] = []
        for operand, element, scale in zip(
            (self.rows, self.columns), (self.facts.a, self.facts.b), scales, strict=True
        ):
            words, missing = operand.bits_as(i32), missing_factor(element)
            cells = [
                read_cell(words, 8 * k, element).cast("extf", precision) for k in range(_TERMS)
            ]
            if precision == f32:
                # The two factors together would overflow.
                sides.append([cell * missing * scale for cell in cells])
            else:
                sides.append([cell * (scale.cast("extf", f64) * missing) for cell in cells])
        return sides

    def _plain_sum(self, own: Sequence[Value], columns: Sequence[Value]) -> Value:
        total = self.b.constant(0.0, columns[0].type)
        for element, column in zip(own, columns, strict=True):
            total = multiply_add(self.machine, column, element, total)
        return total

    def _scaled_floats(self, precision: Attribute) -> None:
        rows, columns = self._elements(self._tame_scales(), precision)

        def step(acc: Value, *own: Value) -> Value:
            return acc.bits_as(f32) + self._plain_sum(own, columns).cast("truncf", f32)

        self._update(rows, step)

    def _scaled_in_general(self) -> None:
        rows, columns = self._elements([decode(code, E8M0) for code in self.codes], f64)

        def compensated_sum(own: Sequence[Value], columns: Sequence[Value]) -> Value:
            total = errors = self.b.constant(0.0, columns[0].type)
            for element, column in zip(own, columns, strict=True):
                total, error = two_sum(total, column * element)
                errors = errors + error
            return sum_to_odd(total, errors)

        def step(acc: Value, *own: Value) -> Value:
            total = (compensated_sum if self._may_need_more_than_f64() else self._plain_sum)(
                own, columns
            )
            result = add_with_flush(acc.bits_as(f32), narrowed_with_flush(total))
            if self.options["profile"] == "spec":
                return _first_nan(result)
            # Elements are finite, so only a NaN scale makes the sum NaN.
            return total.ne(total).select(F32_INF | F32_QUIET, _first_nan(result, acc))

        self._update(rows, step, general=True)


def lower_outer_product(
    op: ace.InstructionOp, operands: Sequence[Value], machine: Machine
) -> Value:
    lowering = _Lowering(op, operands, machine)
    if lowering.facts.is_scaled:
        lowering.scaled()
    elif lowering.facts.a is BF16:
        lowering.bfloats()
    else:
        lowering.integers()
    return operands[0]
