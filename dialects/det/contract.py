"""The contraction: the one op behind every kind of matmul."""

from dataclasses import replace
from typing import ClassVar, NamedTuple, Self

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IntAttr,
    MemRefType,
    StringAttr,
    bf16,
    f16,
    f32,
    i8,
    i32,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def, result_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from ..formats import (
    BF16,
    BLOCK_FORMATS,
    E8M0,
    F16,
    F32,
    I2,
    I8,
    U8,
    BlockFormat,
    ElementFormat,
    ExponentFormat,
    FloatFormat,
    without_specials,
)
from ..storage import format_shape, may_equal, shape_of
from ..trit_packings import CANONICAL
from ..verification import expect, expect_one_of
from .base import (
    DetOp,
    element_of,
    expect_buffer_type,
    parse_to_type,
    parse_typed_operands,
    show,
    show_typed_operands,
)

UNSCALED_BLOCK_SIZE = 32

STEP_FORMATS: dict[str, dict[str, BlockFormat] | dict[str, ElementFormat]] = {
    "round": BLOCK_FORMATS,
    "flush": {
        name: replace(block, element=without_specials(block.element))
        for name, block in BLOCK_FORMATS.items()
        if block.scale is E8M0
    },
    "wrap": {number.name: number for number in (I8, U8, I2)},
    "fuse": {number.name: number for number in (F32, F16, BF16)},
    "pair": {BF16.name: BF16},
}
_FIXED_GROUPS = {"fuse": 1, "pair": 2}
_ELEMENT_TYPES: dict[str, Attribute] = {str(each): each for each in (f32, f16, bf16)}
ARITHMETICS = ("i8", "i16", "i32", "i32x2", "f32", "f64", "f64x2")


class Factor(NamedTuple):
    """One side of a contraction."""

    element: ElementFormat
    scale: FloatFormat | ExponentFormat | None
    block_size: int
    codes: SSAValue
    """Packed codes, or a plain matrix."""
    scales: SSAValue | None

    @property
    def is_plain(self) -> bool:
        return self.scale is None and self.element is not I2


@irdl_op_definition
class ContractOp(DetOp):
    """result[b, m, n] folds the products of row m and column n over k, in ascending groups.

    For a block format, each side is its packed little-endian codes, [batch, lines, blocks, bytes],
    and then its scales, [batch, lines, blocks]. Otherwise the sides are plain matrices,
    [batch, M, K] and [batch, K, N], and zeros fill the last group. A right side of `i2` is
    [batch, N, ⌈K / 4⌉], with four two's-complement elements to a byte, lowest first; its spare bits
    do not count. The fold starts from a last operand of the result's type, or else from +0. With S
    the exact sum of a group's products times both scales, and Z making a subnormal a signed zero,
    each step is one of:

    | step | formats | acc becomes |
    |---|---|---|
    | `round` | block formats | acc + t in f32, where t is S rounded to f32 |
    | `flush` | the OCP formats, with FP8's Inf and NaN codes read as numbers | Z(Z(acc) + t), where t is S rounded to 24 bits, then to Inf or a signed zero outside f32's normal range |
    | `wrap` | `i8`, `u8`, and on the right `i2` | acc + S in i32, wrapping |
    | `fuse` | `f32`, `f16`, `bf16`, in groups of 1 | acc + S, rounded once to f32 |
    | `pair` | `bf16`, in groups of 2 | Z(Z(acc) + Z(p + q)) in f32, where p and q are the f32 products of the elements under Z |

    Under `round` and `flush`, an S of exactly zero gives t = +0. Inf and NaN elements follow
    IEEE, and a NaN scale gives NaN even against zeros. Any NaN result is the one NaN. Sizes that
    disagree are a `shape` fault. `in TYPE` records the arithmetic that holds S exactly, and
    changes no result.

    ```mlir
    %c = det.contract round 32 (mxint8, mxfp4) %a, %a_scales, %b, %b_scales
        : memref<1x?x?x32xi8>, memref<1x?x?xi8>, memref<1x?x?x16xi8>, memref<1x?x?xi8>
        to memref<1x?x?xf32>
    ```
    """  # noqa: E501

    name = "det.contract"
    TOUCHES_MEMORY: ClassVar = True
    step = prop_def(StringAttr)
    group = prop_def(IntAttr)
    lhs_format = prop_def(StringAttr)
    rhs_format = prop_def(StringAttr)
    arithmetic = opt_prop_def(StringAttr)
    inputs = var_operand_def(MemRefType)
    result = result_def(MemRefType)

    @property
    def _buffers_per_side(self) -> int:
        return 2 if self.lhs_format.data in BLOCK_FORMATS else 1

    def _factor(self, format_name: StringAttr, first_operand: int) -> Factor:
        number, codes = STEP_FORMATS[self.step.data][format_name.data], self.inputs[first_operand]
        if isinstance(number, BlockFormat):
            scales = self.inputs[first_operand + 1]
            return Factor(number.element, number.scale, number.block_size, codes, scales)
        return Factor(number, None, UNSCALED_BLOCK_SIZE, codes, None)

    @property
    def lhs(self) -> Factor:
        return self._factor(self.lhs_format, 0)

    @property
    def rhs(self) -> Factor:
        return self._factor(self.rhs_format, self._buffers_per_side)

    @property
    def columns_dim(self) -> int:
        """The dimension of the right side that counts the result's columns."""
        return 2 if self.rhs.is_plain else 1

    @property
    def start(self) -> SSAValue | None:
        return self.inputs[-1] if len(self.inputs) > 2 * self._buffers_per_side else None

    def may_fault(self) -> bool:
        return True

    def verify_(self) -> None:
        step, group = self.step.data, self.group.data
        expect_one_of("a step", STEP_FORMATS, step)
        for format_name in (self.lhs_format, self.rhs_format):
            expect_one_of(f"a format for step '{step}'", STEP_FORMATS[step], format_name.data)
        expect(self.lhs.element is not I2, "i2 only on the right side", "it on the left")
        if self.arithmetic is not None:
            expect_one_of("an arithmetic", ARITHMETICS, self.arithmetic.data)
        count, found = 2 * self._buffers_per_side, len(self.inputs)
        expect(found in (count, count + 1), f"{count} buffers and an optional start", found)
        size = self.lhs.block_size
        expect(self.rhs.block_size == size, f"blocks of {size} on both sides", self.rhs.block_size)
        expect(group > 0 and size % group == 0, f"a group that divides {size}", group)
        wanted = _FIXED_GROUPS.get(step, group)
        expect(group == wanted, f"a group of {wanted} for step '{step}'", group)
        shape = self._verify_matrices() if self.lhs.scale is None else self._verify_blocks()
        result_type = MemRefType(i32 if step == "wrap" else f32, shape)
        for value in (self.result, self.start or self.result):
            expect(value.type == result_type, result_type, value.type)

    def _verify_matrices(self) -> tuple[int, int, int]:
        for factor in (self.lhs, self.rhs):
            _expect_buffer(factor.codes, 3, _ELEMENT_TYPES.get(factor.element.name, i8))
        batch, rows, depth = shape_of(self.lhs.codes)
        columns = shape_of(self.rhs.codes)[self.columns_dim]
        width = depth if depth == DYNAMIC_INDEX else CANONICAL.byte_count(depth)
        wanted = (depth, columns) if self.rhs.is_plain else (columns, width)
        _expect_shape(self.rhs.codes, (batch, *wanted))
        return batch, rows, columns

    def _verify_blocks(self) -> tuple[int, int, int]:
        _expect_buffer(self.lhs.codes, 4, i8)
        _expect_buffer(self.rhs.codes, 4, i8)
        batch, rows, blocks, _ = shape_of(self.lhs.codes)
        columns = shape_of(self.rhs.codes)[1]
        for factor, lines in ((self.lhs, rows), (self.rhs, columns)):
            block_bytes, found = factor.block_size * factor.element.bits // 8, factor.codes.type
            expect(shape_of(found)[3] == block_bytes, f"blocks of {block_bytes} bytes", found)
            _expect_shape(factor.codes, (batch, lines, blocks, block_bytes))
            if factor.scales is not None:
                _expect_buffer(factor.scales, 3, i8)
                _expect_shape(factor.scales, (batch, lines, blocks))
        return batch, rows, columns

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {}
        properties["step"] = StringAttr(parser.parse_identifier())
        properties["group"] = IntAttr(parser.parse_integer(allow_boolean=False))
        with parser.in_parens():
            properties["lhs_format"] = StringAttr(parser.parse_identifier())
            parser.parse_punctuation(",")
            properties["rhs_format"] = StringAttr(parser.parse_identifier())
        if parser.parse_optional_keyword("in"):
            properties["arithmetic"] = StringAttr(parser.parse_identifier())
        operands, result_type = parse_typed_operands(parser), parse_to_type(parser)
        return cls.create(operands=operands, result_types=[result_type], properties=properties)

    def print_form(self, printer: Printer) -> None:
        show(printer, f" {self.step.data} {self.group.data}")
        show(printer, f" ({self.lhs_format.data}, {self.rhs_format.data})")
        if self.arithmetic is not None:
            show(printer, f" in {self.arithmetic.data}")
        show_typed_operands(printer, self.inputs)
        show(printer, " to ", self.result.type)


def _expect_buffer(buffer: SSAValue, rank: int, element: Attribute) -> None:
    expect_buffer_type(buffer.type)
    fits = len(shape_of(buffer)) == rank and element_of(buffer.type) == element
    expect(fits, f"a {rank}-D memref of {element}", buffer.type)


def _expect_shape(buffer: SSAValue, shape: tuple[int, ...]) -> None:
    expect(may_equal(shape_of(buffer), shape), f"the shape {format_shape(shape)}", buffer.type)
