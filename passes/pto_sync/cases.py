"""Numbers that can take only a few values, such as `i % 2` or the outcome of a comparison."""

from collections.abc import Sequence

from ...dialects.pto_machine.layouts import Number
from .symbols import Atom, Substitution, atoms_of

MAX_CASES = 32


def values_of(atom: Atom) -> Sequence[int] | None:
    if atom.kind == "choice":
        return atom.operands
    is_small = atom.kind in ("test", "remainder") and atom.high < MAX_CASES
    return range(atom.high + 1) if is_small else None


def next_to_settle(number: Number) -> Atom | None:
    """An atom to split the number's cases by. None unless such splits make it constant."""
    atoms = sorted(atoms_of(number))
    if not atoms or not all(map(_is_finite, atoms)):
        return None
    inner = next_to_settle(atoms[0].operands[0]) if atoms[0].kind != "choice" else None
    return inner or (atoms[0] if values_of(atoms[0]) else next_to_settle(atoms[0].operands[1]))


def _is_finite(atom: Atom) -> bool:
    if atom.kind in ("max", "quotient", "wrap"):
        return all(_is_finite(inner) for each in atom.operands for inner in atoms_of(each))
    return values_of(atom) is not None


def settled(number: Number, atom: Atom, value: int) -> Number:
    return Substitution(lambda each: value if each is atom else None)(number)


def joint_values(*numbers: Number) -> set[tuple[int, ...]] | None:
    """All that they can be together, and perhaps more. None if that is too many."""
    found: set[tuple[int, ...]] = set()
    open_cases = [numbers]
    for case in open_cases:
        symbolic = [each for each in case if not isinstance(each, int)]
        if not symbolic:
            found.add(case)
            continue
        if (atom := next_to_settle(symbolic[0])) is None or len(open_cases) > MAX_CASES**2:
            return None
        for value in values_of(atom) or ():
            open_cases.append(tuple(settled(each, atom, value) for each in case))
    return found


def possible_values(number: Number) -> set[int] | None:
    cases = joint_values(number)
    return None if cases is None else {value for (value,) in cases}
