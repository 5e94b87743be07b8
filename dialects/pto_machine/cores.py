"""The cores of a launch, in the order in which they take turns."""

from typing import NamedTuple

from .actions import Peers
from .layouts import Number

MAX_BLOCKS = 1 << 16


class Block(NamedTuple):
    """The cores of one block that have work: the cube first, then the vector cores."""

    cubes: int
    vectors: int

    @property
    def size(self) -> int:
        return self.cubes + self.vectors

    def core_name(self, place: int) -> str:
        return "the cube core" if place < self.cubes else f"vector core {place - self.cubes}"

    def places(self, peers: Peers) -> range:
        """Which of a block's cores are among the peers."""
        cubes, vectors = range(self.cubes), range(self.cubes, self.size)
        return {
            "cube": cubes,
            "all cubes": cubes,
            "vectors": vectors,
            "all vectors": vectors,
            "vector 0": vectors[:1],
            "vector 1": vectors[1:],
            "all": range(self.size),
        }[peers]

    def core_number(self, block: Number, place: Number) -> Number:
        return block * self.size + place


def spans_blocks(peers: Peers) -> bool:
    return peers.startswith("all")
