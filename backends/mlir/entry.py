"""The function that users call. It takes and gives scalars and row-major memrefs."""

from functools import partial

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, SSAValue

from ...dialects import det
from ...dialects.storage import StoredType, is_stored, part_types, shape_of
from ..checks import SIZE_NOT_NEGATIVE, Check
from ..fields import fields_of
from ..sizes import Operator, emit_part_shapes
from .function import Flat, FunctionEmitter, Typed, assigned, names_of
from .memory import dynamic
from .types import type_of

_PARTS_AGREE = Check("shape", "expected codes and scales of the given sizes, found others")


def _compute(f: FunctionEmitter, operator: Operator, left: Typed, right: Typed) -> Typed:
    if operator == "*":
        return f.call("product", left, right, gives="index")[0]
    return f.arith("addi" if operator == "+" else "divui", left, right)


def emit_entry(f: FunctionEmitter, function: FuncOp) -> tuple[Flat, Flat]:
    """Gives the parameters and the results."""
    parameters = [each for argument in function.args for each in _take(f, function, argument)]
    returned = function.body.block.last_op
    assert returned is not None
    f.receive(returned.operands, f.emit_block(function.body.block), owned=False)
    return parameters, [each for value in returned.operands for each in _give(f, value)]


def _take(f: FunctionEmitter, function: FuncOp, argument: SSAValue) -> Flat:
    """An MX tensor is its parts, and then a size for each `?`."""
    value_type, hint = argument.type, argument.name_hint
    parts = part_types(value_type) if is_stored(value_type) else (value_type,)
    given = [f.new(type_of(part), hint) for part in parts]
    if det.is_lane_type(value_type):
        f.bind([argument], given)
        return given
    buffers = [
        [data, f.no_owner, *_shape(f, data, part)] for data, part in zip(given, parts, strict=True)
    ]
    shape = buffers[0][2:] if is_stored(value_type) else []
    if isinstance(value_type, StoredType):
        shape = [
            f.new("index", f"{hint}_size") if size == DYNAMIC_INDEX else f.index(size)
            for size in shape_of(value_type)
        ]
        for size in dynamic(value_type, shape):
            f.require(f.compare("sge", size, f.index(0)), function, SIZE_NOT_NEGATIVE)
            given.append(size)
        shapes = emit_part_shapes(value_type, shape, f.index, partial(_compute, f))
        for buffer, wanted in zip(buffers, shapes, strict=True):
            for found, size in zip(buffer[2:], wanted, strict=True):
                f.require(f.compare("eq", found, size), function, _PARTS_AGREE)
    f.bind([argument], [*shape, *(field for buffer in buffers for field in buffer)])
    return given


def _shape(f: FunctionEmitter, data: Typed, buffer_type: Attribute) -> Flat:
    return [
        f.define(f"memref.dim {data}, {f.index(dim)} : {data.type}", "index", "size")
        if size == DYNAMIC_INDEX
        else f.index(size)
        for dim, size in enumerate(shape_of(buffer_type))
    ]


def _give(f: FunctionEmitter, value: SSAValue) -> Flat:
    flat, given = f.flat(value), list[Typed]()
    for at, field in enumerate(fields_of(value.type)):
        if field.role == "lanes":
            given.append(flat[at])
        elif field.role == "data":
            data, owner, *sizes = flat[at : at + 2 + len(shape_of(field.holder))]
            given.append(_alone(f, data, owner, dynamic(field.holder, sizes)))
    if isinstance(value.type, StoredType):
        given += dynamic(value.type, flat[: len(shape_of(value))])
    return given


def _alone(f: FunctionEmitter, data: Typed, owner: Typed, sizes: Flat) -> Typed:
    """Replaces a buffer that is borrowed or shared by a copy, so that the caller can free it."""
    result = f.new(data.type, "result")
    is_alone = f.compare("eq", f.count(owner, 0), f.index(1))
    with f.lines.braces(f"{assigned([result])}scf.if {is_alone} -> {data.type}"):
        f.lines.add(f"scf.yield {data} : {data.type}")
    with f.lines.braces("else"):
        copy = f.define(f"memref.alloc({names_of(sizes)}) : {data.type}", data.type, "copy")
        f.lines.add(f"memref.copy {data}, {copy} : {data.type} to {data.type}")
        f.count(owner, -1)
        f.lines.add(f"scf.yield {copy} : {data.type}")
    return result
