"""The contract between offloaded code and the runtime. This module does not import xDSL.

The host's part of a program is compiled as for `cpu`, and has the same frame. For all that concerns
the device it calls the *service* with the address of a request: a word that says what is wanted,
and then words to read and to fill. The service returns nonzero if it has failed.

Every buffer then has an owner that the service made: a count of references, and the address. An
argument has none; in its place, 1 says that it lies on the device, aligned, and can be read there.
"""

from enum import IntEnum
from typing import NamedTuple

SERVICE_SYMBOL = "t81_service"
ALIGNMENT = 16
"""Of every buffer that the service gives."""


class Request(IntEnum):
    """Those that give a buffer put its owner in the last word, or null if there is no room."""

    ALLOCATE = 0
    """(bytes, whether to clear them)"""
    UPLOAD = 1
    """(address, bytes)"""
    DOWNLOAD = 2
    """(address, bytes, whether the host itself reads the copy)"""
    WRITE_BACK = 3
    """(address, bytes, the argument's address)"""
    LAUNCH = 4
    """(kernel, groups, the address of its parameters)"""
    RELEASE = 5
    """(owner), once its count is zero"""


REQUEST_WORDS = 5


class Parameter(IntEnum):
    """The words that the service fills at the start of a kernel's parameters."""

    STATUS = 0
    SERIAL = 1
    """Counts the launches of a call, from 1."""
    FIRST_GROUP = 2
    SIZE = 3


class Status(IntEnum):
    """Words on the device, all zero unless an item has faulted or the run is cancelled."""

    SITE = 0
    """As in a frame, with the four words that follow."""
    SERIAL = 5
    """That of the launch that faulted. Later ones report nothing."""
    RANK = 6
    """The higher, the earlier the fault comes in its launch's order."""
    LOCK = 7
    CANCEL = 8
    SIZE = 9


ALARM = int(Status.SIZE)
"""The word after the status has the address of one in the host's memory, which is set along with
the status. That spares a call without a fault fetching anything."""


class KernelFacts(NamedTuple):
    name: str
    items: int
    shared_bytes: int


class OffloadCode(NamedTuple):
    host: bytes
    """A relocatable object file."""
    ptx: str
    kernels: list[KernelFacts]
