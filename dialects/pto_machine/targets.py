"""The two families of Ascend processor."""

from collections.abc import Mapping
from typing import NamedTuple

PIPES = ("S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX")
FLAG_IDS = 8
"""For each ordered pair of pipes."""
BUFFER_TOKENS = 32
CHAINED_BYTES = 15 * 256
"""A vector op needs no barrier to read just what another wrote, if that is dense and longer."""

_KIB = 1024
_ALIGNMENTS = {
    **dict.fromkeys(("vec", "mat", "bias", "scaling"), 32),
    **dict.fromkeys(("left", "right", "acc"), 512),
}
# No source gives the size of a2a3's scaling memory, so both targets have a5's.
_SHARED_CAPACITIES = {"mat": 512 * _KIB, "left": 64 * _KIB, "right": 64 * _KIB, "scaling": 8 * _KIB}


class Target(NamedTuple):
    name: str
    capacities: Mapping[str, int]
    """The bytes of each on-chip memory."""
    ordered_pipes: tuple[str, ...]
    """Where an op waits for earlier ones on the same bytes, with no barrier between them."""
    alignments: Mapping[str, int] = _ALIGNMENTS


A2A3 = Target(
    "a2a3", {"vec": 192 * _KIB, "acc": 128 * _KIB, "bias": _KIB, **_SHARED_CAPACITIES}, ("S",)
)
A5 = Target(
    "a5",
    {"vec": 256 * _KIB, "acc": 256 * _KIB, "bias": 4 * _KIB, **_SHARED_CAPACITIES},
    ("S", "V", "M"),
)

TARGETS = {"a2a3": A2A3, "a2": A2A3, "a3": A2A3, "a5": A5}
