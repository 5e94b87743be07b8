"""Ops that move or combine values across lanes."""

from typing import Self

from xdsl.dialects.builtin import DenseArrayBase, IntAttr, IntegerType, StringAttr, i8, i16, i32
from xdsl.ir import Attribute
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

from ..verification import expect, expect_one_of
from .base import (
    DetOp,
    element_of,
    expect_lane_type,
    lanes_of,
    parse_colon_type,
    show,
    with_lanes,
)
from .lanewise import ARITHMETIC_OPS

REDUCTION_KINDS = (
    *("addi", "muli", "andi", "ori", "xori", "minsi", "maxsi", "minui", "maxui"),
    *("addf", "mulf", "minimumf", "maximumf"),
)
REDUCTION_ORDERS = ("ascending", "tree")
QUAD_KINDS = ("signed", "unsigned")


def _vector_lanes(value_type: Attribute) -> int:
    expect_lane_type(value_type)
    lanes = lanes_of(value_type)
    expect(lanes is not None, "a vector", value_type)
    return lanes or 0


def _parse_integers(parser: Parser, held_as: IntegerType) -> list[int]:
    def parse_integer() -> int:
        start, number = parser.pos, parser.parse_integer(allow_boolean=False)
        if number not in range(*held_as.value_range()):
            parser.raise_error(f"expected a number that fits {held_as}, found {number}", start)
        return number

    return parser.parse_comma_separated_list(Parser.Delimiter.SQUARE, parse_integer)


def _parse_pair(parser: Parser) -> list[UnresolvedOperand]:
    first = parser.parse_unresolved_operand()
    parser.parse_punctuation(",")
    return [first, parser.parse_unresolved_operand()]


@irdl_op_definition
class BroadcastOp(DetOp):
    """Copies a scalar into every lane.

    ```mlir
    %scales = det.broadcast %scale : vector<8xf32>
    ```
    """

    name = "det.broadcast"
    scalar = operand_def()
    result = result_def()

    def verify_(self) -> None:
        _vector_lanes(self.result.type)
        element = element_of(self.result.type)
        expect(self.scalar.type == element, element, self.scalar.type)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        vector_type = parse_colon_type(parser)
        scalar = parser.resolve_operand(name, element_of(vector_type))
        return cls.create(operands=[scalar], result_types=[vector_type])

    def print_form(self, printer: Printer) -> None:
        show(printer, " ", self.scalar, " : ", self.result.type)


@irdl_op_definition
class ExtractOp(DetOp):
    """Reads one lane.

    ```mlir
    %last = det.extract %vector[7] : vector<8xf32>
    ```
    """

    name = "det.extract"
    lane = prop_def(IntAttr)
    vector = operand_def()
    result = result_def()

    def verify_(self) -> None:
        lanes, element = _vector_lanes(self.vector.type), element_of(self.vector.type)
        expect(0 <= self.lane.data < lanes, f"a lane below {lanes}", self.lane.data)
        expect(self.result.type == element, element, self.result.type)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        with parser.in_square_brackets():
            lane = IntAttr(parser.parse_integer(allow_boolean=False))
        vector = parser.resolve_operand(name, parse_colon_type(parser))
        return cls.create(
            operands=[vector], result_types=[element_of(vector.type)], properties={"lane": lane}
        )

    def print_form(self, printer: Printer) -> None:
        show(printer, " ", self.vector, f"[{self.lane.data}] : ", self.vector.type)


@irdl_op_definition
class ShuffleOp(DetOp):
    """Picks lanes from two vectors laid end to end.

    ```mlir
    %zipped = det.shuffle %a, %b [0, 4, 1, 5] : vector<4xi32>
    ```
    """

    name = "det.shuffle"
    picks = prop_def(DenseArrayBase.constr(i32))
    first = operand_def()
    second = operand_def()
    result = result_def()

    def verify_(self) -> None:
        source, picks = self.first.type, self.picks.get_values()
        limit = 2 * _vector_lanes(source)
        expect(self.second.type == source, source, self.second.type)
        for pick in picks:
            expect(0 <= pick < limit, f"a lane below {limit}", pick)
        result_type = with_lanes(element_of(source), len(picks))
        expect_lane_type(result_type)
        expect(self.result.type == result_type, result_type, self.result.type)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        names, picks = _parse_pair(parser), _parse_integers(parser, i32)
        source = parse_colon_type(parser)
        return cls.create(
            operands=[parser.resolve_operand(name, source) for name in names],
            result_types=[with_lanes(element_of(source), len(picks))],
            properties={"picks": DenseArrayBase.from_list(i32, picks)},
        )

    def print_form(self, printer: Printer) -> None:
        show(printer, " ", self.operands, f" {list(self.picks.get_values())} : ", self.first.type)


@irdl_op_definition
class ReduceOp(DetOp):
    """Folds a vector's lanes with a lane-wise op, in a stated order.

    `ascending` starts from lane 0 and takes in one lane after another. `tree` combines adjacent
    pairs, level by level; an odd last lane moves up unchanged.

    ```mlir
    %sum = det.reduce addf tree %vector : vector<8xf32>
    ```
    """

    name = "det.reduce"
    kind = prop_def(StringAttr)
    order = prop_def(StringAttr)
    vector = operand_def()
    result = result_def()

    def verify_(self) -> None:
        expect_one_of("a reduction", REDUCTION_KINDS, self.kind.data)
        expect_one_of("an order", REDUCTION_ORDERS, self.order.data)
        expect(_vector_lanes(self.vector.type) > 1, "two lanes or more", self.vector.type)
        element = element_of(self.vector.type)
        combines = element in ARITHMETIC_OPS[self.kind.data].ELEMENTS
        expect(combines, f"elements that det.{self.kind.data} takes", element)
        expect(self.result.type == element, element, self.result.type)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        kind, order = StringAttr(parser.parse_identifier()), StringAttr(parser.parse_identifier())
        name = parser.parse_unresolved_operand()
        vector = parser.resolve_operand(name, parse_colon_type(parser))
        return cls.create(
            operands=[vector],
            result_types=[element_of(vector.type)],
            properties={"kind": kind, "order": order},
        )

    def print_form(self, printer: Printer) -> None:
        show(printer, f" {self.kind.data} {self.order.data} ", self.vector, " : ", self.vector.type)


@irdl_op_definition
class PairDotOp(DetOp):
    """Multiplies lane by lane and adds adjacent products, into half as many lanes twice as wide.

    For `i16` both sides are signed and the sum wraps. For `i8` the first side is unsigned, the
    second is signed, and the sum saturates.

    ```mlir
    %sums = det.pair_dot %a, %b : vector<16xi16>
    ```
    """

    name = "det.pair_dot"
    lhs = operand_def()
    rhs = operand_def()
    result = result_def()

    @staticmethod
    def result_type_for(source: Attribute) -> Attribute:
        return with_lanes(i16 if element_of(source) == i8 else i32, (lanes_of(source) or 2) // 2)

    def verify_(self) -> None:
        source = self.lhs.type
        pairs_up = _vector_lanes(source) % 2 == 0 and element_of(source) in (i8, i16)
        expect(pairs_up, "an even number of i8 or i16 lanes", source)
        expect(self.rhs.type == source, source, self.rhs.type)
        result_type = self.result_type_for(source)
        expect(self.result.type == result_type, result_type, self.result.type)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        names, source = _parse_pair(parser), parse_colon_type(parser)
        operands = [parser.resolve_operand(name, source) for name in names]
        return cls.create(operands=operands, result_types=[cls.result_type_for(source)])

    def print_form(self, printer: Printer) -> None:
        show(printer, " ", self.operands, " : ", self.lhs.type)


@irdl_op_definition
class QuadDotOp(DetOp):
    """Adds to each i32 of c the four products of the bytes in that i32 of a and of b, wrapping.

    The bytes of a are `signed` or `unsigned`, and those of b signed.

    ```mlir
    %sums = det.quad_dot unsigned %a, %b, %c : vector<8xi32>
    ```
    """

    name = "det.quad_dot"
    kind = prop_def(StringAttr)
    lhs = operand_def()
    rhs = operand_def()
    start = operand_def()
    result = result_def()

    def verify_(self) -> None:
        expect_one_of("a kind", QUAD_KINDS, self.kind.data)
        expect_lane_type(words := self.result.type)
        expect(element_of(words) == i32, "i32 or a vector of it", words)
        for operand in self.operands:
            expect(operand.type == words, words, operand.type)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        kind, names = StringAttr(parser.parse_identifier()), _parse_pair(parser)
        parser.parse_punctuation(",")
        names.append(parser.parse_unresolved_operand())
        words = parse_colon_type(parser)
        operands = [parser.resolve_operand(name, words) for name in names]
        return cls.create(operands=operands, result_types=[words], properties={"kind": kind})

    def print_form(self, printer: Printer) -> None:
        show(printer, f" {self.kind.data} ", self.operands, " : ", self.result.type)


@irdl_op_definition
class LookupOp(DetOp):
    """Replaces each byte by the entry that its low four bits pick from a table of 16 bytes.

    ```mlir
    %ones = det.lookup %nibbles [0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4] : vector<32xi8>
    ```
    """

    name = "det.lookup"
    table = prop_def(DenseArrayBase.constr(i8))
    keys = operand_def()
    result = result_def()

    def verify_(self) -> None:
        keys = self.keys.type
        expect(keys == with_lanes(i8, _vector_lanes(keys)), "a vector of i8", keys)
        expect(len(self.table) == 16, "16 entries", len(self.table))
        expect(self.result.type == keys, keys, self.result.type)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        name, table = parser.parse_unresolved_operand(), _parse_integers(parser, i8)
        keys = parser.resolve_operand(name, parse_colon_type(parser))
        return cls.create(
            operands=[keys],
            result_types=[keys.type],
            properties={"table": DenseArrayBase.from_list(i8, table)},
        )

    def print_form(self, printer: Printer) -> None:
        show(printer, " ", self.keys, f" {list(self.table.get_values())} : ", self.keys.type)
