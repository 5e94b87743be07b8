"""Tensors whose dimensions are named by the loops of a structured op."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.ir import Attribute
from xdsl.ir.affine import AffineDimExpr

from ...dialects.storage import format_shape, part_types, shape_of
from ...dialects.verification import expect
from ..builder import Builder
from ..tensors import alloc_parts
from ..value import Value

Sizes = dict[int | None, Value]
"""Of each loop."""


class Indexed(NamedTuple):
    value: Value
    loops: tuple[int | None, ...]
    """`None` stands for the constant index 0."""


def indexed_operands(b: Builder, op: LinalgStructuredOperation) -> list[Indexed] | None:
    """Or `None`, if a map computes an index."""
    maps = [each.data for each in op.get_indexing_maps()]
    expect(len(maps) == len(op.operands), f"{len(op.operands)} indexing maps", len(maps))
    operands: list[Indexed] = []
    for value, affine in zip(b.wrap(op.operands), maps, strict=True):
        if not all(isinstance(each, AffineDimExpr) or str(each) == "0" for each in affine.results):
            return None
        loops = (
            each.position if isinstance(each, AffineDimExpr) else None for each in affine.results
        )
        operands.append(Indexed(value, tuple(loops)))
    return operands


def loop_sizes(b: Builder, operands: Sequence[Indexed]) -> Sizes:
    """Operands that disagree are refused, or are a `shape` fault if only a run can tell."""
    sizes: Sizes = {}
    for value, loops in operands:
        for dim, loop in enumerate(loops):
            if loop is None:
                continue
            found = b.dim(value, dim)
            wanted = sizes.setdefault(loop, found)
            message = f"an operand of size {{}} in dimension {dim}"
            expect(found.eq(wanted).known != 0, message.format(wanted.known), value.type)
            b.require(found.eq(wanted), "shape", f"expected {message}, found {{}}", wanted, found)
            sizes[loop] = wanted if found.known is None else found
    return sizes


def tensor_of(element: Attribute, shape: Sequence[Value]) -> TensorType:
    return TensorType(
        element, [DYNAMIC_INDEX if size.known is None else size.known for size in shape]
    )


def reshaped(b: Builder, tensor: Value, target: Attribute, shape: Sequence[Value]) -> Value:
    """The same elements, without a copy."""
    expect(len(shape) == len(shape_of(target)), f"a result of rank {len(shape)}", target)
    for declared, size in zip(shape_of(target), shape, strict=True):
        if declared != DYNAMIC_INDEX:
            expect(
                size.known in (None, declared), f"a size of {size.known}", format_shape([declared])
            )
            b.require(
                size.eq(declared), "shape", f"expected a size of {declared}, found {{}}", size
            )
    if tensor.type == target and shape_of(target).count(DYNAMIC_INDEX) < 2:
        return tensor
    (buffer,), (buffer_type,) = b.open(tensor), part_types(target)
    return b.seal([b.view_as(buffer, buffer_type, shape)], target, shape)


def permuted(b: Builder, tensor: Indexed, loops: Sequence[int | None], sizes: Sizes) -> Value:
    """With its dimensions in this order, and repeated along the loops that it lacks."""
    if tensor.loops == tuple(loops):
        return tensor.value
    shape = [sizes[loop] for loop in loops]
    target = tensor_of(tensor.value.element, shape)
    (source,), (result,) = b.open(tensor.value), alloc_parts(b, target, shape)
    with b.parallel(*shape) as place:
        element = b.load(source, *(place[loops.index(loop)] for loop in tensor.loops))
        b.store(element, result, *place)
    return b.seal([result], target, shape)
