"""Ops on two sources that each count only within its own valid region."""

from collections.abc import Sequence
from functools import partial

from ..value import Value
from .copies import padded_tile
from .formulas import FORMULAS
from .operands import Operands, Rule, TileBuffer
from .strips import Strip, Sweep, as_i32, fitted, unless_empty


def _is_valid(strip: Strip, tile: TileBuffer) -> Value:
    return strip.columns < as_i32((strip.row < tile.rows).select(tile.cols, 0))


def _merge(x: Operands, roles: Sequence[str], formula: str = "", outranks: str = "") -> None:
    """Where both are valid, either a formula combines them, or `b` wins if it outranks `a`.

    `roles` are the target, and the tiles that it takes from when `a` wins and when `b` does.
    """
    target, shape = x.tile(roles[0]), x.tile("d").shape
    sources = {
        role: padded_tile(x.tile(role), shape) for role in dict.fromkeys(("a", "b", *roles[1:]))
    }
    with Sweep(x, [target, *sources.values()], fitted(x.region, target)).strips() as strip:
        numbers = {role: strip.read(tile) for role, tile in sources.items()}
        in_a, in_b = (_is_valid(strip, x.tile(role)) for role in "ab")
        first, second = (numbers[role] for role in roles[1:])
        takes_b = ~in_a
        if outranks:
            takes_b |= in_b & numbers["b"].rank.compare(outranks, numbers["a"].rank)
        else:
            first = FORMULAS[formula](first, second).where(in_b, first)
        strip.write(
            target, second.where(takes_b, first).where(in_a | in_b, strip.read(target)).held
        )


def _with_indices(outranks: str, x: Operands) -> None:
    for roles in ("dab", ("id", "ia", "ib")):
        _merge(x, roles, outranks=outranks)


RULES: dict[str, Rule] = {
    **{
        f"tpart{name}": unless_empty(partial(_merge, roles="dab", formula=name))
        for name in ("add", "mul", "max", "min")
    },
    "tpartargmax": unless_empty(partial(_with_indices, "sgt")),
    "tpartargmin": unless_empty(partial(_with_indices, "slt")),
}
