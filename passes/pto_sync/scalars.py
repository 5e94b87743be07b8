"""What the integer ops of `arith` compute, as symbols."""

import operator
from collections.abc import Callable, Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType
from xdsl.ir import Attribute, Operation

from ...dialects.pto_machine.layouts import Number
from .proofs import Facts, is_nonnegative
from .symbols import (
    Atom,
    at_least_zero,
    is_tame,
    maximum,
    replace,
    signed_range,
    unwrapped,
    wrapped,
)

_RING: dict[str, Callable[[Number, Number], Number]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
}
_LOGIC: dict[str, Callable[[Number, Number], Number]] = {
    "andi": operator.mul,
    "ori": lambda a, b: a + b - a * b,
    "xori": lambda a, b: a + b - a * b * 2,
}
_UNSIGNED = ("divui", "remui", "ceildivui", "shrui", "minui", "maxui")


def bits_of(value_type: Attribute) -> int | None:
    """None unless it is an integer."""
    if isinstance(value_type, IntegerType):
        return value_type.bitwidth
    return 64 if isinstance(value_type, IndexType) else None


def select(condition: Number, chosen: Number, other: Number) -> Number:
    return other + condition * (chosen - other)


def compute(op: Operation, operands: Sequence[Number], facts: Facts) -> Number | None:
    """The result of an op on integers, if symbols can express it."""
    bits = bits_of(op.results[0].type)
    assert bits
    if isinstance(op, arith.ConstantOp):
        return wrapped(op.value.value.data, bits) if isinstance(op.value, IntegerAttr) else None
    found = _result(op, op.name.removeprefix("arith."), operands, bits, facts)
    return found if found is None or is_tame(found) else None


def _result(
    op: Operation, name: str, operands: Sequence[Number], bits: int, facts: Facts
) -> Number | None:
    from_bits = bits_of(op.operands[-1].type) or 64
    if name == "select":
        return select(*operands)
    if name == "extui":
        return operands[0] + (1 - _test(operands[0], facts)) * (1 << from_bits)
    if name in ("index_cast", "extsi", "trunci"):
        signed = -operands[0] if from_bits == 1 else operands[0]
        return signed if bits >= from_bits else _fitted(signed, bits, facts)
    if len(operands) != 2:
        return None
    if name in _RING:
        return _fitted(_RING[name](*operands), bits, facts)
    a, b = (_exact(operand, facts) for operand in operands)
    if isinstance(op, arith.CmpiOp):
        return _compare(
            arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data], a, b, from_bits, facts
        )
    if name in _LOGIC:
        return _bitwise(name, a, b, facts)
    if bits == 1 or (name in _UNSIGNED and not all(is_nonnegative(each, facts) for each in (a, b))):
        return None
    if name[:3] in ("max", "min"):
        return _greater(a, b, facts) if name[:3] == "max" else -_greater(-a, -b, facts)
    if not isinstance(b, int):
        return None
    if name[:2] == "sh" and 0 <= b < bits:
        return _fitted(a * (1 << b), bits, facts) if name == "shli" else a // (1 << b)
    return _divided(name[:-2], a, b, facts) if b > 0 else None


def _fitted(number: Number, bits: int, facts: Facts) -> Number:
    if bits == 1:
        return number % 2
    return number if _fits(number, bits, facts) else wrapped(number, bits)


def _fits(number: Number, bits: int, facts: Facts) -> bool:
    low, high = signed_range(bits)
    return is_nonnegative(high - number, facts) and is_nonnegative(number - low, facts)


def _exact(number: Number, facts: Facts) -> Number:
    """Inside a loop or branch, a value from outside may be known not to have wrapped."""

    def plain(atom: Atom) -> Number | None:
        is_plain = atom.kind == "wrap" and _fits(atom.operands[0], atom.operands[1], facts)
        return atom.operands[0] if is_plain else None

    return replace(number, plain)


def _test(number: Number, facts: Facts) -> Number:
    if is_nonnegative(number, facts):
        return 1
    return 0 if is_nonnegative(-number - 1, facts) else at_least_zero(number)


def _greater(a: Number, b: Number, facts: Facts) -> Number:
    if is_nonnegative(a - b, facts):
        return a
    return b if is_nonnegative(b - a, facts) else maximum(a, b)


def _compare(predicate: str, a: Number, b: Number, bits: int, facts: Facts) -> Number:
    if predicate in ("eq", "ne"):
        is_equal = _test(a - b, facts) - _test(a - b - 1, facts)
        return is_equal if predicate == "eq" else 1 - is_equal
    if predicate[0] == "u":
        a, b = (each + (1 - _test(each, facts)) * (1 << bits) for each in (a, b))
    elif bits == 1:
        a, b = -a, -b
    return _test((a - b if predicate[1] == "g" else b - a) - (predicate[2] == "t"), facts)


def _bitwise(name: str, a: Number, b: Number, facts: Facts) -> Number | None:
    if isinstance(a, int) and isinstance(b, int):
        return {"andi": a & b, "ori": a | b, "xori": a ^ b}[name]
    if all(is_nonnegative(side, facts) for side in (a, b, 1 - a, 1 - b)):
        return _LOGIC[name](a, b)
    number, mask = (b, a) if isinstance(a, int) else (a, b)
    is_low_bits = name == "andi" and isinstance(mask, int) and mask >= 0 and mask & mask + 1 == 0
    return unwrapped(number, mask.bit_length()) % (mask + 1) if is_low_bits else None


def _divided(name: str, a: Number, divisor: int, facts: Facts) -> Number | None:
    is_negative = 1 - _test(a, facts)
    match name:
        case "floordiv":
            return a // divisor
        case "ceildiv":
            return (a + (divisor - 1)) // divisor
        case "div":
            return (a + is_negative * (divisor - 1)) // divisor
        case "rem":
            return a % divisor - is_negative * at_least_zero(a % divisor - 1) * divisor
        case _:
            return None
