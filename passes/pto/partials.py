"""Ops on two sources that each count only within its own valid region."""

from functools import partial

from .copies import padded
from .formulas import FORMULAS
from .numbers import Number
from .operands import Operands, Rule
from .strips import unless_empty


def _partial(x: Operands, formula: str = "", outranks: str = "") -> None:
    """Where both are valid, either a formula combines them, or `b` wins if it outranks `a`."""
    b, d, (rows, cols) = x.b, x.tile("d"), x.region
    roles = ("a", "b", "ia", "ib") if outranks else ("a", "b")
    sources = {role: padded(x.tile(role), d.shape) for role in roles}
    with b.loop(rows) as row, b.loop(cols) as col:
        first, second = (Number(sources[role].load(row, col), d.element) for role in "ab")
        in_a, in_b = ((row < x.tile(role).rows) & (col < x.tile(role).cols) for role in "ab")
        takes_b = ~in_a
        if outranks:
            takes_b |= in_b & second.rank.compare(outranks, first.rank)
        else:
            first = FORMULAS[formula](first, second).where(in_b, first)
        b.branch(in_a | in_b, partial(d.store, second.where(takes_b, first).held, row, col))
        if outranks:
            index = takes_b.select(*(sources[role].load(row, col) for role in ("ib", "ia")))
            height, width = x.tile("id").shape
            has_place = (in_a | in_b) & (row < height) & (col < width)
            b.branch(has_place, partial(x.tile("id").store, index, row, col))


RULES: dict[str, Rule] = {
    **{
        f"tpart{name}": unless_empty(partial(_partial, formula=name))
        for name in ("add", "mul", "max", "min")
    },
    "tpartargmax": unless_empty(partial(_partial, outranks="sgt")),
    "tpartargmin": unless_empty(partial(_partial, outranks="slt")),
}
