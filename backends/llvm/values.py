"""How a `det` value is spread over LLVM values, in the order that `frame.py` describes."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import f32, f64
from xdsl.ir import Attribute

from ...dialects import det
from ..fields import Field, fields_of
from .untyped import IRType, IRValue, ir

I1, I8, I32, I64 = ir.IntType(1), ir.IntType(8), ir.IntType(32), ir.IntType(64)
POINTER, VOID = ir.PointerType(), ir.VoidType()
NULL = POINTER(None)

_FLOATS: dict[Attribute, IRType] = {f32: ir.FloatType(), f64: ir.DoubleType()}

Flat = list[IRValue]


class Buffer(NamedTuple):
    data: IRValue
    owner: IRValue
    sizes: Sequence[IRValue]

    @staticmethod
    def of(flat: Flat) -> Buffer:
        return Buffer(flat[0], flat[1], flat[2:])

    def flat(self) -> Flat:
        return [self.data, self.owner, *self.sizes]


def lane_type(value_type: Attribute) -> IRType:
    """f16 and bf16 are only moved and converted, so they travel as i16."""
    element = det.element_of(value_type)
    scalar = _FLOATS.get(element)
    return shaped(scalar or ir.IntType(det.BITS[element]), det.lanes_of(value_type))


def shaped(scalar: IRType, lanes: int | None) -> IRType:
    return scalar if lanes is None else ir.VectorType(scalar, lanes)


def lanes_in(value: IRValue) -> int | None:
    return getattr(value.type, "count", None)


def literal(value_type: IRType, text: str) -> IRValue:
    # Given a vector type at once, llvmlite would take the text for one lane's value.
    constant = ir.FormattedConstant(I1, text)
    constant.type = value_type
    return constant


def splat(value_type: IRType, number: float) -> IRValue:
    if isinstance(value_type, ir.VectorType):
        return literal(value_type, f"splat ({value_type.element(number)})")
    return value_type(number)


def suffix(value_type: IRType) -> str:
    """How the name of an overloaded intrinsic spells this type."""
    if isinstance(value_type, ir.VectorType):
        return f"v{value_type.count}{value_type.element.intrinsic_name}"
    return value_type.intrinsic_name


def _field_type(field: Field) -> IRType:
    if field.role == "lanes":
        return lane_type(field.holder)
    return I64 if field.role == "size" else POINTER


def flat_types(*value_types: Attribute) -> list[IRType]:
    return [_field_type(field) for each in value_types for field in fields_of(each)]


def split(value_types: Sequence[Attribute], flat: Sequence[IRValue]) -> list[Flat]:
    """Deals LLVM values out to each type. Sizes that the type declares become constants."""
    remaining = iter(flat)
    return [
        [
            value if field.declared is None else I64(field.declared)
            for field, value in zip(fields_of(value_type), remaining, strict=False)
        ]
        for value_type in value_types
    ]


def owners(value_type: Attribute, flat: Flat) -> list[IRValue]:
    pairs = zip(fields_of(value_type), flat, strict=True)
    return [value for field, value in pairs if field.role == "owner" and value is not NULL]
