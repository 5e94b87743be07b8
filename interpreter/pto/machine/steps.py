"""What the machine is given."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ....dialects.diagnostics import Position
from ....dialects.pto_machine.actions import Access, Action

Perform = Callable[[], Sequence[Access] | None]
"""Moves an op's data. It returns the real accesses of an `indexed` work."""


class Site(NamedTuple):
    mnemonic: str
    position: Position | None

    @property
    def line(self) -> str:
        return f"line {self.position.line}" if self.position else "an unknown line"

    def __str__(self) -> str:
        return f"pto.{self.mnemonic} at {self.line}"


class Step(NamedTuple):
    """One op, as a core issues it."""

    site: Site
    actions: Sequence[Action]
    perform: Perform | None = None
    """Called when the `Work` among the actions has its turn on its pipe."""


class Argument(NamedTuple):
    """One of the kernel's parameters. A scalar has a size of 0."""

    name: str
    address: int
    size: int
