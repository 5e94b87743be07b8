"""The lowering of `arith` to `det`'s lane-wise ops."""

from collections.abc import Callable
from functools import partial

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IntegerAttr,
    ModuleOp,
    bf16,
    f16,
    f32,
    i1,
    i64,
)
from xdsl.ir import Attribute, Operation
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from ..dialects import det
from ..dialects.diagnostics import ProgramError
from ..dialects.locations import position_of
from ..dialects.storage import held_as, is_stored
from ..dialects.upstream.arith import IndexCastUIOp, ScalingOp
from ..dialects.walks import ops_in
from .builder import Builder, replace
from .scaling import lower_scaling
from .tensors import map_elements
from .value import Value

_HALVES = (f16, bf16)


def _rounded_quotient(dividend: Value, divisor: Value, *, up: bool) -> Value:
    quotient, remainder = dividend.apply("divsi", divisor), dividend.apply("remsi", divisor)
    is_negative = (remainder ^ divisor) < 0
    moves = remainder.ne(0) & (~is_negative if up else is_negative)
    return moves.select(quotient + (1 if up else -1), quotient)


def _ignoring_nan(mnemonic: str, first: Value, second: Value) -> Value:
    first = first.ne(first).select(second, first)
    return first.apply(mnemonic, second.ne(second).select(first, second))


_COMPOSITES: dict[str, Callable[[Value, Value], Value]] = {
    "floordivsi": partial(_rounded_quotient, up=False),
    "ceildivsi": partial(_rounded_quotient, up=True),
    "ceildivui": lambda a, b: (a % b).ne(0).select(a // b + 1, a // b),
    "minnumf": partial(_ignoring_nan, "minimumf"),
    "maxnumf": partial(_ignoring_nan, "maximumf"),
}


class ConvertArithToDet(ModulePass):
    """Gives `arith` ops `det`'s meaning, on scalars, vectors and, element by element, tensors.

    Fast-math and overflow flags are dropped. Arithmetic on f16 and bf16 is done in f32 and
    rounded back.
    """

    name = "convert-arith-to-det"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for each in ops_in(op):
            if each.dialect_name() == "arith":
                convert_arith(each)


def convert_arith(op: Operation) -> Value:
    """Replaces the op, and gives its result."""
    try:
        return _convert(op)
    except VerifyException as error:
        raise ProgramError(f"'{op.name}' cannot run: {error}", position_of(op)) from None


def _convert(op: Operation) -> Value:
    b, previous, result_type = Builder(op), op.prev_op, op.result_types[0]
    operands = b.wrap(op.operands)
    if isinstance(op, arith.ConstantOp):
        result = b.pure(det.ConstantOp, [], result_type, data=_constant_bytes(op))
    elif any(is_stored(operand.type) for operand in operands) and is_stored(result_type):
        _expect_numbers(op)
        element = held_as(det.element_of(result_type))
        result = map_elements(b, operands, result_type, partial(_compute, op, element))
    else:
        result = _compute(op, det.element_of(result_type), *operands)
    if result.type != result_type:
        raise VerifyException(f"expected a result of {result.type}, found {result_type}")
    # `arith` admits types that `det` does not, and `det`'s verifiers say which.
    built = op.prev_op
    while built is not None and built is not previous:
        for each in built.walk():
            each.verify_()
        built = built.prev_op
    replace(op, [result])
    return result


def _expect_numbers(op: Operation) -> None:
    """A buffer holds unsigned and narrow elements as plain integers, which only moves may take."""
    if not isinstance(op, arith.SelectOp | arith.BitcastOp | ScalingOp):
        for each in (*op.operand_types, *op.result_types):
            if det.element_of(each) not in det.BITS:
                raise VerifyException(f"expected elements of a type that det has, found {each}")


def _constant_bytes(op: arith.ConstantOp) -> det.BitsAttr:
    value, element = op.value, det.element_of(op.result.type)
    if isa(value, DenseIntOrFPElementsAttr):
        raw = value.data.data
        return det.BitsAttr(bytes(byte & 1 for byte in raw) if element == i1 else raw)
    if element not in det.BITS or not isa(value, IntegerAttr | FloatAttr):
        raise VerifyException(f"expected a number of a type that det has, found {value}")
    return det.pack_bits([det.number_to_bits(value.value.data, element)], element)


def _compute(op: Operation, element: Attribute, *operands: Value) -> Value:
    mnemonic, b = op.name.removeprefix("arith."), operands[0].builder
    for operand in operands:
        det.expect_lane_type(operand.type)
    if isinstance(op, ScalingOp):
        return lower_scaling(op, *operands)
    if isinstance(op, arith.SelectOp):
        return operands[0].select(*operands[1:])
    if isinstance(op, arith.BitcastOp):
        return operands[0].bitcast(det.with_lanes(element, operands[0].lanes))
    first, *rest = (
        each.cast("extf", f32) if each.element in _HALVES else each for each in operands
    )
    if isinstance(op, arith.CmpiOp):
        return b.compare(arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data], first, *rest)
    if isinstance(op, arith.CmpfOp):
        predicate = arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data]
        if predicate in ("false", "true"):
            return b.constant(predicate == "true", det.with_lanes(i1, first.lanes))
        return b.compare(predicate, first, *rest)
    if isinstance(op, IndexCastUIOp):
        return (first.resize(i64) if element == det.index else first).cast("index_cast", element)
    if mnemonic in det.CAST_OPS:
        return first.cast(mnemonic, element)
    if mnemonic in _COMPOSITES:
        return _COMPOSITES[mnemonic](first, *rest).cast("truncf", element)
    if mnemonic in det.ARITHMETIC_OPS:
        return first.apply(mnemonic, *rest).cast("truncf", element)
    raise VerifyException("expected an op that det has a counterpart of")
