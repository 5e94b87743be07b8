"""From one element type to another, for scalars and vectors alike."""

from xdsl.dialects.builtin import f32, f64, i8, i32, i64

from ...dialects import det
from ...dialects.pto import element_name
from ..exact import sum_to_odd
from ..value import Value
from .elements import integer_range, is_float, is_unsigned, narrow, widen
from .operands import INTEGERS_BY_BYTES, Operands
from .rounding import TO_EVEN, round_to_step

_LOW_WORD = (1 << 32) - 1


def convert(
    held: Value, source: str, target: str, mode: str = "RINT", saturates: bool = False
) -> Value:
    """Rounds once. Unless it saturates, an integer wraps. To the same type it is a copy."""
    if source == target:
        return held
    numbers = widen(held, source)
    if is_float(target):
        if not is_float(source):
            numbers = _as_float(numbers, is_unsigned(source), target == "f32" and mode in TO_EVEN)
        return narrow(numbers, target, mode, saturates)
    if is_float(source):
        source = "i32" if integer_range(target)[1] < 1 << 31 else "i64"
        integral = numbers if mode == "TRUNC" else round_to_step(numbers, 1.0, mode)
        numbers = integral.cast("fptosi", i32 if source == "i32" else i64)
    return narrow(_as_integer(numbers, source, target, saturates), target)


def scalar_as(x: Operands, role: str, element: str) -> Value:
    """As in C, a float truncates to an integer, which wraps."""
    value, written = x.scalar(role), x.op.roles[role].type
    if written == det.index:
        value, source = value.cast("index_cast", i64), "i64"
    elif det.BITS[value.type] == 1:
        value, source = value.resize(i8), "ui8"
    else:
        source = element_name(written)
    return convert(value, source, element, "RINT" if is_float(element) else "TRUNC")


def _as_float(integers: Value, unsigned: bool, may_round: bool) -> Value:
    """A float that rounds to any narrower type as the integer would, unless it `may_round` now."""
    cast, bits = "uitofp" if unsigned else "sitofp", det.BITS[integers.element]
    if may_round or bits <= 16:
        return integers.cast(cast, f32)
    if bits == 32:
        return integers.cast(cast, f64)
    high, low = (integers & mask for mask in (~_LOW_WORD, _LOW_WORD))
    return sum_to_odd(high.cast(cast, f64), low.cast("sitofp", f64))


def _as_integer(integers: Value, source: str, target: str, saturates: bool) -> Value:
    (low, high), (least, greatest) = integer_range(source), integer_range(target)
    if saturates and low < least:
        integers = integers.max(least)
    if saturates and high > greatest:
        integers = integers.apply("minui" if is_unsigned(source) else "minsi", greatest)
    held = INTEGERS_BY_BYTES[((greatest - least).bit_length() + 7) // 8]
    extends = not is_unsigned(source) and det.BITS[held] > det.BITS[integers.element]
    return integers.cast("extsi", held) if extends else integers.resize(held)
