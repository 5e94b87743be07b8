"""Matrix products as kernels of ACE instructions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerAttr, ModuleOp, TensorType, i8, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass

from ...dialects import ace, det, mx
from ...dialects.ace_isa import INSTRUCTIONS, OuterProduct
from ...dialects.formats import (
    ACE_PROFILES,
    BF16,
    E4M3,
    I8,
    U8,
    ElementFormat,
    FloatFormat,
    without_specials,
)
from ...dialects.storage import shape_of
from ..builder import Builder, replace
from ..products import product_shape
from ..tensors import alloc_parts, product
from ..value import Value
from .epilogue import Matrices, Place, Step, check_operands, laid_out, stores_transposed
from .kernel import Kernel, Side, issue
from .panels import BLOCK_SIZE, OPERAND_BYTES

Matmul = mx.MatmulOp | ace.MatmulOp

_PLAIN_ELEMENTS = {number.mlir_type: number for number in (I8, U8, BF16)}
_OUTER_PRODUCTS = {
    (each.a, each.b): each for each in INSTRUCTIONS.values() if isinstance(each, OuterProduct)
}


@dataclass(frozen=True)
class ConvertMXToAce(ModulePass):
    """Turns `ace.matmul`, and `mx.matmul` under the accumulation `ace`, into ACE instructions.

    Both sides go through `ace.pack`, with FP4 and FP6 first widened to E4M3 by `ace.vunpackb` and
    `ace.vpermb`. A parallel loop then sums blocks of up to eight tiles over all of K, writing the
    BSR once for each block of scales. The `ace.epilogue` ops that alone use a product, up to the
    first `store`, are applied to each row as it leaves its tile. If the right side has no batch and
    no step tells rows apart, the left side's batch is packed as one matrix.

    An `mx.matmul` under `block` has other bits, and stays as it is. With `only_profile`, so does
    every product whose instruction has another profile, or has none.
    """

    name = "convert-mx-to-ace"

    only_profile: str | None = None

    def __post_init__(self) -> None:
        if self.only_profile not in (None, *ACE_PROFILES):
            choices = ", ".join(ACE_PROFILES)
            raise ValueError(f"expected a profile among {choices}, found '{self.only_profile}'")

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for matmul in [each for each in op.walk() if isinstance(each, Matmul)]:
            if isinstance(matmul, mx.MatmulOp) and matmul.accumulate.data != "ace":
                continue
            instruction = _OUTER_PRODUCTS[_element(matmul.lhs), _element(matmul.rhs)]
            profile = matmul.profile.data if matmul.profile else ACE_PROFILES[0]
            is_chosen = self.only_profile == profile and "profile" in instruction.options
            if self.only_profile is None or is_chosen:
                _convert(matmul, instruction, profile)


def _element(side: SSAValue) -> ElementFormat:
    """What the outer product is given."""
    if not isinstance(side.type, mx.MXTensorType):
        return _PLAIN_ELEMENTS[ace.element_name(side)]
    element = side.type.format.element
    return without_specials(element if element.bits == 8 else E4M3)


def _epilogues(matmul: Matmul) -> list[ace.EpilogueOp]:
    chain: list[ace.EpilogueOp] = []
    value = matmul.result
    while isinstance(user := value.get_user_of_unique_use(), ace.EpilogueOp):
        if user.input is not value or user.parent is not matmul.parent:
            break
        chain.append(user)
        if user.step.data == "store":
            break
        value = user.result
    return chain


def _can_fold_batch(matmul: Matmul, chain: Sequence[ace.EpilogueOp]) -> bool:
    """Whether the left side's matrices can share tiles, since nothing tells their rows apart."""
    return len(shape_of(matmul.rhs)) < len(shape_of(matmul.lhs)) and all(
        op.transposed is None and {"scalar", "per_column"}.issuperset(op.roles) for op in chain
    )


def _as_one_matrix(shape: Sequence[Value]) -> list[Value]:
    return [product(shape[0].builder, shape[:-1]), shape[-1]]


def _convert(matmul: Matmul, instruction: OuterProduct, profile: str) -> None:
    """What can fault stays where its op stood, so the first fault is the same.

    The kernel, which cannot, goes where the last step stood, after every step's operands.
    """
    chain = _epilogues(matmul)
    last = chain[-1] if chain else matmul
    is_transposed = bool(chain) and stores_transposed(chain[-1])

    early = Builder(matmul)
    lhs, rhs = early.wrap(matmul.operands)
    sizes = product_shape(early, lhs, rhs).result
    (output,) = alloc_parts(early, last.result.type, laid_out(sizes, is_transposed))
    folds = _can_fold_batch(matmul, chain)
    packed = _pack(lhs, is_left=True, folds=folds), _pack(rhs, is_left=False)
    blocks = early.shape(lhs)[-1].ceil_div(BLOCK_SIZE) if instruction.is_scaled else None

    for op in chain:
        checker = Builder(op)
        check_operands(checker, op, checker.adopt(sizes))

    b = Builder(last)
    b.location = matmul.location
    result, *result_shape = b.adopt([output, *sizes])
    shape = _as_one_matrix(result_shape) if folds else result_shape
    left, right = (
        _side(panels, lanes, shape)
        for panels, lanes in zip(b.adopt(packed), shape[-2:], strict=True)
    )
    steps, target = [Step(b, op, shape) for op in chain], Matrices.of(result, shape, is_transposed)

    def store(sums: Value, place: Place) -> None:
        for step in steps:
            sums = step.apply(sums, place)
        target.store(sums, place)

    depth = b.adopt([blocks])[0] if blocks else b.dim(left.panels, 2) // OPERAND_BYTES
    Kernel(b, instruction, profile, left, right, depth).run(
        det.element_of(matmul.result.type), store
    )
    replace(last, [b.seal([result], last.result.type, laid_out(result_shape, is_transposed))])
    fused: list[Operation] = [matmul, *chain[:-1]] if chain else []
    for op in reversed(fused):
        op.detach()
        op.erase()


def _side(packed: Value, lanes: Value, shape: Sequence[Value]) -> Side:
    b = packed.builder
    packed_shape = b.shape(packed)
    panels = b.view(b.open(packed)[0], [product(b, packed_shape[:-2]), *packed_shape[-2:]])
    return Side(panels, lanes, is_shared=len(packed_shape) < len(shape))


def _as_tensor(buffer: Value, shape: Sequence[Value], element: Attribute = i8) -> Value:
    view = buffer.builder.view(buffer, shape)
    return buffer.builder.seal([view], TensorType(element, shape_of(view.ssa)), shape)


def _pack(side: Value, *, is_left: bool, folds: bool = False) -> Value:
    b, operands = side.builder, [side]
    if is_mx := isinstance(side.type, mx.MXTensorType):
        operands = _codes_and_scales(side, is_left=is_left)
    if folds:
        operands = [
            _as_tensor(b.open(each)[0], _as_one_matrix(b.shape(each)), det.element_of(each.type))
            for each in operands
        ]
    shape = shape_of(operands[0].ssa)
    # A block-scaled tensor is stored with K innermost on either side.
    axis = IntegerAttr(len(shape) - (1 if is_left or is_mx else 2), i64)
    panels_type = TensorType(i8, [*shape[:-2], DYNAMIC_INDEX, DYNAMIC_INDEX])
    return b.emit(ace.PackOp, operands, [panels_type], (), axis=axis)[0]


def _codes_and_scales(side: Value, *, is_left: bool) -> list[Value]:
    """As tensors of bytes, [..., lanes, K] in whole blocks and [..., lanes, blocks]."""
    b, element = side.builder, mx.tensor_type(side.ssa).format.element
    *batch, rows, columns = b.shape(side)
    lanes, depth = (rows, columns) if is_left else (columns, rows)
    blocks = depth.ceil_div(BLOCK_SIZE)
    codes, scales = b.open(side)
    if isinstance(element, FloatFormat) and element.bits < 8:
        codes = _widened(codes, element)
    lines = [*batch, lanes]
    return [_as_tensor(codes, [*lines, blocks * BLOCK_SIZE]), _as_tensor(scales, [*lines, blocks])]


def _widened(packed: Value, element: FloatFormat) -> Value:
    """The E4M3 code of each packed FP4 or FP6 code."""
    b = packed.builder
    lines, blocks, block_bytes = b.shape(packed)
    source = b.view(packed, [lines * blocks * block_bytes])
    count = lines * blocks * BLOCK_SIZE
    codes = b.alloc(i8, [count])
    table = b.constant(_widening_table(element), det.with_lanes(i8, OPERAND_BYTES))
    with b.parallel(count.ceil_div(OPERAND_BYTES)) as (chunk,):
        start = chunk * (OPERAND_BYTES * element.bits // 8)
        fields = b.load(source, start, lanes=OPERAND_BYTES, clip=True)
        narrow = issue(b, "vunpackb", fields, imm8=element.bits << 2)
        b.store(issue(b, "vpermb", narrow, table), codes, chunk * OPERAND_BYTES, clip=True)
    return codes


def _widening_table(element: FloatFormat) -> list[int]:
    """For `vpermb`. FP4's sixteen entries repeat."""

    def magnitudes(number: FloatFormat) -> list[float]:
        codes = range(number.max_code + 1)
        return [math.ldexp(number.units(code), number.unit_exponent) for code in codes]

    positive = [magnitudes(E4M3).index(magnitude) for magnitude in magnitudes(element)]
    entries = [*positive, *(code | 1 << (E4M3.bits - 1) for code in positive)]
    return entries * (OPERAND_BYTES // len(entries))
