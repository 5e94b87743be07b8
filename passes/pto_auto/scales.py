"""MX scales, which a device finds at a sixteenth of the address of their left or right tile."""

from collections.abc import Iterable, Iterator, Sequence

from xdsl.ir import SSAValue

from ...dialects.pto import PTOOp
from ...dialects.pto_machine.targets import Target
from .buffers import Buffer, Buffers, part_ways
from .liveness import overlap
from .packing import Places, extent, first_fit, given_places, height

_SHRINKAGE = 16


class Scales:
    """Tiles whose scales are live together become rivals, so that their scales lie apart too."""

    def __init__(self, buffers: Buffers, ops: Iterable[PTOOp]) -> None:
        self._owners: dict[Buffer, set[Buffer]] = {}
        for data, scales in (pair for op in ops for pair in _ties(op)):
            for each in buffers.behind(scales):
                self._owners.setdefault(each, set()).update(buffers.behind(data))
        for scales, owners in self._owners.items():
            others = [each for rival in scales.rivals for each in self._owners.get(rival, ())]
            for owner in owners:
                # One address cannot tell the other passes about several places.
                owner.is_exclusive |= len(owners) > 1 or scales.is_exclusive
                for other in others:
                    part_ways(owner, other)

    def places(self, buffers: Sequence[Buffer], others: Places, target: Target) -> Places | None:
        """Each lies where a device has it, if it can. The right tiles' scales follow the left's."""
        if not any(each in self._owners for each in buffers):
            return None
        places, alignment = given_places(buffers), target.alignments["scaling"]
        free = (each for each in buffers if each.place is None)
        for buffer in sorted(free, key=lambda each: len(self._owners.get(each, ())) != 1):
            taken = [
                extent(each, places)
                for each in places
                if each in buffer.rivals or each.is_exclusive or buffer.is_exclusive
            ]
            place = self._tied_place(buffer, others, target)
            if place is None or any(
                overlap(range(place, place + buffer.size), each) for each in taken
            ):
                place = first_fit(buffer.size, taken, alignment)
            places[buffer] = place
        return places if height(places) <= target.capacities["scaling"] else None

    def _tied_place(self, scales: Buffer, places: Places, target: Target) -> int | None:
        if len(owners := self._owners.get(scales, ())) != 1:
            return None
        (owner,) = owners
        start = target.capacities["left"] if owner.memory == "right" else 0
        return (start + places.get(owner, owner.place or 0)) // _SHRINKAGE


def _ties(op: PTOOp) -> Iterator[tuple[SSAValue, SSAValue]]:
    if op.family == "scale_address":
        yield op.roles["a"], op.roles["d"]
    elif "sa" in op.role_names:
        yield from ((op.roles[side], op.roles[f"s{side}"]) for side in "ab")
