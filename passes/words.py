"""Any scalar or lane as the bits of an `i64`."""

from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute

from ..dialects import det
from .value import Value


def to_word(value: Value) -> Value:
    if value.element == det.index:
        return value.cast("index_cast", i64)
    return value.bitcast(det.with_lanes(_integer_like(value.element), value.lanes)).resize(i64)


def from_word(word: Value, scalar: Attribute) -> Value:
    if scalar == det.index:
        return word.cast("index_cast", scalar)
    return word.resize(_integer_like(scalar)).bitcast(scalar)


def _integer_like(scalar: Attribute) -> Attribute:
    return next(each for each, bits in det.INTEGER_BITS.items() if bits == det.BITS[scalar])
