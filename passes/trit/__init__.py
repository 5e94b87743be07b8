"""The lowering of `trit` to `det`."""

from collections.abc import Callable
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects import trit
from ..builder import Builder, replace
from ..value import Value
from .addition import lower_add, lower_add_carry
from .lanewise import FORMULAS, lower_lanewise
from .packing import lower_pack, lower_repack, lower_unpack
from .products import lower_dot, lower_matmul

_LOWERINGS: dict[str, Callable[[Builder, Any], list[Value]]] = {
    trit.PackOp.name: lower_pack,
    trit.UnpackOp.name: lower_unpack,
    trit.RepackOp.name: lower_repack,
    **dict.fromkeys(FORMULAS, lower_lanewise),
    trit.AddOp.name: lower_add,
    trit.AddCarryOp.name: lower_add_carry,
    trit.DotOp.name: lower_dot,
    trit.MatmulOp.name: lower_matmul,
}


class ConvertTritToDet(ModulePass):
    """Lowers every `trit` op to parallel loops over words, and `trit.matmul` to `det.contract`.

    Logic and sums work on the packed bits. Long rows are cut into segments, and a sum looks ahead
    for each segment's carry. A weight that is an argument of the function is checked in a
    `det.keep`, and so only once.
    """

    name = "convert-trit-to-det"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for each in list(op.walk()):
            if lower := _LOWERINGS.get(each.name):
                replace(each, lower(Builder(each), each))
