"""Block-scaled tensors: the six OCP Microscaling formats, and NVFP4."""

from xdsl.ir import Dialect

from .ops import (
    AmaxScaleOp,
    CastOp,
    DequantizeOp,
    FromCodesOp,
    MatmulOp,
    QuantizeOp,
    TensorScaleOp,
    ToCodesOp,
    TransposeOp,
    tensor_type,
)
from .types import MXTensorType

MX = Dialect(
    "mx",
    [
        QuantizeOp,
        DequantizeOp,
        MatmulOp,
        CastOp,
        FromCodesOp,
        ToCodesOp,
        TransposeOp,
        AmaxScaleOp,
        TensorScaleOp,
    ],
    [MXTensorType],
)

__all__ = [
    "MX",
    "AmaxScaleOp",
    "CastOp",
    "DequantizeOp",
    "FromCodesOp",
    "MXTensorType",
    "MatmulOp",
    "QuantizeOp",
    "TensorScaleOp",
    "ToCodesOp",
    "TransposeOp",
    "tensor_type",
]
