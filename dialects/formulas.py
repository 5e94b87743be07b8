"""Integer formulas in named scalars, as plain data. This module does not import xDSL."""

import operator
from collections.abc import Callable, Mapping
from functools import reduce

Formula = int | str | tuple["Formula", ...]
"""A number, a name, or an operator followed by its operands."""

MAX_DEPTH = 8

OPERATORS: dict[str, Callable[[int, int], int]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "minsi": min,
    "maxsi": max,
    **dict.fromkeys(("divsi", "divui"), lambda a, b: a // (b or 1)),
    "ceildivsi": lambda a, b: -(-a // (b or 1)),
}


def names_in(formula: Formula) -> set[str]:
    if isinstance(formula, tuple):
        return set[str]().union(*map(names_in, formula[1:]))
    return {formula} if isinstance(formula, str) else set()


def evaluate(formula: Formula, scalars: Mapping[str, int]) -> int:
    if not isinstance(formula, tuple):
        return scalars[formula] if isinstance(formula, str) else formula
    name, *operands = formula
    return reduce(OPERATORS[str(name)], (evaluate(each, scalars) for each in operands))
