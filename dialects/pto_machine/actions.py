"""What a core asks of the machine, without the data: the bytes that it touches, and its waits.

The oracle makes these of integers as it runs. Compiled code records them for a check, and the
static analyses reason about them in symbolic form.
"""

from typing import Literal, NamedTuple

from .layouts import Layout, Number


class TilePart(NamedTuple):
    """A rectangle of a tile, in one of the core's own memories."""

    memory: str
    layout: Layout
    address: Number
    row: Number
    col: Number
    rows: Number
    cols: Number


class Axis(NamedTuple):
    size: Number
    stride: Number
    """In bytes."""


class GlobalPart(NamedTuple):
    """A matrix in the array of a pointer argument, from a byte offset on.

    A row's number counts through `row_axes`, the last fastest, and a column's through `col_axes`.
    Neither is empty, and the size of the first axis limits nothing.
    """

    argument: Number
    offset: Number
    element_bytes: int
    row_axes: tuple[Axis, ...]
    col_axes: tuple[Axis, ...]
    rows: Number
    cols: Number

    def offset_of(self, row: Number, col: Number) -> Number:
        return self.offset + _along(self.row_axes, row) + _along(self.col_axes, col)


def _along(axes: tuple[Axis, ...], position: Number) -> Number:
    first, *inner = axes
    offset = 0
    for size, stride in reversed(inner):
        offset, position = position % size * stride + offset, position // size
    return position * first.stride + offset


Mode = Literal["read", "write", "atomic"]


class Access(NamedTuple):
    mode: Mode
    part: TilePart | GlobalPart
    role: str
    """The operand's role in its op, such as `d` or `tmp`."""


class Work(NamedTuple):
    pipe: str
    accesses: tuple[Access, ...]
    indexed: Access | None = None
    """Holds all that a gather or scatter can touch. The indices pick its real accesses."""


class Flag(NamedTuple):
    source: str
    destination: str
    id: Number


class SetFlag(NamedTuple):
    flag: Flag


class WaitFlag(NamedTuple):
    flag: Flag


class Barrier(NamedTuple):
    pipe: str
    """A pipe, or `ALL`."""


class GetToken(NamedTuple):
    pipe: str
    id: Number
    mode: int


class ReleaseToken(NamedTuple):
    pipe: str
    id: Number
    mode: int


class Signal(NamedTuple):
    """Adds one to this core's count for a channel and id, once the pipe's earlier work is done."""

    pipe: str
    channel: str
    """Reads well in a message, as in `the entries of pipe 0 to the vector cores`."""
    id: Number
    """From 0 to below `SIGNAL_IDS`."""
    frees: TilePart | None = None
    """A FIFO's slot, which the core must leave alone until it writes an `entry` there again."""


Peers = Literal["cube", "vectors", "vector 0", "vector 1", "all cubes", "all vectors", "all"]
"""The cores of the waiter's own block, or with `all`, of every block."""

SIGNAL_IDS = 32


class Await(NamedTuple):
    """A core's nth wait on a channel and id needs `n - slack` signals from each of the peers.

    What those signals followed then precedes the pipe's later work, or all later work for `S`.
    """

    pipe: str
    channel: str
    id: Number
    peers: Peers
    slack: int = 0


Action = Work | SetFlag | WaitFlag | Barrier | GetToken | ReleaseToken | Signal | Await
