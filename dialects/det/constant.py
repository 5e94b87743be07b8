"""Constants, held as bit patterns so that none changes on its way through text."""

import math
import re
from collections.abc import Sequence
from typing import Self, cast

from xdsl.dialects.builtin import AnyFloat, TensorType, i1
from xdsl.ir import Attribute, Data, OpResult, SSAValue
from xdsl.irdl import irdl_attr_definition, irdl_op_definition, prop_def, result_def
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.utils.hints import isa

from ..float_literals import float_literal_bits
from ..storage import held_as, shape_of
from ..verification import expect
from .base import (
    BITS,
    FLOAT_BITS,
    DetOp,
    element_bytes,
    element_of,
    expect_lane_type,
    is_lane_type,
    parse_colon_type,
    show,
)


def number_to_bits(number: float, element: Attribute) -> int:
    """Rounds a float to the type, or wraps an integer to it."""
    if element in FLOAT_BITS:
        float_type = cast(AnyFloat, element)
        return int.from_bytes(float_type.pack([float_type.round(float(number))]), "little")
    return int(number) % (1 << BITS[element])


def bits_to_number(bits: int, element: Attribute) -> float:
    """A float, or a signed integer; `i1` gives 0 or 1."""
    raw = bits.to_bytes(element_bytes(element), "little")
    if element in FLOAT_BITS:
        return cast(AnyFloat, element).unpack(raw, 1)[0]
    return int.from_bytes(raw, "little", signed=True)


@irdl_attr_definition
class BitsAttr(Data[bytes]):
    """Little-endian bytes: `#det.bits<"0000803F">`. Builtin bytes may parse back as a string."""

    name = "det.bits"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> bytes:
        with parser.in_angle_brackets():
            start, digits = parser.pos, parser.parse_str_literal()
        try:
            return bytes.fromhex(digits)
        except ValueError:
            parser.raise_error(f'expected pairs of hexadecimal digits, found "{digits}"', start)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f'<"{self.data.hex().upper()}">')


def pack_bits(patterns: Sequence[int], element: Attribute) -> BitsAttr:
    size = element_bytes(element)
    return BitsAttr(b"".join(bits.to_bytes(size, "little") for bits in patterns))


@irdl_op_definition
class ConstantOp(DetOp):
    """A scalar, a vector or a tensor with a static shape.

    One number fills every element; a list gives the elements in row-major order. A hexadecimal
    literal is a bit pattern, which is how Inf and NaN are written. Narrow floats are given as
    their codes.

    ```mlir
    %half = det.constant 0.5 : vector<8xf32>
    %edges = det.constant [-0.0, 0x7F800000] : vector<2xf32>
    ```
    """

    name = "det.constant"
    data = prop_def(BitsAttr)
    result = result_def()

    @property
    def element(self) -> Attribute:
        element = element_of(self.result.type)
        return element if element in BITS else held_as(element)

    def patterns(self) -> list[int]:
        """The elements' bits: one entry if that fills them all."""
        raw, size = self.data.data, element_bytes(self.element)
        return [int.from_bytes(raw[at : at + size], "little") for at in range(0, len(raw), size)]

    def verify_(self) -> None:
        result_type = self.result.type
        if isa(result_type, TensorType):
            expect(result_type.has_static_shape(), "a static shape", result_type)
            expect_lane_type(self.element)
        else:
            expect_lane_type(result_type)
        count = math.prod(shape_of(result_type))
        given = len(self.data.data) / element_bytes(self.element)
        expect(given in (1, count), f"1 or {count} elements", f"{given:g}")
        if self.element == i1:
            expect(max(self.patterns(), default=0) <= 1, "0 or 1", max(self.patterns(), default=0))

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        def parse_literal() -> tuple[float, str, int]:
            start, number = parser.pos, parser.parse_number(allow_boolean=True)
            text = parser.lexer.input.content[start : parser.pos]
            return number, "".join(re.sub("//.*", "", text).split()), start

        literals = parser.parse_optional_comma_separated_list(
            Parser.Delimiter.SQUARE, parse_literal
        )
        literals = [parse_literal()] if literals is None else literals
        colon, result_type = parser.pos, parse_colon_type(parser)
        element = held_as(element_of(result_type))
        if element not in BITS:
            parser.raise_error(f"expected a numeric type, found {result_type}", colon)

        def to_bits(number: float, spelling: str, start: int) -> int:
            if element in FLOAT_BITS:
                try:
                    return float_literal_bits(number, spelling, cast(AnyFloat, element))
                except ValueError as error:
                    parser.raise_error(str(error), start)
            width = BITS[element]
            if isinstance(number, float) or not -(1 << (width - 1)) <= number < 1 << width:
                parser.raise_error(f"expected an integer of {width} bits, found {spelling}", start)
            return number % (1 << width)

        data = pack_bits([to_bits(*literal) for literal in literals], element)
        return cls.create(result_types=[result_type], properties={"data": data})

    def print_form(self, printer: Printer) -> None:
        literals = [_literal(bits, self.element) for bits in self.patterns()]
        text = literals[0] if len(literals) == 1 else f"[{', '.join(literals)}]"
        show(printer, " ", text, " : ", self.result.type)


def _literal(bits: int, element: Attribute) -> str:
    number = bits_to_number(bits, element)
    if element not in FLOAT_BITS:
        return str(number)
    if not math.isfinite(number):
        return f"0x{bits:X}"
    candidates = (float(f"{number:.{digits}e}") for digits in range(17))
    text = repr(next(short for short in candidates if number_to_bits(short, element) == bits))
    return text if "." in text else text.replace("e", ".0e")


def constant_value(value: SSAValue) -> float | None:
    """The number that a scalar constant holds, or that fills a vector constant."""
    if isinstance(value, OpResult) and isinstance(op := value.op, ConstantOp):
        patterns = op.patterns() if is_lane_type(value.type) else []
        if len(patterns) == 1:
            return bits_to_number(patterns[0], op.element)
    return None


def constant_integer(value: SSAValue) -> int | None:
    number = constant_value(value)
    return number if isinstance(number, int) else None
