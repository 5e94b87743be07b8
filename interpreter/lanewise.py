"""The table of lane-wise ops, which `det` and `arith` share."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ShapedType, i1
from xdsl.ir import Attribute

from ..dialects import det
from ..dialects.diagnostics import Fault
from ..dialects.values import DTYPES
from . import elementary
from .engine import Binder, Kernel
from .floats import Lanes, fma, round_to, select, widen, with_one_nan

Reading = Literal["bits", "signed", "unsigned", "float"]

_DTYPE_BY_ELEMENT = {element: DTYPES[str(element)] for element in det.BITS}


class Row(NamedTuple):
    """Reads the operands as numbers, computes, and wraps or rounds to the result's type.

    An op that reads `bits` converts nothing on either side.
    """

    reads: Reading
    compute: Callable[..., Lanes]
    takes_width: bool = False
    """Whether `compute` is first given the bit width of the result's elements."""


def _division(reads: Reading, divide: Callable[[Lanes, Lanes], Lanes]) -> Row:
    def compute(width: int, a: Lanes, b: Lanes) -> Lanes:
        if np.count_nonzero(b) < b.size:
            raise Fault("division", "expected a nonzero divisor, found 0")
        if reads == "signed" and np.count_nonzero((a == -(1 << (width - 1))) & (b == -1)):
            message = "expected a quotient that fits, found the least integer over -1"
            raise Fault("division", message)
        return divide(a, b)

    return Row(reads, compute, takes_width=True)


def _divide_toward_zero(a: Lanes, b: Lanes) -> Lanes:
    return (a - np.fmod(a, b)) // b


def _divide_upward(a: Lanes, b: Lanes) -> Lanes:
    return a // b + (a % b != 0)


def _shift(reads: Reading, shift: Callable[[Lanes, Lanes], Lanes]) -> Row:
    def compute(width: int, a: Lanes, count: Lanes) -> Lanes:
        if np.count_nonzero((count < 0) | (count >= width)):
            raise Fault("shift", f"expected a shift count below {width}")
        return shift(a, count)

    return Row(reads, compute, takes_width=True)


def _minimum(a: Lanes, b: Lanes) -> Lanes:
    return select(np.isnan(a) | (a < b) | ((a == b) & np.signbit(a)), a, b)


def _maximum(a: Lanes, b: Lanes) -> Lanes:
    return -_minimum(-a, -b)


def _skipping_nan(pick: Callable[[Lanes, Lanes], Lanes]) -> Row:
    def compute(a: Lanes, b: Lanes) -> Lanes:
        return select(np.isnan(a), b, select(np.isnan(b), a, pick(a, b)))

    return Row("float", compute)


def _to_integer(holder: type[np.int64 | np.uint64]) -> Row:
    def compute(width: int, x: Lanes) -> Lanes:
        least = -(1 << (width - 1)) if holder is np.int64 else 0
        # Unlike the greatest integer, the one after it is exact as a float.
        beyond = least + (1 << width)
        truncated = select(np.isnan(x), holder(0), x.astype(holder))
        clamped_below = select(x <= float(least), holder(least), truncated)
        return select(x >= float(beyond), holder(beyond - 1), clamped_below)

    return Row("float", compute, takes_width=True)


def _same(x: Lanes) -> Lanes:
    return x


def _float_comparison(*outcomes: Callable[[Lanes, Lanes], Lanes]) -> Row:
    """A pair is less, equal, greater or unordered; a predicate is a set of those outcomes."""

    def compute(a: Lanes, b: Lanes) -> Lanes:
        holds = np.zeros(a.shape, np.bool_)[()]
        for outcome in outcomes:
            holds = holds | outcome(a, b)
        return holds

    return Row("float", compute)


def _unordered(a: Lanes, b: Lanes) -> Lanes:
    return np.isnan(a) | np.isnan(b)


_LESS, _EQUAL, _GREATER = operator.lt, operator.eq, operator.gt

ROWS: dict[str, Row] = {
    "addi": Row("signed", operator.add),
    "subi": Row("signed", operator.sub),
    "muli": Row("signed", operator.mul),
    "divsi": _division("signed", _divide_toward_zero),
    "divui": _division("unsigned", np.floor_divide),
    "remsi": _division("signed", np.fmod),
    "remui": _division("unsigned", np.mod),
    "floordivsi": _division("signed", np.floor_divide),
    "ceildivsi": _division("signed", _divide_upward),
    "ceildivui": _division("unsigned", _divide_upward),
    "andi": Row("bits", np.bitwise_and),
    "ori": Row("bits", np.bitwise_or),
    "xori": Row("bits", np.bitwise_xor),
    "shli": _shift("signed", np.left_shift),
    "shrui": _shift("unsigned", np.right_shift),
    "shrsi": _shift("signed", np.right_shift),
    "minsi": Row("signed", np.minimum),
    "maxsi": Row("signed", np.maximum),
    "minui": Row("unsigned", np.minimum),
    "maxui": Row("unsigned", np.maximum),
    "addf": Row("float", operator.add),
    "subf": Row("float", operator.sub),
    "mulf": Row("float", operator.mul),
    "divf": Row("float", np.divide),
    "fma": Row("float", fma),
    "sqrt": Row("float", np.sqrt),
    "exp": Row("bits", elementary.exp),
    "log": Row("bits", elementary.log),
    "rsqrt": Row("bits", elementary.rsqrt),
    "pow": Row("bits", elementary.pow),
    "negf": Row("float", operator.neg),
    "absf": Row("float", np.abs),
    "minimumf": Row("float", _minimum),
    "maximumf": Row("float", _maximum),
    "minnumf": _skipping_nan(_minimum),
    "maxnumf": _skipping_nan(_maximum),
    "extsi": Row("signed", _same),
    "extui": Row("unsigned", _same),
    "trunci": Row("signed", _same),
    "index_cast": Row("signed", _same),
    "index_castui": Row("unsigned", _same),
    "extf": Row("float", _same),
    "truncf": Row("float", _same),
    "sitofp": Row("signed", _same),
    "uitofp": Row("unsigned", _same),
    "fptosi": _to_integer(np.int64),
    "fptoui": _to_integer(np.uint64),
    "select": Row("bits", select),
    "cmpi eq": Row("bits", operator.eq),
    "cmpi ne": Row("bits", operator.ne),
    "cmpi slt": Row("signed", operator.lt),
    "cmpi sle": Row("signed", operator.le),
    "cmpi sgt": Row("signed", operator.gt),
    "cmpi sge": Row("signed", operator.ge),
    "cmpi ult": Row("unsigned", operator.lt),
    "cmpi ule": Row("unsigned", operator.le),
    "cmpi ugt": Row("unsigned", operator.gt),
    "cmpi uge": Row("unsigned", operator.ge),
    "cmpf false": _float_comparison(),
    "cmpf oeq": _float_comparison(_EQUAL),
    "cmpf one": _float_comparison(_LESS, _GREATER),
    "cmpf olt": _float_comparison(_LESS),
    "cmpf ole": _float_comparison(_LESS, _EQUAL),
    "cmpf ogt": _float_comparison(_GREATER),
    "cmpf oge": _float_comparison(_GREATER, _EQUAL),
    "cmpf ord": _float_comparison(_LESS, _EQUAL, _GREATER),
    "cmpf ueq": _float_comparison(_unordered, _EQUAL),
    "cmpf une": _float_comparison(_unordered, _LESS, _GREATER),
    "cmpf ult": _float_comparison(_unordered, _LESS),
    "cmpf ule": _float_comparison(_unordered, _LESS, _EQUAL),
    "cmpf ugt": _float_comparison(_unordered, _GREATER),
    "cmpf uge": _float_comparison(_unordered, _GREATER, _EQUAL),
    "cmpf uno": _float_comparison(_unordered),
    "cmpf true": _float_comparison(_unordered, _LESS, _EQUAL, _GREATER),
}


def dtype_of(value_type: Attribute) -> np.dtype[Any]:
    """The NumPy type of a scalar, or of the elements of a vector or buffer."""
    return _DTYPE_BY_ELEMENT[det.element_of(value_type)]


def as_signed(x: Lanes) -> Lanes:
    """Integers are held as signed, except `i1`, whose set bit is worth −1."""
    return -x.astype(np.int8) if x.dtype == np.bool_ else x


def _low_bit(x: Lanes) -> Lanes:
    return x if x.dtype == np.bool_ else (x & 1) != 0


def _reader(reads: Reading, source: Attribute) -> Callable[[Lanes], Lanes]:
    if reads == "unsigned":
        return operator.methodcaller("astype", np.dtype(f"u{det.element_bytes(source)}"))
    if reads == "float":
        return widen if det.BITS[source] < 32 else _same
    return as_signed if source == i1 else _same


def _writer(target: Attribute, is_in_type: bool) -> Callable[[Lanes], Lanes]:
    if target in det.FLOAT_BITS:
        return with_one_nan if is_in_type else partial(round_to, dtype_of(target))
    if is_in_type:
        return _same
    return _low_bit if target == i1 else operator.methodcaller("astype", dtype_of(target))


def row_kernel(key: str, source_type: Attribute, result_type: Attribute) -> Kernel:
    """A row of the table, for operands and a result of these types."""
    reads, compute, takes_width = ROWS[key]
    if reads == "bits":
        return compute
    source, target = det.element_of(source_type), det.element_of(result_type)
    if takes_width:
        compute = partial(compute, det.BITS[target])
    read = _reader(reads, source)
    write = _writer(target, is_in_type=read is _same and source == target)
    if read is not _same:
        return lambda *operands: write(compute(*map(read, operands)))
    if write is not _same:
        return lambda *operands: write(compute(*operands))
    return compute


def bitcast_kernel(result_type: Attribute) -> Kernel:
    dtype = dtype_of(result_type)
    lanes = slice(None) if isinstance(result_type, ShapedType) else 0

    def bitcast(x: Lanes) -> Lanes:
        return np.frombuffer(x.tobytes(), dtype)[lanes]

    return bitcast


def _bind(op: det.LanewiseOp) -> Kernel:
    if isinstance(op, det.BitcastOp):
        return bitcast_kernel(op.result.type)
    key = f"{op.mnemonic} {op.predicate.data}" if isinstance(op, det.CompareOp) else op.mnemonic
    return row_kernel(key, op.operands[-1].type, op.result.type)


BINDERS: dict[str, Binder] = {
    op_type.name: _bind for op_type in det.Det.operations if issubclass(op_type, det.LanewiseOp)
}
