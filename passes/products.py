"""What the lowerings of `mx.matmul` and `ace.matmul` share."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import IntAttr, StringAttr, f32, i32
from xdsl.ir import Attribute

from ..dialects import det
from ..dialects.ace_isa import INDEFINITE_NAN
from ..dialects.storage import part_types
from .builder import Builder
from .tensors import product
from .value import Value


class ProductShape(NamedTuple):
    """[batches, rows, depth] times [batches, depth, columns]. Each side has its own sizes."""

    lhs: tuple[Value, Value, Value]
    rhs: tuple[Value, Value, Value]
    result: list[Value]
    """With the batch axes apart."""


def product_shape(b: Builder, lhs: Value, rhs: Value) -> ProductShape:
    """Checks that the sides fit."""
    *batch, rows, depth = b.shape(lhs)
    rhs_shape = *rhs_batch, rhs_depth, columns = b.shape(rhs)
    b.require_shape("a right side", [*(batch if rhs_batch else []), depth, columns], rhs_shape)
    # A right side without a batch serves every matrix, so their rows count as one matrix.
    lines = (product(b, batch), rows) if rhs_batch else (b.index(1), product(b, [*batch, rows]))
    return ProductShape(
        (*lines, depth), (product(b, rhs_batch), rhs_depth, columns), [*batch, rows, columns]
    )


def contract(
    b: Builder,
    step: tuple[str, int],
    formats: tuple[str, str],
    operands: Sequence[Value],
    shape: ProductShape,
) -> Value:
    (sums,) = b.emit(
        det.ContractOp,
        operands,
        [b.buffer_type(i32 if step[0] == "wrap" else f32, [*shape.lhs[:2], shape.rhs[2]])],
        step=StringAttr(step[0]),
        group=IntAttr(step[1]),
        lhs_format=StringAttr(formats[0]),
        rhs_format=StringAttr(formats[1]),
    )
    return sums


def update(b: Builder, buffer: Value, change: Callable[[Value], Value]) -> None:
    count = product(b, b.shape(buffer))
    flat = b.view(buffer, [count])
    with b.parallel(count) as (position,):
        b.store(change(b.load(flat, position)), flat, position)


def with_indefinite_nan(numbers: Value) -> Value:
    """Any NaN becomes the one that ACE gives in profile `spec`."""
    indefinite = numbers.builder.constant(INDEFINITE_NAN, i32).bits_as(f32)
    return numbers.ne(numbers).select(indefinite, numbers)


def seal_result(b: Builder, sums: Value, result_type: Attribute, shape: ProductShape) -> Value:
    part = b.view_as(sums, part_types(result_type)[0], shape.result)
    return b.seal([part], result_type, shape.result)
