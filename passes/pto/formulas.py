"""What each pointwise op makes of the elements in one place, apart from any loop."""

from collections.abc import Callable
from functools import partial

from xdsl.dialects.builtin import f32, f64, i32, i64

from ...dialects import det
from ...dialects.formats import F32, F64
from ..codes import F32_SIGN
from ..value import Value
from .numbers import Number
from .rounding import round_to_step
from .strips import across

Formula = Callable[..., Number]

_QUOTIENT_BITS = 20
"""So few that f64 gets the quotient's integer part right, and its product with an f32 exactly."""
_DIVISION_STEPS = (F32.emax - F32.unit_exponent) // _QUOTIENT_BITS + 1
_EXP_IS_ZERO_BELOW = -104.0
"""That power is under half of the least f32."""


def _apply(operation: str, a: Number, *others: Number) -> Number:
    return a.apply(operation, *others)


def _elementary(function: str, a: Number) -> Number:
    return a.elementary(function)


def _exp(a: Number) -> Number:
    """A masked softmax has long stretches of −Inf, which need no arithmetic."""
    is_needed = across((~(a.wide < _EXP_IS_ZERO_BELOW)).cast("extsi", i32), "ori").ne(0)
    zero = a.constant(0).held
    (power,) = zero.builder.branch(is_needed, lambda: [a.elementary("exp").held], lambda: [zero])
    return a.holding(power)


def _with_sign_of(magnitudes: Value, numbers: Value) -> Value:
    return (magnitudes.bits_as(i32) | (numbers.bits_as(i32) & F32_SIGN)).bits_as(f32)


def _fmod(a: Number, b: Number) -> Number:
    """For floats, an exact long division."""
    if not a.is_float:
        return a.apply("rem", b)
    rest, divisor = (each.wide.apply("absf").cast("extf", f64) for each in (a, b))

    def reduce(_: Value, rest: Value, unit: Value) -> list[Value]:
        reduced = rest - round_to_step(rest / unit, 1.0, "TRUNC") * unit
        return [(rest < unit).select(rest, reduced), unit * 2.0**-_QUOTIENT_BITS]

    # A quotient has one bit more than the exponents differ by, at most.
    excess = (rest.bits_as(i64) >> F64.fraction_bits) - (divisor.bits_as(i64) >> F64.fraction_bits)
    most = across(excess.resize(i32), "maxsi").max(0)
    more_steps = (most // _QUOTIENT_BITS).min(_DIVISION_STEPS - 1).resize(i64)
    scale = ((more_steps * _QUOTIENT_BITS + F64.bias) << F64.fraction_bits).bits_as(f64)
    steps = more_steps.cast("index_cast", det.index) + 1
    rest, _ = rest.builder.fold(steps, [rest, divisor * scale], reduce)
    return a.like(_with_sign_of(rest.cast("truncf", f32), a.wide)).settled


def _remainder(a: Number, b: Number) -> Number:
    rest, zero = _fmod(a, b), a.constant(0)
    signs_differ = rest.compare("lt", zero) ^ b.compare("lt", zero)
    if a.is_float:
        zero = a.like(_with_sign_of(zero.wide, b.wide))
    return zero.where(rest.compare("eq", zero), rest.apply("add", b).where(signs_differ, rest))


def _power(a: Number, b: Number) -> Number:
    if a.is_float:
        return a.elementary("pow", b)

    def square_and_multiply(_: Value, power: Value, base: Value, bits: Value) -> list[Value]:
        return [(bits & 1).eq(0).select(power, power * base), base * base, bits >> 1]

    start, zero = [a.constant(1).held, a.held, b.held], a.constant(0)
    power, *_ = a.held.builder.fold(det.BITS[a.held.element], start, square_and_multiply)
    is_fraction = b.compare("lt", zero) & a.held.ne(1) & a.held.ne(-1)
    return zero.where(is_fraction, a.holding(power))


def _negate(a: Number) -> Number:
    return a.apply("negf") if a.is_float else a.holding(0 - a.held)


def _relu(a: Number) -> Number:
    return a.apply("max", a.constant(0))


_UNARY: dict[str, Callable[[Number], Number]] = {
    **{name: partial(_elementary, name) for name in ("log", "rsqrt")},
    "exp": _exp,
    "sqrt": partial(_apply, "sqrt"),
    "neg": _negate,
    "abs": lambda a: a.apply("absf") if a.is_float else a.apply("max", _negate(a)),
    "not": lambda a: a.holding(~a.held),
    "recip": lambda a: a.like(1.0 / a.wide),
    "relu": _relu,
}
_BINARY: dict[str, Callable[[Number, Number], Number]] = {
    **{name: partial(_apply, name) for name in ("add", "sub", "mul", "div", "max", "min", "shr")},
    **{name: partial(_apply, f"{name}i") for name in ("and", "or", "xor", "shl")},
    "fmod": _fmod,
    "rem": _remainder,
    "pow": _power,
    "prelu": lambda a, b: a.where(a.wide > 0.0, a.apply("mul", b)),
    "addrelu": lambda a, b: _relu(a.apply("add", b)),
    "expdif": lambda a, b: _exp(a.apply("sub", b)),
}
_TERNARY: dict[str, Callable[[Number, Number, Number], Number]] = {
    "addc": lambda a, b, c: a.apply("add", b).apply("add", c),
    "subc": lambda a, b, c: a.apply("sub", b).apply("add", c),
}
FORMULAS: dict[str, Formula] = {**_UNARY, **_BINARY, **_TERNARY}

FAULTING = ("div", "fmod", "rem", "shl", "shr")
"""On integers, these can fault, by their last operand."""
