"""Proves polynomials nonnegative or nonzero, by removing one atom after another.

Each answer is either a proof or a shrug. The work for one question is limited.
"""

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
    yield from (number - atom.low, atom.high - number)


def is_nonnegative(number: Number, facts: Facts) -> bool:
    effort = _EFFORT

    def holds(goal: Number) -> bool:
        nonlocal effort
        low, high = bounds(goal)
        if low >= 0 or high < 0 or effort <= 0 or not is_tame(goal):
            return low >= 0
        effort -= 1
        atom = max(atoms_of(goal))
        slope, rest = divide(goal, 1, (atom,))
        if atom in atoms_of(slope):
            return False
        sign = 1 if holds(slope) else -1 if holds(-slope) else 0
        for fact in (*facts.get(atom, ()), *_own_facts(atom)) if sign else ():
            weaker = _without(atom, goal, slope * sign, fact, sign)
            if weaker is not None and holds(weaker):
                return True
        is_split = atom.kind == "max" and sign <= 0
        return is_split and all(holds(slope * operand + rest) for operand in atom.operands)

    return holds(number)


def _without(atom: Atom, goal: Number, steepness: Number, fact: Number, sign: int) -> Number | None:
    """A number without the atom that, if it and the fact are at least 0, makes the goal so."""
    pull = divide(fact, 1, (atom,))[0] * sign
    if isinstance(pull, int):
        return goal * pull - fact * steepness + (pull - 1) if pull > 0 else None
    (monomial, factor), *others = terms_of(pull).items()
    times, left_over = divide(steepness, factor, monomial)
    return None if others or left_over or bounds(times)[0] < 0 else goal - fact * times


def is_nonzero(number: Number, facts: Facts, depth: int = 3) -> bool:
    """Where `number` is `rows * stride + rest` and the rest is below the stride, both are 0."""
    if is_nonnegative(number - 1, facts) or is_nonnegative(-number - 1, facts):
        return True
    for factor, monomial in _strides(number) if depth else ():
        stride = factor
        for atom in monomial:
            stride *= atom.number
        rows, rest = divide(number, factor, monomial)
        carry = 0 if monomial else terms_of(rest).get((), 0) // factor
        for carried in (carry,) if monomial else (carry, carry + 1):
            near = rest - stride * carried
            if all(is_nonnegative(stride - 1 + side, facts) for side in (near, -near)):
                if any(is_nonzero(each, facts, depth - 1) for each in (near, rows + carried)):
                    return True
                break
    return False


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
