"""The coefficients behind `det.exp` and `det.log`, derived in arithmetic that no system varies."""

from collections.abc import Callable, Sequence
from decimal import Context, Decimal
from fractions import Fraction
from functools import cache

_DECIMAL = Context(prec=50)

PRECISE_LN2 = Fraction(_DECIMAL.ln(2))


@cache
def exp_coefficients() -> list[float]:
    """a, b, c and d, such that for |r| ≤ ½ ln 2, and to within 2⁻⁵⁷:

    e^r − 1 = p / (q − p/2), where p = r (a + b r² + r⁴) and q = a + c r² + d r⁴.
    """

    def equation(r: Fraction) -> list[Fraction]:
        q_over_p = 1 / (_precisely(_DECIMAL.exp, r) - 1) + Fraction(1, 2)
        return [1 - q_over_p * r, -q_over_p * r**3, r**2, r**4, q_over_p * r**5]

    return _fit(equation, radius=PRECISE_LN2 / 2, unknowns=4)


@cache
def log_coefficients() -> list[float]:
    """(2 atanh s − 2s) / s³ in powers of s², for |s| ≤ 3 − 2√2. It errs by 2⁻⁶⁰ in 2 atanh s."""
    terms = 7

    def equation(s: Fraction) -> list[Fraction]:
        powers = [s ** (2 * j + 3) for j in range(terms)]
        return [*powers, _precisely(_DECIMAL.ln, (1 + s) / (1 - s)) - 2 * s]

    return _fit(equation, radius=Fraction(172, 1000), unknowns=terms)


def _precisely(function: Callable[[Decimal], Decimal], x: Fraction) -> Fraction:
    return Fraction(function(_DECIMAL.divide(x.numerator, x.denominator)))


def _fit(
    equation: Callable[[Fraction], list[Fraction]], radius: Fraction, unknowns: int
) -> list[float]:
    """Makes a linear equation hold at points that crowd toward the radius, as Chebyshev's do."""
    steps = (Fraction(2 * j + 3, 2 * unknowns + 2) for j in range(unknowns))
    return _solve([equation(radius * step * (3 - step**2) / 2) for step in steps])


def _solve(rows: Sequence[Sequence[Fraction]]) -> list[float]:
    """Gauss-Jordan elimination. Each row ends with its right-hand side."""
    for column in range(len(rows)):
        pivot = [entry / rows[column][column] for entry in rows[column]]
        rows = [[a - row[column] * b for a, b in zip(row, pivot, strict=True)] for row in rows]
        rows[column] = pivot
    return [float(row[-1]) for row in rows]
