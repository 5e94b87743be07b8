"""Addresses for the buffers of one memory."""

from collections.abc import Iterable, Mapping, Sequence

from .buffers import Buffer
from .liveness import overlap

Places = dict[Buffer, int]

_EFFORT = 400_000
"""How many rivals the search for the least bytes may look at, in all its tries."""
_MOST_TRIES = 200


def height(places: Mapping[Buffer, int]) -> int:
    return max((place + buffer.size for buffer, place in places.items()), default=0)


def extent(buffer: Buffer, places: Mapping[Buffer, int]) -> range:
    return range(places[buffer], places[buffer] + buffer.size)


def given_places(buffers: Iterable[Buffer]) -> Places:
    return {each: each.place for each in buffers if each.place is not None}


def first_fit(size: int, taken: Iterable[range], alignment: int, place: int = 0) -> int:
    for start, stop in sorted((each.start, each.stop) for each in taken):
        if place + size <= start:
            break
        place = max(place, stop + -stop % alignment)
    return place


def side_by_side(buffers: Sequence[Buffer], alignment: int) -> Places:
    """In their order, with no byte shared."""
    places, end = given_places(buffers), 0
    taken = [extent(each, places) for each in places]
    for buffer in (each for each in buffers if each.place is None):
        places[buffer] = first_fit(buffer.size, taken, alignment, end + -end % alignment)
        end = places[buffer] + buffer.size
    return places


def pack(buffers: Sequence[Buffer], alignment: int, goal: int, *, in_place: bool) -> Places:
    """The lowest placement found, or the first that ends within `goal`.

    Each try takes the buffers in some order and puts each as low as it goes. The first two go by
    size and by age. Later ones move to the front what ended up on top.
    """
    free = [each for each in buffers if each.place is None]
    orders = [sorted(free, key=lambda each: -each.size), free]
    effort = sum(1 + len(each.rivals) for each in buffers)
    best: Places = {}
    for turn in range(max(len(orders), min(_EFFORT // effort, _MOST_TRIES))):
        order = orders[turn % len(orders)]
        places = _lowest(order, given_places(buffers), alignment, in_place)
        if not best or height(places) < height(best):
            best = places
        if height(best) <= goal:
            break
        top = height(places)
        order.sort(key=lambda each: places[each] + each.size < top)
    return best


def _lowest(order: Sequence[Buffer], places: Places, alignment: int, in_place: bool) -> Places:
    exclusive = [extent(each, places) for each in places if each.is_exclusive]
    for buffer in sorted(order, key=lambda each: not each.is_exclusive):
        rivals = places if buffer.is_exclusive else buffer.rivals
        taken = [*exclusive, *(extent(each, places) for each in rivals if each in places)]
        twins = [extent(each, places) for each in buffer.twins if each in places]
        choices = [first_fit(buffer.size, [*taken, *twins], alignment)]
        for place in {each.start for each in twins} if in_place else ():
            others = (*taken, *(each for each in twins if each.start != place))
            if not any(overlap(range(place, place + buffer.size), each) for each in others):
                choices.append(place)
        places[buffer] = min(choices)
        if buffer.is_exclusive:
            exclusive.append(extent(buffer, places))
    return places
