"""The ops that front ends put around a product, as `det`."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from xdsl.dialects import arith, cf, math, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerAttr, TensorType
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.dialects.linalg.ops import BroadcastOp, FillOp, IndexOp, TransposeOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from ...dialects import det
from ...dialects.storage import shape_of
from ...dialects.verification import expect
from ..builder import Builder
from ..tensors import alloc_parts, product
from ..value import Value
from .indexed import Indexed, indexed_operands, loop_sizes, permuted, reshaped

_MATH: dict[type[Operation], str] = {
    math.AbsFOp: "absf",
    math.ExpOp: "exp",
    math.FmaOp: "fma",
    math.LogOp: "log",
    math.PowFOp: "pow",
    math.RsqrtOp: "rsqrt",
    math.SqrtOp: "sqrt",
}


def is_unused(op: Operation) -> bool:
    is_inert = isinstance(op, FillOp | TransposeOp | tensor.EmptyOp) and bool(op.results)
    return is_inert and not any(result.first_use for result in op.results)


def lower_to_loops(b: Builder, op: Operation) -> Sequence[Value] | None:
    """What replaces the op's results, or `None` if it is to stay."""
    if not all(map(_can_hold, (*op.operand_types, *op.result_types))):
        return None
    if isinstance(op, LinalgStructuredOperation):
        operands = indexed_operands(b, op)
        return None if operands is None else _lower_structured(b, op, operands)
    if type(op) in _MATH:
        return _lower_math(b, op)
    return _LOWERINGS[type(op)](b, op) if type(op) in _LOWERINGS else None


def _can_hold(value_type: Attribute) -> bool:
    is_tensor = isa(value_type, TensorType)
    return (value_type.element_type if is_tensor else value_type) in det.BITS


def _lower_structured(
    b: Builder, op: LinalgStructuredOperation, operands: list[Indexed]
) -> list[Value]:
    """Loops that every output uses are parallel, and the others run in order inside them."""
    block, first_output = op.body.block, len(op.inputs)
    outputs, sizes = operands[first_output:], loop_sizes(b, operands)
    found = [*op.result_types]
    expect(found == [each.value.type for each in outputs], "the types of outs as results", "others")
    ordered = [loop for loop in range(len(sizes)) if any(loop not in out.loops for out in outputs)]
    free = [loop for loop in dict.fromkeys(outputs[0].loops) if loop not in (*ordered, None)]

    buffers: list[Value] = []
    for (value, loops), argument in zip(operands, block.args, strict=True):
        is_output = argument.index >= first_output
        if not is_output:
            buffers.append(b.open(value)[0] if isa(value.type, TensorType) else value)
            continue
        is_overwritten = not (argument.first_use or ordered) and len(loops) == len(free)
        buffers.append(_new_like(b, value, copies=not is_overwritten))

    with ExitStack() as nest:
        variables = nest.enter_context(b.parallel(*(sizes[loop] for loop in free)))
        place = {None: b.index(0), **dict(zip(free, variables, strict=True))}
        place |= {loop: nest.enter_context(b.loop(sizes[loop])) for loop in ordered}
        places = [[place[loop] for loop in each.loops] for each in operands]
        mapping: dict[SSAValue, SSAValue] = {
            argument: (b.load(source, *at) if det.is_buffer_type(source.type) else source).ssa
            for argument, source, at in zip(block.args, buffers, places, strict=True)
            if argument.first_use
        }
        *body, terminator = block.ops
        for each in body:
            if isinstance(each, IndexOp):
                mapping[each.result] = place[each.dim.value.data].ssa
            else:
                b.place(each.clone(mapping))
        targets = zip(buffers[first_output:], places[first_output:], strict=True)
        for yielded, (buffer, at) in zip(terminator.operands, targets, strict=True):
            expect(yielded.type == buffer.element, f"elements of {buffer.element}", yielded.type)
            b.store(Value(b, mapping.get(yielded, yielded)), buffer, *at)
    pairs = zip(buffers[first_output:], found, strict=True)
    return [b.seal([buffer], target, b.shape(buffer)) for buffer, target in pairs]


def _new_like(b: Builder, value: Value, *, copies: bool) -> Value:
    (buffer,) = alloc_parts(b, value.type, b.shape(value))
    if copies:
        (source,) = b.open(value)
        with b.parallel(*b.shape(buffer)) as place:
            b.store(b.load(source, *place), buffer, *place)
    return buffer


def _lower_math(b: Builder, op: Operation) -> list[Value]:
    """Fast-math flags allow other results, but do not ask for them."""
    expect(det.is_lane_type(op.result_types[0]), "a scalar", op.result_types[0])
    return [b.arithmetic(_MATH[type(op)], *b.wrap(op.operands))]


def _lower_broadcast(b: Builder, op: BroadcastOp) -> list[Value]:
    source, outs = b.wrap(op.operands)
    expect([*op.result_types] == [outs.type], "the type of outs as the result", "another")
    loops = tuple(range(len(shape_of(op.init))))
    kept = Indexed(source, tuple(loop for loop in loops if loop not in op.dimensions.get_values()))
    sizes = loop_sizes(b, [kept, Indexed(outs, loops)])
    repeated = permuted(b, kept, loops, sizes)
    return [reshaped(b, repeated, outs.type, b.shape(repeated))]


def _mixed_sizes(b: Builder, declared: Sequence[int], dynamic: Sequence[SSAValue]) -> list[Value]:
    count = list(declared).count(DYNAMIC_INDEX)
    expect(len(dynamic) == count, f"{count} sizes", len(dynamic))
    given = iter(b.wrap(dynamic))
    return [next(given) if size == DYNAMIC_INDEX else b.index(size) for size in declared]


def _lower_empty(b: Builder, op: tensor.EmptyOp) -> list[Value]:
    shape = _mixed_sizes(b, shape_of(op.tensor), op.dynamic_sizes)
    return [b.seal(alloc_parts(b, op.tensor.type, shape), op.tensor.type, shape)]


def _lower_dim(b: Builder, op: tensor.DimOp) -> list[Value]:
    source, dim = b.wrap(op.operands)
    shape = b.shape(source)
    message = f"expected a dimension below {len(shape)}, found {{}}"
    if isinstance(constant := dim.ssa.owner, arith.ConstantOp) and isa(constant.value, IntegerAttr):
        dim = b.index(constant.value.value.data)
    if dim.known in range(len(shape)):
        return [shape[dim.known or 0]]
    b.require(dim.compare("ult", len(shape)), "bounds", message, dim)
    size = b.index(0)
    for number, each in enumerate(shape):
        size = dim.eq(number).select(each, size)
    return [size]


def _lower_cast(b: Builder, op: tensor.CastOp) -> list[Value]:
    source = Value(b, op.source)
    return [reshaped(b, source, op.dest.type, b.shape(source))]


def _lower_collapse(b: Builder, op: tensor.CollapseShapeOp) -> list[Value]:
    source = Value(b, op.src)
    groups = ([b.dim(source, dim.value.data) for dim in group] for group in op.reassociation)
    return [reshaped(b, source, op.result.type, [product(b, group) for group in groups])]


def _lower_expand(b: Builder, op: tensor.ExpandShapeOp) -> list[Value]:
    shape = _mixed_sizes(b, op.static_output_shape.get_values(), op.dynamic_output_shape)
    return [reshaped(b, Value(b, op.src), op.result.type, shape)]


def _lower_assert(b: Builder, op: cf.AssertOp) -> list[Value]:
    b.require(Value(b, op.arg), "value", op.msg.data.replace("{}", "{ }"))
    return []


_LOWERINGS: dict[type[Operation], Callable[[Builder, Any], list[Value]]] = {
    BroadcastOp: _lower_broadcast,
    tensor.EmptyOp: _lower_empty,
    tensor.DimOp: _lower_dim,
    tensor.CastOp: _lower_cast,
    tensor.CollapseShapeOp: _lower_collapse,
    tensor.ExpandShapeOp: _lower_expand,
    cf.AssertOp: _lower_assert,
}
