"""Indices as polynomials in values, sizes and quotients."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from xdsl.ir import SSAValue


@dataclass(frozen=True)
class Dimension:
    source: SSAValue
    dim: int


@dataclass(frozen=True)
class Quotient:
    dividend: Polynomial
    divisor: int


Atom = SSAValue | Dimension | Quotient
Monomial = tuple[Atom, ...]


class Polynomial:
    """A sum of products of atoms, with integer coefficients. It gives an index modulo 2^64."""

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = {monomial: factor for monomial, factor in terms.items() if factor}

    @staticmethod
    def of(value: Polynomial | Atom | int) -> Polynomial:
        if isinstance(value, Polynomial):
            return value
        return Polynomial({(): value} if isinstance(value, int) else {(value,): 1})

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial | int) and self.terms == Polynomial.of(other).terms

    def __add__(self, other: Polynomial | int) -> Polynomial:
        terms = self.terms.copy()
        for monomial, factor in Polynomial.of(other).terms.items():
            terms[monomial] = terms.get(monomial, 0) + factor
        return Polynomial(terms)

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self + other * -1

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        terms = defaultdict[Monomial, int](int)
        for left, left_factor in self.terms.items():
            for right, right_factor in Polynomial.of(other).terms.items():
                terms[tuple(sorted(left + right, key=hash))] += left_factor * right_factor
        return Polynomial(terms)

    __rmul__ = __mul__

    def __floordiv__(self, divisor: int) -> Polynomial:
        if divisor == 1:
            return self
        number = self.number
        divides_now = number is not None and number >= 0
        return Polynomial.of((number or 0) // divisor if divides_now else Quotient(self, divisor))

    @property
    def number(self) -> int | None:
        return self.terms.get((), 0) if self.terms.keys() <= {()} else None

    @property
    def atom(self) -> Atom | None:
        """The atom that this is, if it is nothing more."""
        monomial = next(iter(self.terms), ())
        return monomial[0] if len(monomial) == 1 and self.terms == {monomial: 1} else None

    @property
    def cannot_wrap(self) -> bool:
        return self.number is not None or self.atom is not None

    @cached_property
    def quotients(self) -> int:
        """How many it takes to write it out, at every depth."""
        atoms = (atom for monomial in self.terms for atom in monomial)
        return sum(1 + atom.dividend.quotients for atom in atoms if isinstance(atom, Quotient))

    def values(self) -> Iterator[SSAValue]:
        """The SSA values that it depends on."""
        for atom in {atom for monomial in self.terms for atom in monomial}:
            if isinstance(atom, Quotient):
                yield from atom.dividend.values()
            else:
                yield atom.source if isinstance(atom, Dimension) else atom

    def is_size(self) -> bool:
        """Whether it is made of dimensions alone, and so is not negative unless it wraps."""
        return all(factor > 0 for factor in self.terms.values()) and all(
            isinstance(atom, Dimension) or (isinstance(atom, Quotient) and atom.dividend.is_size())
            for monomial in self.terms
            for atom in monomial
        )
