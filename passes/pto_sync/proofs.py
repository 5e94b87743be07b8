"""Proves polynomials nonnegative or nonzero, by removing one atom after another.

Each answer is either a proof or a shrug. The work for one question is limited.
"""

import math
from collections.abc import Iterable, Iterator, Mapping

from ...dialects.pto_machine.layouts import Number
from .symbols import Atom, Monomial, atoms_of, bounds, divide, is_tame, terms_of

Facts = Mapping[Atom, tuple[Number, ...]]
"""Numbers that are known to be at least 0, each under its latest atom."""

_EFFORT = 40
_MAX_FACTS = 6
"""For one atom."""
_MAX_STRIDES = 4


def with_facts(facts: Facts, more: Iterable[Number]) -> Facts:
    """A copy, unless there is nothing new."""
    for fact in more:
        if not isinstance(fact, int) and bounds(fact)[0] < 0:
            known = facts.get(atom := max(atoms_of(fact)), ())
            if fact not in known:
                facts = {**facts, atom: (fact, *known[: _MAX_FACTS - 1])}
    return facts


def _own_facts(atom: Atom) -> Iterator[Number]:
    number = atom.number
    if atom.kind == "max":
        yield from (number - operand for operand in atom.operands)
    elif atom.kind == "counter":
        yield from (limit - number for limit in atom.operands)
    elif atom.kind == "quotient" and isinstance(divisor := atom.operands[1], int):
        rest = atom.operands[0] - number * divisor
        yield from (rest, divisor - 1 - rest)


def is_nonnegative(number: Number, facts: Facts) -> bool:
    low, high = bounds(number)
    return low >= 0 or (high >= 0 and _Prover(facts, _EFFORT).is_nonnegative(number))


def is_nonzero(number: Number, facts: Facts) -> bool:
    return _Prover(facts, 3 * _EFFORT).is_nonzero(number)


class _Prover:
    def __init__(self, facts: Facts, effort: int) -> None:
        self._facts, self._effort = facts, effort
        self._answers: dict[Number, bool] = {}

    def is_nonnegative(self, goal: Number) -> bool:
        low, high = bounds(goal)
        if low >= 0 or high < 0:
            return low >= 0
        if goal not in self._answers:
            self._answers[goal] = self._effort > 0 and is_tame(goal) and self._eliminate(goal)
        return self._answers[goal]

    def _eliminate(self, goal: Number) -> bool:
        atoms = atoms_of(goal)
        is_linear = all(len(monomial) < 2 for monomial in terms_of(goal))
        if is_linear and not any(each.operands or each in self._facts for each in atoms):
            # Its bounds were exact.
            return False
        slope, rest = divide(goal, 1, (atom := max(atoms),))
        if atom in atoms_of(slope):
            return False
        sign = 1 if self.is_nonnegative(slope) else -1 if self.is_nonnegative(-slope) else 0
        facts = (*self._facts.get(atom, ()), *_own_facts(atom)) if sign else ()
        self._effort -= bool(facts)
        for fact in facts:
            weaker = _without(atom, goal, slope * sign, fact, sign)
            if weaker is not None and self.is_nonnegative(weaker):
                return True
        if sign and self.is_nonnegative(slope * (atom.low if sign > 0 else atom.high) + rest):
            return True
        is_split = atom.kind == "max" and sign <= 0
        return is_split and all(self.is_nonnegative(slope * each + rest) for each in atom.operands)

    def is_nonzero(self, number: Number) -> bool:
        """If `rows * stride + rest` is 0, and the rest is below the stride, both are 0."""
        if self.is_nonnegative(number - 1) or self.is_nonnegative(-number - 1):
            return True
        for factor, monomial in _strides(number):
            stride = math.prod((atom.number for atom in monomial), start=factor)
            rows, rest = divide(number, factor, monomial)
            carry = 0 if monomial else terms_of(rest).get((), 0) // factor
            for carried in (carry,) if monomial else (carry, carry + 1):
                near = rest - stride * carried
                if all(self.is_nonnegative(stride - 1 + side) for side in (near, -near)):
                    return self.is_nonzero(near) or self.is_nonzero(rows + carried)
        return False


def _without(atom: Atom, goal: Number, steepness: Number, fact: Number, sign: int) -> Number | None:
    """A number without the atom that, if it and the fact are at least 0, makes the goal so."""
    pull = divide(fact, 1, (atom,))[0] * sign
    if isinstance(pull, int):
        return goal * pull - fact * steepness + (pull - 1) if pull > 0 else None
    (monomial, factor), *others = terms_of(pull).items()
    times, left_over = divide(steepness, factor, monomial)
    return None if others or left_over or bounds(times)[0] < 0 else goal - fact * times


def _strides(number: Number) -> list[tuple[int, Monomial]]:
    """What the counters are multiplied by, the greatest first."""
    found: set[tuple[int, Monomial]] = set()
    for monomial, factor in terms_of(number).items():
        others = tuple(atom for atom in monomial if atom.kind != "counter")
        if monomial:
            found.add((abs(factor), others if others != monomial else ()))
    found.discard((1, ()))
    symbolic = sorted(each for each in found if each[1])
    constant = sorted((each for each in found if not each[1]), reverse=True)
    return symbolic[:_MAX_STRIDES] + constant[:_MAX_STRIDES]
