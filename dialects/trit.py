"""Balanced ternary: packed vectors of the trits −1, 0 and +1, their logic, sums and products.

Packed trits are plain bytes, in a tensor of `ui8` or `i8`. Each row along the last axis is one
vector, and an `index` operand gives its length n in trits. A row holds the fewest bytes that n
needs, and zero trits fill its last byte.

| Packing | A byte holds | Invalid |
|---|---|---|
| `canonical` | 4 trits, lowest bits first: `00` is 0, `01` is +1 and `11` is −1 | the pair `10` |
| `base243` | 5 trits, as Σ (tⱼ + 1) × 3ʲ | a byte above 242 |

Logic and arithmetic take `canonical`. Every op checks its operands, and the first fault is that of
the first step here that fails:

1. A negative length, a row of another size, or operands whose shapes differ: a `shape` fault.
2. An invalid byte: a `value` fault at the lowest offset, and there in the left operand first.
3. Padding that is not zero: a `value` fault at the lowest row, and there in the left operand first.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, StringAttr, TensorType, i8, i32, i64
from xdsl.ir import Attribute, Dialect, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.utils.type import get_element_type_or_self

from .storage import format_shape, may_equal, shape_of
from .trit_packings import CANONICAL, PACKINGS, Packing
from .verification import NoStrayOptions, expect, expect_one_of

_BINARY_FORM = (
    "$lhs `,` $rhs `length` $length attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)"
)
_UNARY_FORM = "$input `length` $length attr-dict `:` type($input) `->` type($result)"


def _expect_rows(value: SSAValue, *elements: str) -> None:
    fits = bool(shape_of(value)) and str(get_element_type_or_self(value.type)) in elements
    expect(fits, f"rows of {' or '.join(elements)}", value.type)


def _expect_packed(*values: SSAValue) -> None:
    wanted = shape_of(values[0])
    for value in values:
        _expect_rows(value, "ui8", "i8")
        expect(may_equal(shape_of(value), wanted), f"the shape {format_shape(wanted)}", value.type)


def _expect_type(value: SSAValue, element: Attribute, shape: Sequence[int]) -> None:
    wanted = TensorType(element, shape)
    expect(value.type == wanted, wanted, value.type)


def _expect_same_rows(result: SSAValue, source: SSAValue) -> None:
    wanted = shape_of(source)[:-1]
    expect(shape_of(result)[:-1] == wanted, f"leading sizes {format_shape(wanted)}", result.type)


def _expect_room(packed: SSAValue, length: int, packing: Packing) -> None:
    if length != DYNAMIC_INDEX:
        wanted = packing.byte_count(length)
        fits = shape_of(packed)[-1] in (wanted, DYNAMIC_INDEX)
        expect(fits, f"rows of {wanted} bytes for {length} trits", packed.type)


def _packing(name: StringAttr) -> Packing:
    expect_one_of("a packing", PACKINGS, name.data)
    return PACKINGS[name.data]


class TritOp(IRDLOperation):
    traits = traits_def(NoStrayOptions())


@irdl_op_definition
class PackOp(TritOp):
    """Packs each row of trits. An element other than −1, 0 or +1 is a `value` fault.

    ```mlir
    %p = trit.pack %x {packing = "base243"} : tensor<4x10xi8> -> tensor<4x2xui8>
    ```
    """

    name = "trit.pack"
    input = operand_def(TensorType)
    packing = prop_def(StringAttr, default_value=StringAttr(CANONICAL.name))
    result = result_def(TensorType)
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "$input attr-dict `:` type($input) `->` type($result)"

    def verify_(self) -> None:
        _expect_rows(self.input, "i8")
        _expect_packed(self.result)
        _expect_same_rows(self.result, self.input)
        _expect_room(self.result, shape_of(self.input)[-1], _packing(self.packing))


@irdl_op_definition
class UnpackOp(TritOp):
    """Gives each trit in an `i8`.

    ```mlir
    %x = trit.unpack %p length %n {packing = "base243"} : tensor<4x2xui8> -> tensor<4x?xi8>
    ```
    """

    name = "trit.unpack"
    input = operand_def(TensorType)
    length = operand_def(IndexType)
    packing = prop_def(StringAttr, default_value=StringAttr(CANONICAL.name))
    result = result_def(TensorType)
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = _UNARY_FORM

    def verify_(self) -> None:
        _expect_packed(self.input)
        _expect_rows(self.result, "i8")
        _expect_same_rows(self.result, self.input)
        _expect_room(self.input, shape_of(self.result)[-1], _packing(self.packing))


@irdl_op_definition
class RepackOp(TritOp):
    """The same trits in another packing. From a packing to itself, it only checks them.

    ```mlir
    %q = trit.repack %p length %n {from = "base243", to = "canonical"}
        : tensor<4x2xui8> -> tensor<4x3xui8>
    ```
    """

    name = "trit.repack"
    input = operand_def(TensorType)
    length = operand_def(IndexType)
    source = prop_def(StringAttr, prop_name="from")
    target = prop_def(StringAttr, prop_name="to")
    result = result_def(TensorType)
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = _UNARY_FORM

    def verify_(self) -> None:
        for packed, packing in ((self.input, self.source), (self.result, self.target)):
            _expect_packed(packed)
            _packing(packing)
        _expect_same_rows(self.result, self.input)


@irdl_op_definition
class NotOp(TritOp):
    """Negates each trit, and so the number that a row stands for.

    ```mlir
    %c = trit.not %a length %n : tensor<?xui8> -> tensor<?xui8>
    ```
    """

    name = "trit.not"
    input = operand_def(TensorType)
    length = operand_def(IndexType)
    result = result_def(TensorType)
    assembly_format = _UNARY_FORM

    def verify_(self) -> None:
        _expect_packed(self.input)
        expect(self.result.type == self.input.type, self.input.type, self.result.type)


class BinaryOp(TritOp):
    lhs = operand_def(TensorType)
    rhs = operand_def(TensorType)
    length = operand_def(IndexType)
    result = result_def(TensorType)
    assembly_format = _BINARY_FORM

    def verify_(self) -> None:
        _expect_packed(self.lhs, self.rhs)
        expect(self.result.type == self.lhs.type, self.lhs.type, self.result.type)


class LanewiseOp(BinaryOp):
    """Each pair of trits gives one. The result has the left operand's type.

    ```mlir
    %c = trit.and %a, %b length %n : tensor<?xui8>, tensor<?xui8> -> tensor<?xui8>
    ```
    """


def _lanewise(mnemonic: str, meaning: str) -> type[LanewiseOp]:
    members = {"name": f"trit.{mnemonic}", "__doc__": meaning, "__module__": __name__}
    return irdl_op_definition(type(f"{mnemonic.title()}Op", (LanewiseOp,), members))


AndOp = _lanewise("and", "The lesser of a and b.")
OrOp = _lanewise("or", "The greater of a and b.")
XorOp = _lanewise("xor", "a − b, wrapped modulo 3. It does not commute.")
MulOp = _lanewise("mul", "a × b.")
LANEWISE_OPS = AndOp, OrOp, XorOp, MulOp


@irdl_op_definition
class AddOp(BinaryOp):
    """Adds rows as numbers, Σ tᵢ × 3ⁱ. A sum beyond ±(3ⁿ − 1) / 2 is a `value` fault.

    The fault is that of the lowest such row, and comes after the checks of the operands.

    ```mlir
    %sum = trit.add %a, %b length %n : tensor<?x7xui8>, tensor<?x7xui8> -> tensor<?x7xui8>
    ```
    """

    name = "trit.add"


@irdl_op_definition
class AddCarryOp(TritOp):
    """Adds two rows and a trit, so that a + b + carry in = sum + 3ⁿ × carry out.

    It never overflows, and the sum alone wraps modulo 3ⁿ. A carry in that is no trit is a `value`
    fault, which comes after the checks of the other operands.

    ```mlir
    %sum, %out = trit.add_carry %a, %b, %in length %n
        : tensor<?x7xui8>, tensor<?x7xui8>, tensor<?xi8> -> tensor<?x7xui8>, tensor<?xi8>
    ```
    """

    name = "trit.add_carry"
    lhs = operand_def(TensorType)
    rhs = operand_def(TensorType)
    carry_in = operand_def(TensorType)
    length = operand_def(IndexType)
    result = result_def(TensorType)
    carry_out = result_def(TensorType)
    assembly_format = (
        "$lhs `,` $rhs `,` $carry_in `length` $length attr-dict `:` "
        "type($lhs) `,` type($rhs) `,` type($carry_in) `->` type($result) `,` type($carry_out)"
    )

    def verify_(self) -> None:
        _expect_packed(self.lhs, self.rhs)
        expect(self.result.type == self.lhs.type, self.lhs.type, self.result.type)
        for carry in (self.carry_in, self.carry_out):
            _expect_type(carry, i8, shape_of(self.lhs)[:-1])


@irdl_op_definition
class DotOp(BinaryOp):
    """The exact sum of the products of two rows' trits, in an `i64` for each pair of rows.

    ```mlir
    %d = trit.dot %a, %b length %n : tensor<4x?xui8>, tensor<4x?xui8> -> tensor<4xi64>
    ```
    """

    name = "trit.dot"

    def verify_(self) -> None:
        _expect_packed(self.lhs, self.rhs)
        _expect_type(self.result, i64, shape_of(self.lhs)[:-1])


@irdl_op_definition
class MatmulOp(TritOp):
    """Multiplies `i8` activations, [..., K], by N packed rows of K trits, giving `i32` [..., N].

    result[..., n] = Σₖ x[..., k] × w[n, k], exactly. A K of 2²⁴ or more, at which that might not
    fit, is a `shape` fault.

    ```mlir
    %y = trit.matmul %x, %w : tensor<?x64xi8>, tensor<8x16xui8> -> tensor<?x8xi32>
    ```
    """

    name = "trit.matmul"
    activations = operand_def(TensorType)
    weights = operand_def(TensorType)
    result = result_def(TensorType)
    assembly_format = (
        "$activations `,` $weights attr-dict `:` "
        "type($activations) `,` type($weights) `->` type($result)"
    )

    def verify_(self) -> None:
        _expect_rows(self.activations, "i8")
        _expect_packed(self.weights)
        expect(len(shape_of(self.weights)) == 2, "weights of rank 2", self.weights.type)
        *rows, depth = shape_of(self.activations)
        _expect_room(self.weights, depth, CANONICAL)
        _expect_type(self.result, i32, [*rows, shape_of(self.weights)[0]])


TRIT = Dialect(
    "trit",
    [
        *(PackOp, UnpackOp, RepackOp),
        *(NotOp, *LANEWISE_OPS),
        *(AddOp, AddCarryOp, DotOp, MatmulOp),
    ],
)
