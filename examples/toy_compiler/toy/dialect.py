"""The `toy` dialect, which has one op."""

from xdsl.dialects.builtin import Float32Type, StringAttr, TensorType
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, prop_def, result_def


@irdl_op_definition
class DenseOp(IRDLOperation):
    """Multiplies [M, K] by [K, N], both first rounded to `precision`: bf16 or a block format."""

    name = "toy.dense"
    precision = prop_def(StringAttr)
    input = operand_def(TensorType[Float32Type])
    weight = operand_def(TensorType[Float32Type])
    result = result_def(TensorType[Float32Type])
    assembly_format = (
        "$precision $input `,` $weight attr-dict "
        "`:` type($input) `,` type($weight) `->` type($result)"
    )


TOY = Dialect("toy", [DenseOp])
