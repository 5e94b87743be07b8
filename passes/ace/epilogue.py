"""The steps of `ace.epilogue`, stated once for loops of their own and for a kernel's store."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects.builtin import f32, i32, i64

from ...dialects import ace, det
from ...dialects.storage import part_types
from ..builder import Builder
from ..tensors import alloc_parts, product
from ..value import Value


class Place(NamedTuple):
    """An element of a product, or the first of some lanes along a row, which may leave it."""

    batch: Value
    row: Value
    column: Value
    lanes: int | None = None

    @property
    def clips(self) -> bool:
        return self.lanes is not None


@dataclass(frozen=True)
class Matrices:
    """A buffer that is addressed like the product, whichever way round it lies."""

    buffer: Value
    is_transposed: bool
    is_shared: bool = False

    @staticmethod
    def of(buffer: Value, shape: Sequence[Value], is_transposed: bool) -> Matrices:
        """For a product of this shape. A lone matrix serves the whole batch."""
        b = buffer.builder
        *batch, rows, columns = laid_out(shape, is_transposed)
        is_shared = len(b.shape(buffer)) < len(shape)
        view = b.view(buffer, [1 if is_shared else product(b, batch), rows, columns])
        return Matrices(view, is_transposed, is_shared)

    def _indices(self, place: Place, lane: Value | int = 0) -> list[Value]:
        batch = self.buffer.builder.index(0) if self.is_shared else place.batch
        return laid_out([batch, place.row, place.column + lane], self.is_transposed)

    def load(self, place: Place) -> Value:
        b = self.buffer.builder
        if place.lanes is None or not self.is_transposed:
            return b.load(self.buffer, *self._indices(place), lanes=place.lanes, clip=place.clips)
        gathered = b.alloc(self.buffer.element, [place.lanes])
        with b.loop(place.lanes) as lane:
            b.store(b.load(self.buffer, *self._indices(place, lane), clip=True), gathered, lane)
        return b.load(gathered, 0, lanes=place.lanes)

    def store(self, value: Value, place: Place) -> None:
        b = self.buffer.builder
        if place.lanes is None or not self.is_transposed:
            b.store(value, self.buffer, *self._indices(place), clip=place.clips)
            return
        scattered = b.alloc(value.element, [place.lanes])
        b.store(value, scattered, 0)
        with b.loop(place.lanes) as lane:
            b.store(b.load(scattered, lane), self.buffer, *self._indices(place, lane), clip=True)


def laid_out(shape: Sequence[Value], is_transposed: bool) -> list[Value]:
    *batch, rows, columns = shape
    return [*batch, columns, rows] if is_transposed else list(shape)


def stores_transposed(op: ace.EpilogueOp) -> bool:
    return op.step.data == "store" and op.transposed is not None


def check_operands(b: Builder, op: ace.EpilogueOp, shape: Sequence[Value]) -> None:
    """The step's only faults, for a product of this shape."""
    for value, role in zip(b.wrap(op.values), op.roles, strict=True):
        if role != "scalar":
            found = b.shape(value)
            matrix = laid_out(shape, op.transposed is not None)[-len(found) :]
            wanted = {"per_row": shape[-2:-1], "per_column": shape[-1:], "matrix": matrix}[role]
            b.require_shape("an operand", wanted, found)


class Step:
    """One op, with its checked operands opened where the builder stands."""

    def __init__(self, b: Builder, op: ace.EpilogueOp, shape: Sequence[Value]) -> None:
        def opened(value: Value, role: str) -> Value | Matrices:
            if role == "scalar":
                return value
            (buffer,) = b.open(value)
            if role == "matrix":
                return Matrices.of(buffer, shape, op.transposed is not None)
            return b.view(buffer, [shape[-2] if role == "per_row" else shape[-1]])

        self._b, self._op = b, op
        pairs = zip(b.wrap(op.values), op.roles, strict=True)
        self._sources = [(opened(value, role), role) for value, role in pairs]

    def apply(self, x: Value, place: Place) -> Value:
        values = [self._read(source, role, place) for source, role in self._sources]
        return _compute(self._op, x, values)

    def _read(self, source: Value | Matrices, role: str, place: Place) -> Value:
        if isinstance(source, Matrices):
            return source.load(place)
        if role == "per_row":
            return self._b.load(source, place.row, clip=place.clips)
        if role == "per_column":
            return self._b.load(source, place.column, lanes=place.lanes, clip=place.clips)
        return source


def lower_epilogue(b: Builder, op: ace.EpilogueOp) -> list[Value]:
    shape = *batch, rows, columns = b.shape(Value(b, op.input))
    check_operands(b, op, shape)
    step, source = Step(b, op, shape), Matrices.of(b.open(Value(b, op.input))[0], shape, False)
    result_shape = laid_out(shape, stores_transposed(op))
    (result,) = alloc_parts(b, op.result.type, result_shape)
    target = Matrices.of(result, shape, stores_transposed(op))
    with b.parallel(product(b, batch), rows, columns) as (matrix, row, column):
        place = Place(matrix, row, column)
        target.store(step.apply(source.load(place), place), place)
    return [b.seal([result], op.result.type, result_shape)]


def _compute(op: ace.EpilogueOp, x: Value, values: Sequence[Value]) -> Value:
    is_float, shift = x.element == f32, op.shift.value.data if op.shift else 0
    match op.step.data, *values:
        case "add", v:
            return x + v
        case "mul", v:
            return x * v
        case "sub", v:
            return v - x
        case "sub_f", v:
            return x - v
        case "min" | "max" as name, v:
            if is_float:
                x, v = x.ne(x).select(v, x), v.ne(v).select(x, v)
            return x.min(v) if name == "min" else x.max(v)
        case "leaky_relu", v:
            return (x > 0).select(x, x * v)
        case "add_row_col_products", per_row, per_column:
            return x + per_row * per_column
        case "add_unicast", u:
            is_unsigned = ace.element_name(op.values[0]).startswith("ui")
            return x + u.cast(
                "extf" if is_float else "extui" if is_unsigned else "extsi", x.element
            )
        case ("shift_left",):
            return x << shift
        case ("rounding_shift_right",):
            return _rounded_shift(x.cast("extsi", i64), shift, op.tie_rule)
        case "q_scale", v:
            return _rounded_shift(
                x.cast("extsi", i64) * v.cast("extsi", i64), shift + 31, op.tie_rule
            )
        case _:
            stored = det.element_of(part_types(op.result.type)[0])
            return x.cast("truncf" if is_float else "trunci", stored)


def _rounded_shift(wide: Value, shift: int, ties: str) -> Value:
    """The low 32 bits of the nearest integer to `wide` / 2^`shift`."""
    if shift == 0:
        return wide.resize(i32)
    if ties in ("zero", "away"):
        is_negative = wide >> 63
        tie_goes_up = is_negative if ties == "zero" else is_negative ^ 1
    elif ties in ("even", "odd"):
        floor_is_odd = (wide >> shift) & 1
        tie_goes_up = floor_is_odd if ties == "even" else floor_is_odd ^ 1
    else:
        tie_goes_up = int(ties == "plus_inf")
    just_under_half = (1 << (shift - 1)) - 1
    return (wide + just_under_half + tie_goes_up).apply("shrsi", shift).resize(i32)
