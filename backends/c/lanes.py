"""Constants, lane-wise ops and the ops across lanes.

Each op is one expression. Where C's vector operators cannot say it, a loop applies it to each lane.
"""

import math
from collections.abc import Generator, Sequence
from contextlib import contextmanager

from xdsl.dialects.builtin import f32, i1
from xdsl.ir import Attribute, SSAValue

from ...dialects import det
from ..checks import DIVISOR_NOT_ZERO, QUOTIENT_FITS, shift_below
from ..nans import cannot_be_nan
from .function import FunctionEmitter, Rule
from .memory import emit_tensor_constant
from .text import comment, integer_literal
from .types import held_bits, held_lanes, is_float, scalar_type

# Operands are a, b and c, or sa and sb when read as signed. `wide` keeps a scalar of 16 bits from
# being promoted to int, where a product could overflow. `f` ends the names of float functions.
_FOR_VECTORS_TOO = {
    **{"addi": "{a} + {b}", "subi": "{a} - {b}", "muli": "{wide}{a} * {b}"},
    **{"andi": "{a} & {b}", "ori": "{a} | {b}", "xori": "{a} ^ {b}"},
    **{"shli": "{a} << {b}", "shrui": "{a} >> {b}", "shrsi": "({type})({sa} >> {sb})"},
    **{"addf": "{a} + {b}", "subf": "{a} - {b}", "mulf": "{a} * {b}", "divf": "{a} / {b}"},
    "negf": "-{a}",
}
_EXPRESSIONS = _FOR_VECTORS_TOO | {
    **{"divsi": "{sa} / {sb}", "divui": "{a} / {b}", "remsi": "{sa} % {sb}", "remui": "{a} % {b}"},
    **{"minsi": "{sa} < {sb} ? {a} : {b}", "maxsi": "{sa} > {sb} ? {a} : {b}"},
    **{"minui": "{a} < {b} ? {a} : {b}", "maxui": "{a} > {b} ? {a} : {b}"},
    "minimumf": "{a} < {b} || {a} != {a} || ({a} == {b} && __builtin_signbit({a})) ? {a} : {b}",
    "maximumf": "{a} > {b} || {a} != {a} || ({a} == {b} && __builtin_signbit({b})) ? {a} : {b}",
    "fma": "__builtin_fma{f}({a}, {b}, {c})",
    **{"sqrt": "__builtin_sqrt{f}({a})", "absf": "__builtin_fabs{f}({a})"},
    **dict.fromkeys(("extsi", "index_cast", "sitofp"), "({type}){sa}"),
    **dict.fromkeys(("extui", "trunci", "uitofp", "extf", "truncf"), "({type}){a}"),
    "select": "{a} ? {b} : {c}",
}
_ORDERS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_INTEGER_PREDICATES = {
    **{"eq": "{a} == {b}", "ne": "{a} != {b}"},
    **{f"s{name}": f"{{sa}} {operator} {{sb}}" for name, operator in _ORDERS.items()},
    **{f"u{name}": f"{{a}} {operator} {{b}}" for name, operator in _ORDERS.items()},
}
_ORDERED = {
    **{f"o{name}": f"{{a}} {operator} {{b}}" for name, operator in _ORDERS.items()},
    **{"oeq": "{a} == {b}", "one": "{a} < {b} || {a} > {b}", "ord": "{a} == {a} && {b} == {b}"},
}
_NEGATIONS = {
    **{"ult": "oge", "ule": "ogt", "ugt": "ole", "uge": "olt"},
    **{"ueq": "one", "une": "oeq", "uno": "ord"},
}
_FLOAT_PREDICATES = _ORDERED | {name: f"!({_ORDERED[other]})" for name, other in _NEGATIONS.items()}


@contextmanager
def each_lane(f: FunctionEmitter, value: SSAValue, first: int = 0) -> Generator[None]:
    """Repeats one statement for each lane of a vector, and leaves it alone for a scalar."""
    if (lanes := det.lanes_of(value.type)) is None:
        yield
        return
    f.lines.add(f"for (int lane = {first}; lane < {lanes}; lane++)")
    with f.lines.indented():
        yield


def lane_of(f: FunctionEmitter, value: SSAValue) -> str:
    return f[value] if det.lanes_of(value.type) is None else f"{f[value]}[lane]"


def _fill(
    f: FunctionEmitter, template: str, operands: Sequence[str], source: Attribute, target: Attribute
) -> str:
    """`source` and `target` are the types of the operands and of the result."""
    sign = f"({f.types.integers(source, signed=True)}){'-' if source == i1 else ''}"
    return template.format(
        **dict(zip("abc", operands, strict=False)),
        **{f"s{name}": sign + operand for name, operand in zip("ab", operands, strict=False)},
        wide="1u * " if det.BITS.get(source) == 16 else "",
        f="f" if source == f32 else "",
        type=f.types.of(target),
    )


def _in_range(expression: str, element: Attribute) -> str:
    return f"({expression}) & 1" if element == i1 else expression


def _by_lane(f: FunctionEmitter, op: det.LanewiseOp, template: str) -> None:
    source, target = det.element_of(op.operands[0].type), det.element_of(op.result.type)
    expression = _fill(f, template, [lane_of(f, each) for each in op.operands], source, target)
    if isinstance(op, det.ArithmeticOp | det.CastOp):
        expression = _in_range(expression, target)
    if det.lanes_of(op.result.type) is None:
        f.define(op.result, expression)
        return
    f.define(op.result, "{0}")
    with each_lane(f, op.result):
        f.lines.add(f"{lane_of(f, op.result)} = {expression};")


def _bitcast(f: FunctionEmitter, expression: str, source: str, target: Attribute) -> str:
    if source == (c_type := f.types.of(target)):
        return expression
    return f"T81_BITCAST({c_type}, {source}, {expression})"


def _make_nan_the_one(f: FunctionEmitter, op: det.LanewiseOp) -> None:
    """On the bits, since compilers feel free to take one NaN for another."""
    value_type = op.result.type
    if is_float(value_type) and op.result in f.module.exposed and not cannot_be_nan(op):
        element = det.element_of(value_type)
        bits, integers = f.names.numbered("bits"), f.types.integers(value_type)
        infinity, nan = (det.number_to_bits(each, element) for each in (math.inf, math.nan))
        magnitude = (1 << det.BITS[element] - 1) - 1
        value = f"T81_BITCAST({integers}, {f.types.of(value_type)}, {f[op.result]})"
        is_nan = f"({bits} & {magnitude:#x}) > {infinity:#x}"
        mask = f"({integers})({is_nan})" if det.lanes_of(value_type) else f"-({integers})({is_nan})"
        f.lines.add(
            f"{integers} {bits} = {value};",
            f"{bits} ^= ({bits} ^ {nan:#x}) & {mask};",
            f"{f[op.result]} = {_bitcast(f, bits, integers, value_type)};",
        )


def _check_operands(f: FunctionEmitter, op: det.ArithmeticOp) -> None:
    left, right = (lane_of(f, each) for each in op.inputs)
    width = det.BITS[det.element_of(op.result.type)]
    checks = {DIVISOR_NOT_ZERO: f"{right} == 0"}
    if op.mnemonic in det.SHIFTS:
        checks = {shift_below(width): f"{right} >= {width}"}
    elif op.mnemonic.endswith("si"):
        least, minus_one = integer_literal(1 << width - 1), integer_literal((1 << width) - 1)
        checks[QUOTIENT_FITS] = f"{left} == {least} && {right} == {minus_one}"
    for check, fails in checks.items():
        with each_lane(f, op.result):
            f.fault_if(fails, op, check)


def _fills_a_vector(value_type: Attribute) -> bool:
    lanes = det.lanes_of(value_type)
    return lanes is not None and lanes == held_lanes(lanes) and det.element_of(value_type) != i1


def _emit_arithmetic(f: FunctionEmitter, op: det.ArithmeticOp) -> None:
    value_type, template = op.result.type, _EXPRESSIONS[op.mnemonic]
    if op.may_fault():
        _check_operands(f, op)
    if op.mnemonic in _FOR_VECTORS_TOO and _fills_a_vector(value_type):
        f.define(op.result, _fill(f, template, f.flat(*op.inputs), value_type, value_type))
    else:
        _by_lane(f, op, template)
    _make_nan_the_one(f, op)


def _saturating(op: det.CastOp) -> str:
    width, is_signed = det.BITS[det.element_of(op.result.type)], op.mnemonic == "fptosi"
    least, end = (-(1 << width - 1), 1 << width - 1) if is_signed else (0, 1 << width)
    low, high = (integer_literal(each % (1 << width)) for each in (least, end - 1))
    inside = f"(int{held_bits(op.result.type)}_t){{a}}" if is_signed else "{a}"
    edges = f"{{a}} <= {least}.0{{f}} ? {low} : {{a}} >= {end}.0{{f}} ? {high}"
    return f"{{a}} != {{a}} ? 0 : {edges} : ({{type}}){inside}"


def _emit_cast(f: FunctionEmitter, op: det.CastOp) -> None:
    if op.mnemonic == "bitcast":
        f.define(op.result, _bitcast(f, f[op.input], f.types.of(op.input.type), op.result.type))
        return
    saturates = op.mnemonic in ("fptosi", "fptoui")
    _by_lane(f, op, _saturating(op) if saturates else _EXPRESSIONS[op.mnemonic])
    if op.mnemonic in ("extf", "truncf"):
        _make_nan_the_one(f, op)


def _emit_compare(f: FunctionEmitter, op: det.CompareOp) -> None:
    predicates = _FLOAT_PREDICATES if isinstance(op, det.CmpfOp) else _INTEGER_PREDICATES
    _by_lane(f, op, predicates[op.predicate.data])


def _emit_select(f: FunctionEmitter, op: det.SelectOp) -> None:
    _by_lane(f, op, _EXPRESSIONS["select"])


def _from_bits(f: FunctionEmitter, bits: str, value_type: Attribute) -> str:
    """The same bits in every lane. Adding to integer zeros is how C spreads a scalar."""
    integers = f.types.integers(value_type)
    if det.lanes_of(value_type) is None:
        return _bitcast(f, bits, integers, value_type)
    spread = f"({integers}){{0}} + {bits}"
    return f"({f.types.of(value_type)})({spread})" if is_float(value_type) else spread


def _emit_constant(f: FunctionEmitter, op: det.ConstantOp) -> None:
    value_type, patterns = op.result.type, op.patterns()
    if not det.is_lane_type(value_type):
        emit_tensor_constant(f, op)
        return
    c_type, literals = f.types.of(value_type), [integer_literal(bits) for bits in patterns]
    if len(patterns) > 1:
        cast = f"({c_type})({f.types.integers(value_type)})" if is_float(value_type) else ""
        f.lines.add_list(f"{c_type} {f.name(op.result)} = {cast}{{", literals, "};")
        return
    number = det.bits_to_number(patterns[0], op.element)
    note = f"  {comment(str(number))}" if op.element in det.FLOAT_BITS else ""
    name = f.name(op.result, "c" if note else f"c{number}")
    f.lines.add(f"{c_type} {name} = {_from_bits(f, literals[0], value_type)};{note}")


def _emit_broadcast(f: FunctionEmitter, op: det.BroadcastOp) -> None:
    bits, scalar = f[op.scalar], op.scalar.type
    if is_float(scalar):
        bits = f"T81_BITCAST({f.types.integers(scalar)}, {scalar_type(scalar)}, {bits})"
    f.define(op.result, _from_bits(f, bits, op.result.type))


def _emit_extract(f: FunctionEmitter, op: det.ExtractOp) -> None:
    f.define(op.result, f"{f[op.vector]}[{op.lane.data}]")


def _emit_shuffle(f: FunctionEmitter, op: det.ShuffleOp) -> None:
    lanes, picks = det.lanes_of(op.first.type) or 1, op.picks.get_values()
    held = [pick // lanes * held_lanes(lanes) + pick % lanes for pick in picks]
    held += [0] * (held_lanes(len(picks)) - len(picks))
    opening = f"{f.types.of(op.result.type)} {f.name(op.result)} = __builtin_shufflevector("
    f.lines.add_list(opening, [*f.flat(*op.operands), *map(str, held)], ");")


def _emit_reduce(f: FunctionEmitter, op: det.ReduceOp) -> None:
    """Only integer reductions get here, and for those every order gives the same bits."""
    total, element = f.define(op.result, f"{f[op.vector]}[0]"), op.result.type
    step = _fill(f, _EXPRESSIONS[op.kind.data], [total, lane_of(f, op.vector)], element, element)
    with each_lane(f, op.vector, first=1):
        f.lines.add(f"{total} = {_in_range(step, element)};")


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
