"""What a tile op is given, and what it gives back."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from xdsl.dialects.builtin import IndexType

from ....dialects.pto import PTOOp, effects, element_name
from ....dialects.pto.descriptors import Environment, Tile
from ....dialects.pto_machine.actions import Access, Action, GlobalPart, TilePart, Work
from ..conversion import convert
from ..elements import Array, dtype_of, is_integer
from ..memories import Data, Memories


class Operands(NamedTuple):
    """As they stood when the op was issued. Its pipe may run it much later."""

    roles: Mapping[str, Any]
    """A `Tile`, a `View` or a NumPy value for each, and a list of tiles for `lists`."""
    region: tuple[int, int]
    actions: list[Action]
    target: str

    @classmethod
    def of(cls, op: PTOOp, env: Environment) -> Self:
        """Makes the op's bounds checks. `env` gives scalars too."""
        actions = effects.actions(op, env)
        roles = {role: env[value] for role, value in op.roles.items()}
        roles["lists"] = [env[value] for value in op.group("lists")]
        return cls(roles, effects.region(op, env), actions, env.target.name)

    @property
    def work(self) -> Work:
        return next(action for action in self.actions if isinstance(action, Work))


class Outcome(NamedTuple):
    results: tuple[Any, ...] = ()
    accesses: tuple[Access, ...] = ()
    """What a gather or scatter really touched of `Work.indexed`."""


class Run:
    """One execution of an op."""

    def __init__(self, op: PTOOp, operands: Operands, memories: Memories) -> None:
        self.op, self.operands, self.memories = op, operands, memories
        self.roles, self.target = operands.roles, operands.target
        self.rows, self.cols = operands.region

    def tile(self, role: str) -> Tile:
        return self.roles[role]

    def part(self, role: str) -> TilePart | GlobalPart:
        return next(access.part for access in self.operands.work.accesses if access.role == role)

    def global_part(self, role: str) -> GlobalPart:
        part = self.part(role)
        assert isinstance(part, GlobalPart)
        return part

    def read(self, role: str, rows: int | None = None, cols: int | None = None) -> Data:
        """A tile's top left corner, by default the region."""
        rows, cols = self.rows if rows is None else rows, self.cols if cols is None else cols
        return self.memories.read(self.tile(role), rows, cols)

    def read_valid(self, role: str) -> Data:
        return self.read(role, self.tile(role).rows, self.tile(role).cols)

    def write(self, role: str, data: Data) -> None:
        self.memories.write(self.tile(role), data)

    def scalar(self, role: str, element: str) -> Data:
        """One element, of this type. As in C, a float truncates to an integer, which wraps."""
        written = self.op.roles[role].type
        source = "i64" if isinstance(written, IndexType) else element_name(written)
        value: Array = np.array([[self.roles[role]]]).astype(dtype_of(source))
        if source == element:
            return Data(value)
        return Data(convert(value, source, element, "TRUNC" if is_integer(element) else "RINT"))

    def source(self, role: str, element: str) -> Data:
        """The region of a tile, or a scalar."""
        return self.read(role) if isinstance(self.roles[role], Tile) else self.scalar(role, element)


Meaning = Callable[[Run], Outcome | None]
