"""What the rules of all ops are written with."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, cast

from xdsl.ir import Attribute, Operation, SSAValue

from ..verification import refuse
from .elements import element_bytes, element_name
from .target import target_of
from .tile_types import TileType
from .type_text import spell_shape
from .types import ViewType

Extents = Sequence[int | None]


def may_equal(first: Extents, second: Extents) -> bool:
    pairs = zip(first, second, strict=False)
    return len(first) == len(second) and all(None in pair or pair[0] == pair[1] for pair in pairs)


class Subject:
    """An op whose operands, results and options are already known to be of the right kinds.

    Checks pass over roles that are absent. The role of the first result is `result`.
    """

    def __init__(
        self,
        op: Operation,
        roles: Mapping[str, SSAValue],
        option: Callable[[str], Any],
        group: Callable[[str], Sequence[SSAValue]],
    ) -> None:
        self.op = op
        self.mnemonic = op.name.removeprefix("pto.")
        self.values = {**roles, "result": op.results[0]} if op.results else roles
        self.option = option
        self.group = group
        self.target = target_of(op)

    def __contains__(self, role: str) -> bool:
        return role in self.values

    def __getitem__(self, role: str) -> TileType:
        return self.typed(role, TileType)

    def type(self, role: str) -> Attribute:
        return self.values[role].type

    def typed[Wanted: Attribute](self, role: str, kind: Callable[..., Wanted]) -> Wanted:
        return cast(Wanted, self.values[role].type)

    def element(self, role: str) -> str:
        """That of a tile, a view, a pointer or an array, or a scalar's own type."""
        found = self.values[role].type
        return element_name(getattr(found, "element", found))

    def bytes(self, role: str) -> int:
        return element_bytes(self.typed(role, ViewType).element)

    def present(self, roles: str) -> list[str]:
        return [role for role in roles.split() if role in self.values]

    def on_target(self, name: str) -> None:
        if self.target.name != name:
            refuse(f"the target {name}", self.target.name)

    def elements_among(self, roles: str, choices: Collection[str], where: str = "") -> None:
        for role in self.present(roles):
            if self.element(role) not in choices:
                among = ", ".join(sorted(choices))
                refuse(f"elements among {among} in {role}{where}", self.element(role))

    def same_elements(self, roles: str) -> None:
        first, *rest = self.present(roles)
        for role in rest:
            if self.element(role) != self.element(first):
                refuse(
                    f"the elements of {first}, {self.element(first)}, in {role}", self.element(role)
                )

    def element_bytes(self, roles: str, *sizes: int) -> None:
        for role in self.present(roles):
            if self.bytes(role) not in sizes:
                among = " or ".join(map(str, sizes))
                refuse(f"elements of {among} bytes in {role}", self.element(role))

    def valid(self, roles: str, wanted: Extents) -> None:
        """An empty region agrees with any, since it makes the op do nothing."""
        for role in self.present(roles):
            if 0 not in (*wanted, *self[role].valid) and not may_equal(self[role].valid, wanted):
                refuse(
                    f"a valid shape of {spell_shape(wanted)} in {role}",
                    spell_shape(self[role].valid),
                )

    def shape(self, roles: str, wanted: Extents) -> None:
        for role in self.present(roles):
            if not may_equal(self[role].shape, wanted):
                refuse(f"a shape of {spell_shape(wanted)} in {role}", spell_shape(self[role].shape))

    def row_major(self, roles: str) -> None:
        for role in self.present(roles):
            if self[role].data.blayout != "row_major":
                refuse(f"a row-major tile as {role}", self[role])

    def unboxed(self, roles: str) -> None:
        for role in self.present(roles):
            if self[role].layout.is_boxed:
                refuse(f"a tile without boxes as {role}", self[role])

    def both_or_neither(self, first: str, second: str) -> None:
        if len(present := self.present(f"{first} {second}")) == 1:
            refuse(f"both {first} and {second} or neither", f"only {present[0]}")


Rule = Callable[[Subject], None]


def by_name[Entry](rules: Mapping[str, Entry]) -> dict[str, Entry]:
    """Each key lists mnemonics or families."""
    return {name: rule for names, rule in rules.items() for name in names.split()}
