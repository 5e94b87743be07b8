"""The lowering of `mx` to `det`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from ...dialects import mx
from ..builder import Builder, replace
from ..value import Value
from .blocks import ItemBuilder
from .matmul import lower_matmul
from .quantize import lower_amax_scale, lower_cast, lower_dequantize, lower_quantize
from .storage import lower_from_codes, lower_tensor_scale, lower_to_codes, lower_transpose

_LOWERINGS: dict[type[Operation], Callable[[Builder, Any], list[Value]]] = {
    mx.CastOp: lower_cast,
    mx.QuantizeOp: lower_quantize,
    mx.DequantizeOp: lower_dequantize,
    mx.AmaxScaleOp: lower_amax_scale,
    mx.FromCodesOp: lower_from_codes,
    mx.ToCodesOp: lower_to_codes,
    mx.TensorScaleOp: lower_tensor_scale,
    mx.TransposeOp: lower_transpose,
    mx.MatmulOp: lower_matmul,
}


@dataclass(frozen=True)
class ConvertMXToDet(ModulePass):
    """Lowers every `mx` op to loops over buffers, and `mx.matmul` to `det.contract`.

    A block becomes one vector. Signatures stay as they are: each op opens its operands and seals
    its results, so the lowered program takes the same inputs. Blocks that do not run along the last
    axis are transposed in tiles, or with `for_gpu` read an element at a time.
    """

    name = "convert-mx-to-det"

    for_gpu: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for each in list(op.walk()):
            if lower := _LOWERINGS.get(type(each)):
                replace(each, lower((ItemBuilder if self.for_gpu else Builder)(each), each))
