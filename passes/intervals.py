"""What the results of ops on indices lie between, as signed numbers."""

from collections.abc import Callable, Iterable

Interval = tuple[int, int]
"""The least and the greatest value."""

ANY: Interval = -(1 << 63), (1 << 63) - 1


def unless_wrapped(ends: Interval | None) -> Interval:
    return ends if ends is not None and ANY[0] <= ends[0] and ends[1] <= ANY[1] else ANY


def quotient_of(dividend: Interval, divisor: int) -> Interval:
    return (dividend[0] // divisor, dividend[1] // divisor) if dividend[0] >= 0 else ANY


def _remainder(dividend: Interval, divisor: Interval) -> Interval:
    return _at_most_either(dividend, (0, divisor[1] - 1)) if divisor[0] > 0 else ANY


def _at_most_either(*sides: Interval) -> Interval:
    """Of a result that, read as unsigned, exceeds neither side."""
    limits = [greatest for least, greatest in sides if least >= 0]
    return (0, min(limits)) if limits else ANY


def _some_bits_of(*sides: Interval) -> Interval:
    if any(least < 0 for least, _ in sides):
        return ANY
    return 0, (1 << max(greatest for _, greatest in sides).bit_length()) - 1


_RULES: dict[str, Callable[[Interval, Interval], Interval]] = {
    "remui": _remainder,
    "andi": _at_most_either,
    "minui": _at_most_either,
    "ori": _some_bits_of,
    "xori": _some_bits_of,
    "minsi": lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    "maxsi": lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    "select": lambda a, b: (min(a[0], b[0]), max(a[1], b[1])),
}


def result_of(mnemonic: str, operands: Iterable[Interval]) -> Interval:
    """`operands` leaves out the condition of a select, and is read only if there is a rule."""
    return _RULES[mnemonic](*operands) if mnemonic in _RULES else ANY
