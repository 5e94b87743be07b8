"""A launch in modelled cycles."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ..machine import Site


class Track(NamedTuple):
    """One pipe of one core."""

    block: int
    core: str
    pipe: str


@dataclass(slots=True, eq=False)
class Span:
    """An op, while it holds its pipe."""

    track: Track
    site: Site
    start: int
    end: int
    is_work: bool
    """Otherwise it only synchronizes."""
    follows: Span | None
    """The set, release or signal that it waits for, or whatever a barrier on all pipes does."""
    last_work: Span | None
    """If it only synchronizes, the work that its pipe last did or stalled for."""


class Stall(NamedTuple):
    """A pipe was free and had its next op, which had to wait from `start` on."""

    start: int
    span: Span

    @property
    def cycles(self) -> int:
        return self.span.start - self.start

    @property
    def cause(self) -> Span:
        """The work that it waited for, or failing that the signal."""
        signal = self.span.follows
        assert signal is not None
        return signal if signal.is_work else signal.last_work or signal


@dataclass(frozen=True, repr=False)
class Timeline:
    spans: list[Span]
    """Those of one track are in order."""
    stalls: list[Stall]

    @cached_property
    def cycles(self) -> int:
        """Until the last core ends. All start at cycle 0."""
        return max((span.end for span in self.spans), default=0)

    @cached_property
    def busy(self) -> dict[Track, int]:
        """The cycles of work, which leave out flags and barriers, of each pipe that has any."""
        totals = Counter[Track]()
        for span in self.spans:
            if span.is_work:
                totals[span.track] += span.end - span.start
        return dict(sorted(totals.items()))

    @property
    def busiest(self) -> int:
        """The cycles of the busiest pipe, which no order of the same ops can beat."""
        return max(self.busy.values(), default=0)

    def __repr__(self) -> str:
        return f"<Timeline of {self.cycles} modelled cycles>"
