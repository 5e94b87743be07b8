"""A kernel with its arguments and its block count, as any engine gives it to a graph."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from .scheduler import Cancellation, Part

if TYPE_CHECKING:
    from ...interpreter.pto.machine.footprints import Footprint

    Touched = dict[tuple[int, bool], Footprint]
    """By an argument's number and whether they are written: its bytes, counted from its start."""


class Launch(Protocol):
    def start(self, cores: int | None, cancellation: Cancellation, /) -> Sequence[Part] | None:
        """A scheduler's `Task`."""
        ...

    def touched(self) -> Touched | None:
        """Exact for the arguments that the kernel may write; `None` if only a run could tell."""
        ...


class WholeLaunch(NamedTuple):
    """One that is never split among cores."""

    run: Callable[[Cancellation], object]

    def start(self, cores: int | None, cancellation: Cancellation, /) -> None:
        self.run(cancellation)

    def touched(self) -> None:
        return None
