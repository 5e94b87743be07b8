"""`det-contract-in-groups`: which kernels a contraction gets."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects import det
from ...dialects.diagnostics import ProgramError
from ...dialects.locations import position_of
from ...dialects.walks import ops_in
from ..builder import Builder, replace
from ..contraction.floats import CompensatedSums, DoubleSums, FusedSums, PairSums
from ..contraction.packing import checked_sizes
from ..machine import GPU_MACHINE
from ..overwriting import overwritten
from .few_rows import MAX_ROWS, multiply_few_rows
from .general import GeneralProduct
from .operands import Product
from .tensor_cores import TensorCoreProduct


class DetContractInGroups(ModulePass):
    """Replaces each `det.contract` by launches.

    | Step | Kernels |
    |---|---|
    | `wrap` | Integer tensor cores |
    | `round` of whole blocks, from zero | The same, on up to three bytes of each element. A line with a NaN, an Inf or an extreme scale comes out as NaN, and the general kernel redoes the tiles that it crosses. Up to three rows have a kernel of their own |
    | Any other | The general kernel, in f32 or f64 |
    """  # noqa: E501

    name = "det-contract-in-groups"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for each in ops_in(op, det.ContractOp):
            if det.launch_around(each) is not None:
                message = "expected a matrix product outside det.launch, found one inside"
                raise ProgramError(message, position_of(each))
            b = Builder(each)
            sizes = checked_sizes(b, each, each.lhs.block_size)
            result = overwritten(b.alloc_as(each.result.type, sizes[:3]))
            _multiply(Product(b, each, *sizes, result))
            replace(each, [result])


def _multiply(product: Product) -> None:
    op = product.op
    if op.step.data == "wrap":
        TensorCoreProduct(product).build()
        return
    kinds = FusedSums, PairSums, DoubleSums, CompensatedSums
    arithmetic = next(kind for kind in kinds if kind.is_exact_for(op))(op, GPU_MACHINE)
    general = GeneralProduct(product, arithmetic)
    if op.step.data != "round" or op.group.data != op.lhs.block_size or op.start is not None:
        general.build(only_where_nan=False)
        return

    def multiply_many_rows() -> None:
        TensorCoreProduct(product).build()
        general.build(only_where_nan=True)

    has_few_rows = product.rows <= MAX_ROWS
    product.b.branch(
        has_few_rows, lambda: multiply_few_rows(product, arithmetic), multiply_many_rows
    )
