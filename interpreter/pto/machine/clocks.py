"""Happens-before, as sparse vector clocks.

Each pipe numbers what it is given with tickets. A clock holds, for each pipe, the last ticket that
is known to be complete. What is known through a wait on all blocks takes a single entry, so that
clocks do not grow with the number of blocks.
"""

from typing import NamedTuple

from ....dialects.pto_machine.actions import Access
from ....dialects.pto_machine.wording import Site


class Lane:
    """One pipe of one core."""

    __slots__ = ("block", "core", "pipe")

    def __init__(self, block: int, core: str, pipe: str) -> None:
        self.block = block
        self.core = core
        self.pipe = pipe


class Meetings:
    """A series of waits on the same signals of all blocks. A clock counts how many it knows."""

    def __init__(self) -> None:
        self.clocks: list[Clock] = [{}]
        """All that precedes each of them."""


Clock = dict[Lane | Meetings, int]


class Event(NamedTuple):
    """An op's work, as it has run."""

    lane: Lane
    ticket: int
    issue: int
    """Its place in its core's program order."""
    site: Site
    pipe: str
    """Its own, even where all of a core's work shares one lane."""
    accesses: tuple[Access, ...]


def learn(clock: Clock, other: Clock) -> None:
    for key, count in other.items():
        if count > clock.get(key, 0):
            clock[key] = count


def knows(clock: Clock, lane: Lane, ticket: int) -> bool:
    return clock.get(lane, 0) >= ticket or any(
        isinstance(key, Meetings) and key.clocks[count].get(lane, 0) >= ticket
        for key, count in clock.items()
    )
