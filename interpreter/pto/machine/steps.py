"""What the machine is given."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ....dialects.pto_machine.actions import Access, Action
from ....dialects.pto_machine.wording import Site

Perform = Callable[[], Sequence[Access] | None]
"""Moves an op's data. It returns the real accesses of an `indexed` work."""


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
