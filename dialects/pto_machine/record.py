"""The contract between a compiled kernel and its launcher.

After the kernel's own arguments come the first block to run, the end of that range, the number of
blocks in the launch, the record, and whether to move data. Without data, a run is a rehearsal.

An empty record records nothing. Otherwise its first word counts the words in use, itself included.
Then each entry is a core's number, an `Event`'s number, and a word for each of its holes. An entry
that does not fit negates the count, and ends the run with a fault.

A kernel lowered to run in turns takes a schedule in the record's place. Its first word counts the
works that are done, and the next give where each core's entries start. A core has an entry for
each `Work` that it issues: its turn, and a word for its result.
"""

from typing import NamedTuple

from ..diagnostics import Position
from .actions import Action
from .cores import Block

CORE_ENDED = 0
"""The number of the event that is each core's last."""


class Event(NamedTuple):
    mnemonic: str
    position: Position | None
    actions: tuple[Action, ...]
    """With a `Hole` for each number that only a run knows."""
    holes: int
    continues: bool = False
    """Whether its accesses belong to the work of the core's previous event."""


class Plan(NamedTuple):
    """What a launcher must know of the kernel."""

    target: str
    block: Block
    events: list[Event]
    """Empty if nothing is left to check."""
    flagged: tuple[bool, bool]
    """Whether the record holds the flags and tiles of the cube, and of the vector cores."""
    together: bool
    """Whether cores wait for those of other blocks."""
    can_rehearse: bool
    """Whether a run without data takes the same steps."""
    reads_scalars: bool
    """Whether the steps can depend on what the arrays hold."""
