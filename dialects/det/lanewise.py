"""Ops that treat each lane of a vector as they would a scalar."""

from collections.abc import Collection
from typing import Any, ClassVar, Self, cast

from xdsl.dialects.builtin import StringAttr, bf16, f16, f32, f64, i1
from xdsl.ir import Attribute
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from ..verification import expect, expect_one_of, refuse
from .base import (
    BITS,
    FLOAT_BITS,
    INTEGER_BITS,
    DetOp,
    element_of,
    expect_lane_type,
    index,
    lanes_of,
    parse_colon_type,
    parse_to_type,
    show,
    with_lanes,
)
from .constant import constant_integer

_INTEGERS = tuple(INTEGER_BITS)
_SIZED_INTEGERS = tuple(integer for integer in _INTEGERS if integer != index)
_FLOATS = (f32, f64)
_NARROW_FLOATS = (f16, f32)

DIVISIONS = ("divsi", "divui", "remsi", "remui")
SHIFTS = ("shli", "shrui", "shrsi")
ELEMENTARY = ("exp", "log", "rsqrt", "pow")
INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
FLOAT_PREDICATES = (
    *("oeq", "one", "olt", "ole", "ogt", "oge", "ord"),
    *("ueq", "une", "ult", "ule", "ugt", "uge", "uno"),
)


def _expect_element(value_type: Attribute, elements: Collection[Attribute]) -> None:
    expect_lane_type(value_type)
    if element_of(value_type) not in elements:
        refuse(f"an element type among {', '.join(map(str, elements))}", value_type)


def _mask_for(value_type: Attribute) -> Attribute:
    return with_lanes(i1, lanes_of(value_type))


class LanewiseOp(DetOp):
    result = result_def()

    @property
    def mnemonic(self) -> str:
        return self.name.removeprefix("det.")


class ArithmeticOp(LanewiseOp):
    """Operands and result have one type: `%sum = det.addi %a, %b : vector<8xi32>`."""

    ARITY: ClassVar[int]
    ELEMENTS: ClassVar[tuple[Attribute, ...]]

    inputs = var_operand_def()

    def may_fault(self) -> bool:
        if self.mnemonic in DIVISIONS:
            return constant_integer(self.inputs[1]) in (None, 0, -1) or self._width == 1
        if self.mnemonic in SHIFTS:
            return constant_integer(self.inputs[1]) not in range(self._width)
        return False

    @property
    def _width(self) -> int:
        return BITS[element_of(self.result.type)]

    def verify_(self) -> None:
        expect(len(self.inputs) == self.ARITY, f"{self.ARITY} operands", len(self.inputs))
        _expect_element(self.result.type, self.ELEMENTS)
        for operand in self.inputs:
            expect(operand.type == self.result.type, self.result.type, operand.type)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        names = parser.parse_comma_separated_list(
            Parser.Delimiter.NONE, parser.parse_unresolved_operand
        )
        value_type = parse_colon_type(parser)
        operands = [parser.resolve_operand(name, value_type) for name in names]
        return cls.create(operands=operands, result_types=[value_type])

    def print_form(self, printer: Printer) -> None:
        show(printer, " ", self.inputs, " : ", self.result.type)


class CastOp(LanewiseOp):
    """Changes the element type: `%wide = det.extsi %a : vector<8xi8> to vector<8xi32>`."""

    PAIRS: ClassVar[Collection[tuple[Attribute, Attribute]]]

    input = operand_def()

    def verify_(self) -> None:
        source, target = self.input.type, self.result.type
        _expect_element(source, dict.fromkeys(first for first, _ in self.PAIRS))
        targets = [second for first, second in self.PAIRS if first == element_of(source)]
        _expect_element(target, targets)
        expect(lanes_of(source) == lanes_of(target), f"as many lanes as in {source}", target)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        operand = parser.resolve_operand(name, parse_colon_type(parser))
        return cls.create(operands=[operand], result_types=[parse_to_type(parser)])

    def print_form(self, printer: Printer) -> None:
        show(printer, " ", self.input, " : ", self.input.type, " to ", self.result.type)


def _define[Op: LanewiseOp](base: type[Op], mnemonic: str, doc: str, **facts: Any) -> type[Op]:
    members = {"name": f"det.{mnemonic}", "__doc__": doc, "__module__": __name__, **facts}
    members["__annotations__"] = dict.fromkeys(facts, ClassVar)
    class_name = f"{mnemonic.title().replace('_', '')}Op"
    return irdl_op_definition(cast(type[Op], type(class_name, (base,), members)))


_DIVISION_FAULTS = "A zero divisor is a `division` fault"
_SIGNED_FAULTS = f"{_DIVISION_FAULTS}, and so is the least integer over −1."
_SHIFT_FAULTS = "A count that, read as unsigned, reaches the type's width is a `shift` fault."
_NOT_THROUGH_F32 = "Apply it to f16 directly: rounding the f32 result again is sometimes wrong."

ARITHMETIC_OPS: dict[str, type[ArithmeticOp]] = {
    mnemonic: _define(ArithmeticOp, mnemonic, doc, ARITY=arity, ELEMENTS=elements)
    for mnemonic, arity, elements, doc in (
        ("addi", 2, _INTEGERS, "a + b, wrapping."),
        ("subi", 2, _INTEGERS, "a − b, wrapping."),
        ("muli", 2, _INTEGERS, "a × b, wrapping."),
        ("divsi", 2, _INTEGERS, f"Signed a / b, toward zero. {_SIGNED_FAULTS}"),
        ("divui", 2, _INTEGERS, f"Unsigned a / b, toward zero. {_DIVISION_FAULTS}."),
        ("remsi", 2, _INTEGERS, f"The remainder of `det.divsi`, with a's sign. {_SIGNED_FAULTS}"),
        ("remui", 2, _INTEGERS, f"The remainder of `det.divui`. {_DIVISION_FAULTS}."),
        ("andi", 2, _INTEGERS, "Bitwise and."),
        ("ori", 2, _INTEGERS, "Bitwise or."),
        ("xori", 2, _INTEGERS, "Bitwise exclusive or."),
        ("shli", 2, _INTEGERS, f"a shifted left by b. {_SHIFT_FAULTS}"),
        ("shrui", 2, _INTEGERS, f"a shifted right by b, filling with zeros. {_SHIFT_FAULTS}"),
        ("shrsi", 2, _INTEGERS, f"a shifted right by b, filling with its sign. {_SHIFT_FAULTS}"),
        ("minsi", 2, _INTEGERS, "Signed minimum."),
        ("maxsi", 2, _INTEGERS, "Signed maximum."),
        ("minui", 2, _INTEGERS, "Unsigned minimum."),
        ("maxui", 2, _INTEGERS, "Unsigned maximum."),
        ("addf", 2, _FLOATS, "a + b, rounded to nearest even."),
        ("subf", 2, _FLOATS, "a − b, rounded to nearest even."),
        ("mulf", 2, _FLOATS, "a × b, rounded to nearest even, and never fused with a sum."),
        ("divf", 2, _FLOATS, "a / b, rounded to nearest even."),
        ("fma", 3, _FLOATS, "a × b + c, rounded once."),
        ("sqrt", 1, _FLOATS, "The square root, rounded to nearest even."),
        ("exp", 1, _NARROW_FLOATS, f"e to the power a, correctly rounded. {_NOT_THROUGH_F32}"),
        ("log", 1, _NARROW_FLOATS, f"The natural logarithm, correctly rounded. {_NOT_THROUGH_F32}"),
        ("rsqrt", 1, _NARROW_FLOATS, "1 / √a, correctly rounded. A zero gives Inf of its sign."),
        (
            "pow",
            2,
            _NARROW_FLOATS,
            "a to the power b, with IEEE's special cases, by one stated algorithm. It is within "
            f"0.5001 ulp, and exact if the type holds the result. {_NOT_THROUGH_F32}",
        ),
        (
            "negf",
            1,
            _FLOATS,
            "Flips the sign. As arithmetic, it gives the one NaN for any NaN.",
        ),
        (
            "absf",
            1,
            _FLOATS,
            "Clears the sign. As arithmetic, it gives the one NaN for any NaN.",
        ),
        ("minimumf", 2, _FLOATS, "Minimum: NaN if either is, and −0 lies below +0."),
        ("maximumf", 2, _FLOATS, "Maximum: NaN if either is, and −0 lies below +0."),
    )
}

_WIDENING = [(a, b) for a in _SIZED_INTEGERS for b in _SIZED_INTEGERS if BITS[a] < BITS[b]]
_TO_FLOAT = [(a, b) for a in _SIZED_INTEGERS for b in _FLOATS]
_TO_INDEX = [(a, index) for a in _SIZED_INTEGERS]
_FLOAT_WIDENING = [(f16, f32), (bf16, f32), (f32, f64)]


def _reversed(pairs: Collection[tuple[Attribute, Attribute]]) -> list[tuple[Attribute, Attribute]]:
    return [(b, a) for a, b in pairs]


_SATURATES = "toward zero. It saturates, and NaN gives 0."

CAST_OPS: dict[str, type[CastOp]] = {
    mnemonic: _define(CastOp, mnemonic, doc, PAIRS=pairs)
    for mnemonic, pairs, doc in (
        ("extsi", _WIDENING, "Widens an integer by its sign."),
        ("extui", _WIDENING, "Widens an integer with zeros."),
        ("trunci", _reversed(_WIDENING), "Keeps an integer's low bits."),
        ("index_cast", _TO_INDEX + _reversed(_TO_INDEX), "To or from the 64-bit signed `index`."),
        ("extf", _FLOAT_WIDENING, "f16 or bf16 to f32, or f32 to f64: exact, with the one NaN."),
        ("truncf", _reversed(_FLOAT_WIDENING), "The reverse of `det.extf`, to nearest even."),
        ("sitofp", _TO_FLOAT, "Signed integer to float, to nearest even."),
        ("uitofp", _TO_FLOAT, "Unsigned integer to float, to nearest even."),
        ("fptosi", _reversed(_TO_FLOAT), f"Float to signed integer, {_SATURATES}"),
        ("fptoui", _reversed(_TO_FLOAT), f"Float to unsigned integer, {_SATURATES}"),
    )
}


@irdl_op_definition
class BitcastOp(CastOp):
    """Reads the same bits as another type. Lane 0 holds the lowest bits.

    ```mlir
    %bytes = det.bitcast %word : i32 to vector<4xi8>
    ```
    """

    name = "det.bitcast"

    def verify_(self) -> None:
        source, target = self.input.type, self.result.type
        sizes: list[int] = []
        for value_type in (source, target):
            _expect_element(value_type, (*_SIZED_INTEGERS[1:], *FLOAT_BITS))
            sizes.append(BITS[element_of(value_type)] * (lanes_of(value_type) or 1))
        expect(sizes[0] == sizes[1], f"a type of {sizes[0]} bits", target)


class CompareOp(LanewiseOp):
    PREDICATES: ClassVar[tuple[str, ...]]
    ELEMENTS: ClassVar[tuple[Attribute, ...]]

    predicate = prop_def(StringAttr)
    lhs = operand_def()
    rhs = operand_def()

    def verify_(self) -> None:
        expect_one_of("a predicate", self.PREDICATES, self.predicate.data)
        _expect_element(self.lhs.type, self.ELEMENTS)
        expect(self.rhs.type == self.lhs.type, self.lhs.type, self.rhs.type)
        mask = _mask_for(self.lhs.type)
        expect(self.result.type == mask, mask, self.result.type)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        predicate = StringAttr(parser.parse_identifier())
        parser.parse_punctuation(",")
        lhs = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        rhs = parser.parse_unresolved_operand()
        value_type = parse_colon_type(parser)
        return cls.create(
            operands=[parser.resolve_operand(name, value_type) for name in (lhs, rhs)],
            result_types=[_mask_for(value_type)],
            properties={"predicate": predicate},
        )

    def print_form(self, printer: Printer) -> None:
        show(printer, f" {self.predicate.data}, ", self.operands, " : ", self.lhs.type)


@irdl_op_definition
class CmpiOp(CompareOp):
    """Compares integers, by `arith.cmpi`'s predicates, giving an `i1` for each lane.

    ```mlir
    %below = det.cmpi ult, %a, %b : vector<8xi32>
    ```
    """

    name = "det.cmpi"
    PREDICATES: ClassVar = INTEGER_PREDICATES
    ELEMENTS: ClassVar = _INTEGERS


@irdl_op_definition
class CmpfOp(CompareOp):
    """Compares floats. With a NaN, predicates that start with `o` fail and those with `u` hold.

    ```mlir
    %is_nan = det.cmpf uno, %a, %a : vector<8xf32>
    ```
    """

    name = "det.cmpf"
    PREDICATES: ClassVar = FLOAT_PREDICATES
    ELEMENTS: ClassVar = _FLOATS


@irdl_op_definition
class SelectOp(LanewiseOp):
    """Picks each lane from one of two values, keeping its bits. The mask has as many lanes.

    ```mlir
    %picked = det.select %mask, %a, %b : vector<8xf32>
    ```
    """

    name = "det.select"
    mask = operand_def()
    if_true = operand_def()
    if_false = operand_def()

    def verify_(self) -> None:
        value_type = self.result.type
        expect_lane_type(value_type)
        expected = (_mask_for(value_type), value_type, value_type)
        for operand, operand_type in zip(self.operands, expected, strict=True):
            expect(operand.type == operand_type, operand_type, operand.type)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        start = parser.pos
        names = parser.parse_comma_separated_list(
            Parser.Delimiter.NONE, parser.parse_unresolved_operand
        )
        value_type = parse_colon_type(parser)
        types = (_mask_for(value_type), value_type, value_type)
        operands = parser.resolve_operands(names, types, start)
        return cls.create(operands=operands, result_types=[value_type])

    def print_form(self, printer: Printer) -> None:
        show(printer, " ", self.operands, " : ", self.result.type)
