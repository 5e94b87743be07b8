"""Constants, lane-wise ops and the ops across lanes."""

import math

from xdsl.dialects.builtin import IntegerType, i64
from xdsl.ir import Attribute

from ...dialects import det
from ..checks import DIVISOR_NOT_ZERO, QUOTIENT_FITS, shift_below
from ..nans import cannot_be_nan
from .function import FunctionEmitter, Rule, Typed, names_of
from .memory import emit_tensor_constant
from .types import held, shaped, type_of

_IN_MATH = ("fma", "sqrt", "absf")
_REDUCTIONS = {"addi": "add", "muli": "mul", "andi": "and", "ori": "or", "xori": "xor"}


def _emit_constant(f: FunctionEmitter, op: det.ConstantOp) -> None:
    if det.is_lane_type(op.result.type):
        f[op.result] = f.constant(op.patterns(), op.element, det.lanes_of(op.result.type))
    else:
        emit_tensor_constant(f, op)


def _define(f: FunctionEmitter, op: det.LanewiseOp, value: Typed) -> None:
    """NaNs are made the one on their bits, since compilers feel free to take one for another."""
    element, lanes = det.element_of(op.result.type), det.lanes_of(op.result.type)
    if element in det.FLOAT_BITS and op.result in f.module.exposed and not cannot_be_nan(op):
        integer = IntegerType(det.BITS[element])
        infinity, nan = (det.number_to_bits(each, element) for each in (math.inf, math.nan))
        bits = f.convert("arith.bitcast", value, shaped(integer, lanes))
        magnitude = f.arith(
            "andi", bits, f.constant((1 << integer.bitwidth - 1) - 1, integer, lanes)
        )
        is_nan = f.compare("ugt", magnitude, f.constant(infinity, integer, lanes))
        bits = f.select(is_nan, f.constant(nan, integer, lanes), bits)
        value = f.convert("arith.bitcast", bits, value.type)
    f[op.result] = value


def _check_operands(f: FunctionEmitter, op: det.ArithmeticOp, left: Typed, right: Typed) -> None:
    element, lanes = det.element_of(op.result.type), det.lanes_of(op.result.type)
    width = det.BITS[element]

    def differs(value: Typed, number: int) -> Typed:
        return f.compare("ne", value, f.constant(number, element, lanes))

    if op.mnemonic in det.SHIFTS:
        f.require(
            f.compare("ult", right, f.constant(width, element, lanes)), op, shift_below(width)
        )
        return
    f.require(differs(right, 0), op, DIVISOR_NOT_ZERO)
    if op.mnemonic.endswith("si"):
        fits = f.arith("ori", differs(left, 1 << width - 1), differs(right, -1))
        f.require(fits, op, QUOTIENT_FITS)


def _emit_arithmetic(f: FunctionEmitter, op: det.ArithmeticOp) -> None:
    operands, value_type = f.flat(*op.inputs), type_of(op.result.type)
    if op.may_fault():
        _check_operands(f, op, *operands)
    dialect = "math" if op.mnemonic in _IN_MATH else "arith"
    text = f"{dialect}.{op.mnemonic} {names_of(operands)} : {value_type}"
    _define(f, op, f.define(text, value_type, op.result.name_hint))


def _sized(value_type: Attribute) -> Attribute:
    """The element, with i64 for `index`, which few upstream casts take."""
    return i64 if (element := det.element_of(value_type)) == det.index else held(element)


def _emit_cast(f: FunctionEmitter, op: det.CastOp) -> None:
    source, target = _sized(op.input.type), _sized(op.result.type)
    source_lanes, lanes = det.lanes_of(op.input.type), det.lanes_of(op.result.type)
    value = f.convert("arith.index_cast", f[op.input], shaped(source, source_lanes))
    if op.mnemonic == "bitcast" and source_lanes != lanes:
        value = f.convert("vector.broadcast", value, shaped(source, source_lanes or 1))
        value = f.convert("vector.bitcast", value, shaped(target, lanes or 1))
        value = value if lanes else f.lane(value, 0, target)
    elif op.mnemonic in ("fptosi", "fptoui"):
        value = _saturating(f, op, value, target)
    else:
        resize = "trunci" if det.BITS[target] < det.BITS[source] else "extsi"
        mnemonic = resize if op.mnemonic == "index_cast" else op.mnemonic
        value = f.convert(f"arith.{mnemonic}", value, shaped(target, lanes))
    f[op.result] = f.convert("arith.index_cast", value, type_of(op.result.type))
    if op.mnemonic in ("extf", "truncf"):
        _define(f, op, value)


def _saturating(f: FunctionEmitter, op: det.CastOp, value: Typed, target: Attribute) -> Typed:
    source, lanes, width = _sized(op.input.type), det.lanes_of(op.input.type), det.BITS[target]
    least, end = (-(1 << width - 1), 1 << width - 1) if op.mnemonic == "fptosi" else (0, 1 << width)
    result = f.convert(f"arith.{op.mnemonic}", value, shaped(target, lanes))
    for predicate, bound, instead in (("ole", least, least), ("oge", end, end - 1), ("uno", 0, 0)):
        edge = f.constant(det.number_to_bits(float(bound), source), source, lanes)
        beyond = f.compare(predicate, value, edge, "cmpf")
        result = f.select(beyond, f.constant(instead, target, lanes), result)
    return result


def _emit_compare(f: FunctionEmitter, op: det.CompareOp) -> None:
    kind = op.name.removeprefix("det.")
    f[op.result] = f.compare(op.predicate.data, f[op.lhs], f[op.rhs], kind)


def _emit_select(f: FunctionEmitter, op: det.SelectOp) -> None:
    f[op.result] = f.select(*f.flat(*op.operands))


def _emit_broadcast(f: FunctionEmitter, op: det.BroadcastOp) -> None:
    f[op.result] = f.convert("vector.broadcast", f[op.scalar], type_of(op.result.type))


def _emit_extract(f: FunctionEmitter, op: det.ExtractOp) -> None:
    f[op.result] = f.lane(f[op.vector], op.lane.data, held(op.result.type))


def _emit_shuffle(f: FunctionEmitter, op: det.ShuffleOp) -> None:
    first, second = f.flat(*op.operands)
    text = (
        f"vector.shuffle {first}, {second} {[*op.picks.get_values()]} : {first.type}, {second.type}"
    )
    f[op.result] = f.define(text, type_of(op.result.type))


def _emit_reduce(f: FunctionEmitter, op: det.ReduceOp) -> None:
    """Only integer reductions get here, and for those every order gives the same bits."""
    vector, element, kind = (
        f[op.vector],
        op.result.type,
        _REDUCTIONS.get(op.kind.data, op.kind.data),
    )
    text = f"vector.reduction <{kind}>, {vector} : {vector.type} into {element}"
    f[op.result] = f.define(text, str(element))


RULES: dict[type, Rule] = {
    det.ConstantOp: _emit_constant,
    det.ArithmeticOp: _emit_arithmetic,
    det.CastOp: _emit_cast,
    det.CompareOp: _emit_compare,
    det.SelectOp: _emit_select,
    det.BroadcastOp: _emit_broadcast,
    det.ExtractOp: _emit_extract,
    det.ShuffleOp: _emit_shuffle,
    det.ReduceOp: _emit_reduce,
}
