"""Loops over whole tensors, shared by the lowerings."""

import math
from collections.abc import Callable, Sequence

from xdsl.ir import Attribute

from ..dialects.storage import is_stored, part_shapes, part_types
from .builder import Builder, Index
from .value import Value


def product(b: Builder, sizes: Sequence[Value]) -> Value:
    return b.index(math.prod(sizes))


def alloc_parts(b: Builder, tensor_type: Attribute, shape: Sequence[Index]) -> list[Value]:
    pairs = zip(part_types(tensor_type), part_shapes(tensor_type, shape), strict=True)
    return [b.alloc_as(part_type, part_shape) for part_type, part_shape in pairs]


def map_elements(
    b: Builder, operands: Sequence[Value], result_type: Attribute, compute: Callable[..., Value]
) -> Value:
    """A tensor of `compute(*elements)`. Scalar operands pass through."""
    tensors = [operand for operand in operands if is_stored(operand.type)]
    shape = b.shape(tensors[0])
    for tensor in tensors[1:]:
        b.require_shape("an operand", shape, b.shape(tensor))
    count = product(b, shape)
    flat = {tensor: b.view(b.open(tensor)[0], [count]) for tensor in tensors}
    (result,) = alloc_parts(b, result_type, shape)
    flat_result = b.view(result, [count])
    with b.parallel(count) as (position,):
        elements = [b.load(flat[each], position) if each in flat else each for each in operands]
        b.store(compute(*elements), flat_result, position)
    return b.seal([result], result_type, shape)
