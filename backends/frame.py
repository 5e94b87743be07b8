"""The contract between compiled code and its launcher. This module does not import xDSL.

The entry point takes one array of 64-bit words, the frame, and returns nonzero after a fault.
The frame holds the context, then each keep's slot, the arguments, and room for the results.

A scalar is one word. A buffer is its address, its owner and its sizes. A tensor is its sizes and
then its buffers. The owner is the block to `free`, or null if the buffer is borrowed.
"""

from enum import IntEnum
from typing import NamedTuple

ENTRY_SYMBOL = "t81_entry"


class Context(IntEnum):
    """The words that each thread has its own copy of."""

    SITE = 0
    """After a fault, the number of its `Site`. The four words that follow fill its message."""
    THREADS = 5
    CANCEL_ADDRESS = 6
    CANCEL = 7
    """Set this in the frame to end the run with a `cancelled` fault."""
    IS_WORKER = 8
    """Whether this is one of a run of contexts, with one for each of its `THREADS`."""
    SIZE = 9


class Site(NamedTuple):
    kind: str
    message: str
    position: tuple[str, int, int] | None


class Keep(NamedTuple):
    """A slot of the frame: a word that is nonzero once it is filled, and then the buffers."""

    argument: int
    key: str
    """Equal keys mean equal buffers for the same argument, whichever program made them."""
    ranks: tuple[int, ...]

    @property
    def size(self) -> int:
        return 1 + sum(2 + rank for rank in self.ranks)


class Image(NamedTuple):
    code: bytes
    """A relocatable object file, or whatever else its toolchain loads."""
    sites: list[Site]
    keeps: list[Keep]
