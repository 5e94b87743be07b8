"""Integers that are not known until a kernel runs, as polynomials over atoms with bounds.

A `Symbolic` is exact: where a machine integer may have wrapped, an atom says so. What is constant
is always a plain `int`, which keeps the usual case quick.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count
from typing import Literal
from weakref import WeakValueDictionary

from ...dialects.pto_machine.layouts import Number

Kind = Literal[
    "input",  # an argument or a loaded value
    "unknown",
    "counter",  # from 0 up, with each operand as a further limit
    "choice",  # carried around a loop, and always one of its operands
    "entry",  # the place of one FIFO entry, which no other entry shares while it is in use
    "anywhere",  # a place that may hold any bytes of its memory
    "max",
    "quotient",
    "remainder",
    "test",  # 1 if its operand is at least 0, else 0
    "wrap",  # its first operand, reduced to as many signed bits as the second says
]

_SERIALS = count()
_MAX_TERMS = 24
_MAX_DEGREE = 6


def signed_range(bits: int) -> tuple[int, int]:
    """An `i1` counts as 0 or 1."""
    return (0, 1) if bits == 1 else (-(1 << bits - 1), (1 << bits - 1) - 1)


class Atom:
    """`loops` are those from one trip of which to the next it may change."""

    def __init__(
        self,
        kind: Kind,
        low: int,
        high: int,
        operands: tuple[Number, ...] = (),
        loops: Iterable[object] = (),
    ) -> None:
        self.kind: Kind = kind
        self.low, self.high, self.operands = low, high, operands
        inner = [atom for operand in operands for atom in atoms_of(operand)]
        self.loops: frozenset[object] = frozenset(loops).union(*(atom.loops for atom in inner))
        self.serial = next(_SERIALS)
        """Above that of every atom in its operands."""

    def __lt__(self, other: Atom) -> bool:
        return self.serial < other.serial

    @property
    def is_derived(self) -> bool:
        """Whether its operands fix its value."""
        return self.kind in _CONSTRUCTORS

    @property
    def number(self) -> Number:
        return self.low if self.low == self.high else Symbolic({(self,): 1})


Monomial = tuple[Atom, ...]


class Symbolic:
    """Takes `+`, `-` and `*`, and `//` and `%` as Python's integers do."""

    __slots__ = ("_bounds", "_hash", "normal", "terms")

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = terms
        self.normal: tuple[Symbolic, int, int] | None = None
        """Kept by `normal_form`."""
        self._hash: int | None = None
        self._bounds: tuple[int, int] | None = None

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.terms.items()))
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Symbolic) and self.terms == other.terms

    def __add__(self, other: Number) -> Number:
        terms = dict(self.terms)
        for monomial, factor in terms_of(other).items():
            terms[monomial] = terms.get(monomial, 0) + factor
        return from_terms(terms)

    def __mul__(self, other: Number) -> Number:
        if isinstance(other, int):
            terms = {monomial: factor * other for monomial, factor in self.terms.items()}
            return Symbolic(terms) if other else 0
        terms: dict[Monomial, int] = {}
        for left, left_factor in self.terms.items():
            for right, right_factor in terms_of(other).items():
                new = (atom for atom in right if atom.kind != "test" or atom not in left)
                monomial = tuple(sorted((*left, *new)))
                terms[monomial] = terms.get(monomial, 0) + left_factor * right_factor
        return from_terms(terms)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Number:
        return self * -1

    def __sub__(self, other: Number) -> Number:
        return self + -other

    def __rsub__(self, other: Number) -> Number:
        return -self + other

    def __floordiv__(self, divisor: Number) -> Number:
        return quotient(self, divisor)

    def __rfloordiv__(self, dividend: Number) -> Number:
        return quotient(dividend, self)

    def __mod__(self, divisor: int) -> Number:
        return remainder(self, divisor)

    @property
    def bounds(self) -> tuple[int, int]:
        if self._bounds is None:
            least = most = 0
            for monomial, factor in self.terms.items():
                low = high = factor
                for atom in monomial:
                    ends = low * atom.low, low * atom.high, high * atom.low, high * atom.high
                    low, high = min(ends), max(ends)
                least, most = least + low, most + high
            self._bounds = least, most
        return self._bounds


def terms_of(number: Number) -> Mapping[Monomial, int]:
    return {(): number} if isinstance(number, int) else number.terms


def from_terms(terms: Mapping[Monomial, int]) -> Number:
    kept = {monomial: factor for monomial, factor in terms.items() if factor}
    return kept.get((), 0) if len(kept) <= (() in kept) else Symbolic(kept)


def bounds(number: Number) -> tuple[int, int]:
    return (number, number) if isinstance(number, int) else number.bounds


def atoms_of(number: Number) -> set[Atom]:
    return set() if isinstance(number, int) else {atom for each in number.terms for atom in each}


def all_atoms(number: Number) -> Iterator[Atom]:
    """Also those that others are computed from."""
    seen = list(atoms_of(number))
    for atom in seen:
        yield atom
        for operand in atom.operands if atom.is_derived else ():
            seen += atoms_of(operand).difference(seen)


def is_anywhere(number: Number) -> bool:
    return not isinstance(number, int) and any(
        each.kind == "anywhere" for each in all_atoms(number)
    )


def is_tame(number: Number) -> bool:
    terms = terms_of(number)
    return len(terms) <= _MAX_TERMS and all(len(each) <= _MAX_DEGREE for each in terms)


def divide(number: Number, factor: int, monomial: Monomial = ()) -> tuple[Number, Number]:
    """The terms that are multiples of `factor` times the monomial, divided; and the others."""
    multiples: dict[Monomial, int] = {}
    others: dict[Monomial, int] = {}
    for atoms, times in terms_of(number).items():
        rest = list(atoms)
        for atom in monomial:
            if atom in rest:
                rest.remove(atom)
        if times % factor == 0 and len(rest) + len(monomial) == len(atoms):
            multiples[tuple(rest)] = times // factor
        else:
            others[atoms] = times
    return from_terms(multiples), from_terms(others)


def normal_form(number: Symbolic) -> tuple[Symbolic, int, int]:
    """`form`, `scale` and `shift`, where numbers that differ only in the last two share a form."""
    if number.normal is None:
        varying = {monomial: factor for monomial, factor in number.terms.items() if monomial}
        scale = math.gcd(*varying.values()) * (1 if varying[max(varying)] > 0 else -1)
        form = Symbolic({monomial: factor // scale for monomial, factor in varying.items()})
        number.normal = form, scale, number.terms.get((), 0)
    return number.normal


_DERIVED = WeakValueDictionary[tuple[Kind, tuple[Number, ...]], Atom]()


def _derived(kind: Kind, low: int, high: int, *operands: Number) -> Number:
    """Equal operands give the same atom."""
    if (atom := _DERIVED.get((kind, operands))) is None:
        atom = _DERIVED.setdefault((kind, operands), Atom(kind, low, high, operands))
    return atom.number


def maximum(first: Number, second: Number) -> Number:
    if isinstance(first, int) and isinstance(second, int):
        return max(first, second)
    (first_low, first_high), (second_low, second_high) = bounds(first), bounds(second)
    low, high = bounds(first - second)
    if low >= 0 or first_low >= second_high:
        return first
    if high <= 0 or second_low >= first_high:
        return second
    return _derived("max", max(first_low, second_low), max(first_high, second_high), first, second)


def minimum(first: Number, second: Number) -> Number:
    return -maximum(-first, -second)


def quotient(dividend: Number, divisor: Number) -> Number:
    """Rounds down. The divisor is positive."""
    low, high = bounds(dividend)
    if not isinstance(divisor, int):
        return _derived("quotient", min(low, 0), max(high, 0), dividend, divisor)
    whole, rest = divide(dividend, divisor)
    low, high = bounds(rest)
    return whole + _derived("quotient", low // divisor, high // divisor, rest, divisor)


def remainder(dividend: Number, divisor: int) -> Number:
    """From 0 to below the divisor. Those of `x` and `x + 1` are written with one atom for `x`."""
    terms = {monomial: factor % divisor for monomial, factor in terms_of(dividend).items()}
    shift = terms.pop((), 0)
    common = math.gcd(divisor, *terms.values())
    if common > 1:
        reduced = from_terms({monomial: factor // common for monomial, factor in terms.items()})
        rest = remainder(reduced + shift // common, divisor // common) if reduced else 0
        return rest * common + shift % common
    rest = from_terms(terms)
    for addend in (0, shift):
        low, high = bounds(rest := rest + addend)
        if low < 0 or high >= divisor:
            rest = _derived("remainder", 0, divisor - 1, rest, divisor)
    return rest


def at_least_zero(number: Number) -> Number:
    """1 or 0. A test and its opposite share an atom."""
    low, high = bounds(number)
    if low >= 0 or high < 0:
        return int(low >= 0)
    form, scale, shift = normal_form(number)
    if scale > 0:
        return _derived("test", 0, 1, form + shift // scale)
    return 1 - _derived("test", 0, 1, form - shift // -scale - 1)


def unwrapped(number: Number, bits: int = 64) -> Number:
    """A number that is the same modulo 2^bits."""

    def plain(atom: Atom) -> Number:
        return atom.operands[0] if atom.kind == "wrap" and atom.operands[1] >= bits else None

    return replace(number, plain)


def wrapped(number: Number, bits: int = 64) -> Number:
    least, most = signed_range(bits)
    low, high = bounds(number)
    if least <= low and high <= most:
        return number
    if isinstance(number := unwrapped(number, bits), int):
        return (number - least) % (1 << bits) + least
    low, high = bounds(number)
    return number if least <= low and high <= most else _derived("wrap", least, most, number, bits)


_CONSTRUCTORS: dict[Kind, Callable[..., Number]] = {
    "max": maximum,
    "quotient": quotient,
    "remainder": remainder,
    "test": at_least_zero,
    "wrap": wrapped,
}


def replace(number: Number, change: Callable[[Atom], Number | None]) -> Number:
    """With other numbers in place of some atoms. It does not look inside those that stay."""
    if isinstance(number, int):
        return number
    changes = {atom: new for atom in sorted(atoms_of(number)) if (new := change(atom)) is not None}
    if not changes:
        return number
    total = 0
    for monomial, factor in number.terms.items():
        total += math.prod((changes.get(atom, atom.number) for atom in monomial), start=factor)
    return total


class Substitution:
    """Like `replace`, but it also computes anew each atom that depends on a changed one."""

    def __init__(self, change: Callable[[Atom], Number | None]) -> None:
        self._change = change
        self._known: dict[Atom, Number | None] = {}

    def __call__(self, number: Number) -> Number:
        return replace(number, self._atom)

    def _atom(self, atom: Atom) -> Number | None:
        if atom not in self._known:
            new = self._change(atom)
            if new is None and atom.is_derived:
                operands = tuple(map(self, atom.operands))
                new = None if operands == atom.operands else _CONSTRUCTORS[atom.kind](*operands)
            self._known[atom] = new
        return self._known[atom]
