"""The types that `det` computes on, and the base class of its ops."""

from abc import ABCMeta
from collections.abc import Sequence, Set
from functools import lru_cache
from typing import ClassVar, Self, cast

from xdsl.dialects.builtin import (
    IndexType,
    MemRefType,
    NoneAttr,
    VectorType,
    bf16,
    f16,
    f32,
    f64,
    i1,
    i8,
    i16,
    i32,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import EffectInstance, MemoryEffect
from xdsl.utils.hints import isa

from ..verification import expect

index = IndexType()

INTEGER_BITS: dict[Attribute, int] = {i1: 1, i8: 8, i16: 16, i32: 32, i64: 64, index: 64}
FLOAT_BITS: dict[Attribute, int] = {f16: 16, bf16: 16, f32: 32, f64: 64}
BITS = INTEGER_BITS | FLOAT_BITS
MAX_LANES = 1024

_SCALAR_CLASSES = frozenset(map(type, BITS))
_ELEMENTS = ", ".join(map(str, BITS))


def element_of(value_type: Attribute) -> Attribute:
    """The element type of a vector, buffer or tensor; a scalar type stands for itself."""
    return getattr(value_type, "element_type", value_type)


def lanes_of(value_type: Attribute) -> int | None:
    """A vector's length; `None` for anything else."""
    return value_type.shape.data[0].data if isinstance(value_type, VectorType) else None


@lru_cache(maxsize=1024)
def with_lanes(element: Attribute, lanes: int | None) -> Attribute:
    return element if lanes is None else VectorType(element, [lanes])


def element_bytes(value_type: Attribute) -> int:
    return (BITS[element_of(value_type)] + 7) // 8


def _is_scalar(value_type: Attribute) -> bool:
    # The class comes first, since a type with a shape takes long to hash.
    return type(value_type) in _SCALAR_CLASSES and value_type in BITS


def is_lane_type(value_type: Attribute) -> bool:
    """Whether this is one of the scalar types, or a vector of one."""
    if isinstance(value_type, VectorType):
        shape = value_type.get_shape()
        fixed = len(shape) == 1 and not value_type.get_num_scalable_dims()
        return (
            fixed
            and 0 < shape[0] <= MAX_LANES
            and _is_scalar(element_of(cast(Attribute, value_type)))
        )
    return _is_scalar(value_type)


def is_buffer_type(value_type: Attribute) -> bool:
    return (
        isa(value_type, MemRefType)
        and value_type.element_type in BITS
        and all(size < 1 << 63 for size in value_type.get_shape())
        and value_type.layout == value_type.memory_space == NoneAttr()
    )


def expect_lane_type(value_type: Attribute) -> None:
    expected = f"a scalar, or a 1-D vector of up to {MAX_LANES} lanes, of {_ELEMENTS}"
    expect(is_lane_type(value_type), expected, value_type)


def expect_buffer_type(value_type: Attribute) -> None:
    expect(is_buffer_type(value_type), f"a row-major memref of {_ELEMENTS}", value_type)


class EffectFreeUnlessFaulting(MemoryEffect):
    """A fault is an effect, so CSE and DCE leave alone whatever may raise one."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance] | None:
        assert isinstance(op, DetOp)
        return None if op.TOUCHES_MEMORY or op.may_fault() else frozenset()


class _PlainInstanceCheck(ABCMeta):
    """No op is registered as a virtual subclass, and looking for one makes `isinstance` slow."""

    __instancecheck__ = type.__instancecheck__


class DetOp(IRDLOperation, metaclass=_PlainInstanceCheck):
    """An op whose custom form is followed by an optional `attributes {...}`."""

    TOUCHES_MEMORY: ClassVar[bool] = False

    traits = traits_def(EffectFreeUnlessFaulting())

    def may_fault(self) -> bool:
        """Whether it can fault, as far as the op itself shows."""
        return False

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        raise NotImplementedError

    def print_form(self, printer: Printer) -> None:
        raise NotImplementedError

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = cls.parse_form(parser)
        # In generic form, an attribute with a property's name would turn into that property.
        properties = cls.get_irdl_definition().properties
        if attributes := parser.parse_optional_attr_dict_with_keyword(properties):
            op.attributes.update(attributes.data)
        return op

    def print(self, printer: Printer) -> None:
        self.print_form(printer)
        printer.print_op_attributes(self.attributes, print_keyword=True)


Fragment = str | SSAValue | Attribute | Sequence[SSAValue] | Sequence[Attribute]


def show(printer: Printer, *fragments: Fragment) -> None:
    """Prints text, values and types in turn; a sequence gets commas."""
    for fragment in fragments:
        if isinstance(fragment, str):
            printer.print_string(fragment)
        elif isinstance(fragment, SSAValue):
            printer.print_ssa_value(fragment)
        elif isinstance(fragment, Attribute):
            printer.print_attribute(fragment)
        else:
            printer.print_list(fragment, lambda item: show(printer, item))


def parse_colon_type(parser: Parser) -> Attribute:
    parser.parse_punctuation(":")
    return parser.parse_type()


def parse_to_type(parser: Parser) -> Attribute:
    parser.parse_keyword("to")
    return parser.parse_type()


def parse_indices(parser: Parser, delimiter: Parser.Delimiter) -> list[SSAValue]:
    return parser.parse_comma_separated_list(delimiter, lambda: parser.parse_operand(index))


def parse_typed_operands(parser: Parser) -> Sequence[SSAValue]:
    """`%a, %b : type, type`, or nothing."""
    start = parser.pos
    names = parser.parse_optional_undelimited_comma_separated_list(
        parser.parse_optional_unresolved_operand, parser.parse_unresolved_operand
    )
    if not names:
        return []
    parser.parse_punctuation(":")
    types = parser.parse_comma_separated_list(Parser.Delimiter.NONE, parser.parse_type)
    return parser.resolve_operands(names, types, start)


def show_typed_operands(printer: Printer, operands: Sequence[SSAValue]) -> None:
    if operands:
        show(printer, " ", operands, " : ", [operand.type for operand in operands])
