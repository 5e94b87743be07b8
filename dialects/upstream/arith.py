"""`arith`, with `index_castui` and its two scaling ops."""

from typing import ClassVar, Self

from xdsl.dialects.arith import Arith, FastMathFlagsAttr, IndexCastOp
from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerAttr, IntegerType, ShapedType, i32
from xdsl.ir import Attribute, Dialect
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.type import get_element_type_or_self

from ..diagnostics import ProgramError
from ..formats import BF16, E8M0, F16, F32, NARROW_FORMATS, FloatFormat
from ..locations import position_of
from ..storage import may_equal, shape_of
from ..verification import expect

ROUNDING_MODES = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")

_WIDE = {number.mlir_type: number for number in (F32, BF16, F16)}
_FLOATS = _WIDE | {
    number.mlir_type: number
    for number in NARROW_FORMATS.values()
    if isinstance(number, FloatFormat)
}


@irdl_op_definition
class IndexCastUIOp(IRDLOperation):
    """As `arith.index_cast`, but it widens with zeros."""

    name = "arith.index_castui"
    input = operand_def(IntegerType | IndexType)
    result = result_def(IntegerType | IndexType)
    traits = traits_def(Pure())
    assembly_format = IndexCastOp.assembly_format

    def verify_(self) -> None:
        old, new = self.input.type, self.result.type
        has_one = isinstance(old, IndexType) != isinstance(new, IndexType)
        expect(has_one, "index on exactly one side", f"{old} to {new}")


class ScalingOp(IRDLOperation):
    """A scale that is not `f8E8M0FNU` stands for the code in its exponent field, as an f32."""

    WIDENS: ClassVar[bool]

    input = operand_def()
    scale = operand_def()
    result = result_def()
    fastmath = opt_prop_def(FastMathFlagsAttr)

    @property
    def rounding_mode(self) -> str:
        return ROUNDING_MODES[0]

    def formats(self) -> tuple[FloatFormat, FloatFormat]:
        """Those of the wider and the narrower side. It refuses types that cannot run."""
        source, scale, target = (str(each) for each in self._elements())
        wide, narrow = (target, source) if self.WIDENS else (source, target)
        for found, choices in (
            (wide, [*_WIDE]),
            (narrow, [*_FLOATS]),
            (scale, [E8M0.mlir_type, *_WIDE]),
        ):
            if found not in choices:
                message = f"expected elements among {', '.join(choices)}, found {found}"
                raise ProgramError(message, position_of(self))
        return _WIDE[wide], _FLOATS[narrow]

    def _elements(self) -> list[Attribute]:
        return [get_element_type_or_self(each.type) for each in (*self.operands, self.result)]

    def verify_(self) -> None:
        for value in (self.scale, self.result):
            is_shaped = any(isinstance(each.type, ShapedType) for each in (value, self.input))
            is_alike = not is_shaped or value.type.name == self.input.type.name
            is_alike &= may_equal(shape_of(value), shape_of(self.input))
            expect(is_alike, f"the shape of {self.input.type}", value.type)
        widths = [each.bitwidth for each in self._elements() if isinstance(each, AnyFloat)]
        expect(len(widths) == 3, "floats", ", ".join(map(str, self._elements())))
        holds = widths[0] < widths[2] if self.WIDENS else widths[0] > widths[2]
        wanted = f"a result {'wider' if self.WIDENS else 'narrower'} than {self.input.type}"
        expect(holds, wanted, self.result.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        names = parser.parse_comma_separated_list(
            Parser.Delimiter.NONE, parser.parse_unresolved_operand
        )
        properties: dict[str, Attribute] = {}
        if not cls.WIDENS and (mode := parser.parse_optional_keyword_in(ROUNDING_MODES)):
            properties["roundingmode"] = IntegerAttr(ROUNDING_MODES.index(mode), i32)
        if parser.parse_optional_keyword("fastmath"):
            properties["fastmath"] = FastMathFlagsAttr(FastMathFlagsAttr.parse_parameter(parser))
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(Parser.Delimiter.NONE, parser.parse_type)
        parser.parse_keyword("to")
        return cls.create(
            operands=parser.resolve_operands(names, types, start),
            result_types=[parser.parse_type()],
            properties=properties,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_ssa_value)
        if "roundingmode" in self.properties:
            printer.print_string(f" {self.rounding_mode}")
        if self.fastmath is not None:
            printer.print_string(" fastmath")
            self.fastmath.print_parameter(printer)
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.input.type}, {self.scale.type} to {self.result.type}")


@irdl_op_definition
class ScalingExtFOp(ScalingOp):
    """Converts the input and the scale to the result's type, and multiplies them in it."""

    name = "arith.scaling_extf"
    WIDENS: ClassVar[bool] = True


@irdl_op_definition
class ScalingTruncFOp(ScalingOp):
    """Divides by the scale in the input's type, and rounds the quotient to the result's.

    Overflow gives Inf, or NaN in E4M3, and saturates only in a type that has neither. NaN is a
    `value` fault in a type that has none.
    """

    name = "arith.scaling_truncf"
    WIDENS: ClassVar[bool] = False

    roundingmode = opt_prop_def(IntegerAttr)

    @property
    def rounding_mode(self) -> str:
        return ROUNDING_MODES[0 if self.roundingmode is None else self.roundingmode.value.data]

    def verify_(self) -> None:
        super().verify_()
        if self.roundingmode is not None:
            mode, count = self.roundingmode.value.data, len(ROUNDING_MODES)
            expect(mode in range(count), f"a rounding mode below {count}", mode)


ARITH = Dialect(
    "arith", [*Arith.operations, IndexCastUIOp, ScalingExtFOp, ScalingTruncFOp], [*Arith.attributes]
)
