"""The pairs of vector ops that one op can stand for, with the same bits.

Sums, products, maxima and minima may swap their operands, since every NaN that they make is the
same one and −0 ranks below +0. `taddrelu` has no row, because ptoas 0.80 cannot compile it.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from xdsl.ir import SSAValue

from ...dialects import pto
from ...dialects.pto import PTOOp, TileType
from ...dialects.pto.effects import pipe_of


class Compound(NamedTuple):
    first: str
    second: str
    fused: str
    """It takes the first op's operands in their own roles, unless `renamed` says otherwise."""
    other: str | None = None
    """The role that it gives the second op's other source."""
    renamed: str | None = None
    """The role that it gives the first op's `a`."""


_COMMUTATIVE = ("tadd", "tmul", "tmax", "tmin")

COMPOUNDS = [
    Compound("tadd", "tadd", "taddc", other="c"),
    Compound("tsub", "tadd", "tsubc", other="c"),
    Compound("tadds", "tadd", "taddsc", other="b"),
    Compound("tsubs", "tadd", "tsubsc", other="b"),
    Compound("tmuls", "tadd", "taxpy", other="d"),
    *(Compound(f"t{axis}expandsub", "texp", f"t{axis}expandexpdif") for axis in ("row", "col")),
    *(
        Compound(f"t{axis}expand", f"t{name}", f"t{axis}expand{name}", other="a", renamed="b")
        for axis in ("row", "col")
        for name in ("add", "sub", "mul", "div", "max", "min")
    ),
]

_BY_PAIR = {(each.first, each.second): each for each in COMPOUNDS}


class Candidate(NamedTuple):
    mnemonic: str
    roles: dict[str, SSAValue]
    like: PTOOp
    """It takes this op's attributes."""

    def build(self) -> PTOOp:
        op = pto.create(self.mnemonic, self.roles)
        op.set_attributes(self.like.attributes)
        return op


def candidates(first: PTOOp, second: PTOOp, role: str) -> Iterator[Candidate]:
    """For an op whose `d` is the `role` of a second one, and is not read again."""
    if _is_plain_copy(first):
        yield Candidate(second.mnemonic, {**second.roles, role: first.roles["a"]}, second)
    if _is_plain_copy(second):
        yield Candidate(first.mnemonic, {**first.roles, "d": second.roles["d"]}, first)
    compound = _BY_PAIR.get((first.mnemonic, second.mnemonic))
    if compound and (roles := _roles(compound, first, second, role)):
        yield Candidate(compound.fused, roles, second)


def may_have_candidates(ops: Iterable[PTOOp]) -> bool:
    """From the mnemonics alone, which is far quicker than following tiles."""
    names = {op.mnemonic for op in ops if op.mnemonic != "tmov" or _is_plain_copy(op)}
    return "tmov" in names or any(names.issuperset(pair) for pair in _BY_PAIR)


def _is_plain_copy(op: PTOOp) -> bool:
    is_plain = op.mnemonic == "tmov" and not op.attributes and len(op.operands) == 2
    return is_plain and pipe_of(op, pto.target_of(op)) == "V"


def _roles(
    compound: Compound, first: PTOOp, second: PTOOp, role: str
) -> dict[str, SSAValue] | None:
    roles = {**first.roles, "d": second.roles["d"]}
    if second.mnemonic not in _COMMUTATIVE and role != (compound.renamed or "a"):
        return None
    if second.mnemonic == "texp" and second.attributes:
        return None
    if compound.renamed:
        roles[compound.renamed] = narrow = roles.pop("a")
        # A wider operand would repeat a whole block along the row.
        if first.mnemonic == "trowexpand" and not _is_column(narrow):
            return None
    if compound.other:
        roles[compound.other] = second.roles["b" if role == "a" else "a"]
    # The device's library takes one type for all the tiles of these.
    types = {each.type for each in roles.values() if isinstance(each.type, TileType)}
    return None if pto.OPS[compound.fused].family == "ternary" and len(types) > 1 else roles


def _is_column(tile: SSAValue) -> bool:
    assert isinstance(tile.type, TileType)
    return tile.type.shape[1] == 1 and tile.type.layout.blayout == "col_major"
