"""The `toy` dialect, which has one op."""

from xdsl.dialects.builtin import Float32Type, StringAttr, TensorType
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, prop_def, result_def
from xdsl.utils.exceptions import VerifyException

PRECISIONS = ("bf16", "mxfp8_e4m3", "mxfp4", "mxint8")


@irdl_op_definition
class DenseOp(IRDLOperation):
    """Multiplies [M, K] by [K, N], both first rounded to `precision`."""

    name = "toy.dense"
    precision = prop_def(StringAttr)
    input = operand_def(TensorType[Float32Type])
    weight = operand_def(TensorType[Float32Type])
    result = result_def(TensorType[Float32Type])
    assembly_format = (
        "$precision $input `,` $weight attr-dict "
        "`:` type($input) `,` type($weight) `->` type($result)"
    )

    def verify_(self) -> None:
        if self.precision.data not in PRECISIONS:
            raise VerifyException(f"expected one of {PRECISIONS}, found {self.precision}")


TOY = Dialect("toy", [DenseOp])
