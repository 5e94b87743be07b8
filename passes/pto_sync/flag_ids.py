"""Fits planned flags into the ids of their pair of pipes."""

from collections.abc import Collection, Iterator
from itertools import accumulate, combinations

from ...dialects.pto_machine.actions import Flag
from ...dialects.pto_machine.targets import FLAG_IDS
from .plan import Sync, outwards
from .statements import Loop


def _by_pair(
    syncs: list[Sync], reserved: Collection[Flag]
) -> Iterator[tuple[list[int], list[Sync], list[Sync]]]:
    """For each pair of pipes: its free ids, its standing flags, and its other flags."""
    pairs: dict[tuple[str, str], tuple[list[Sync], list[Sync]]] = {}
    for sync in syncs:
        if not sync.is_barrier:
            pairs.setdefault((sync.source, sync.destination), ([], []))[sync.is_standing].append(
                sync
            )
    for pair, (passing, standing) in pairs.items():
        yield [id for id in range(FLAG_IDS) if Flag(*pair, id) not in reserved], standing, passing


def are_too_many(syncs: list[Sync], reserved: Collection[Flag]) -> bool:
    """Whether some point has more live flags than ids."""
    pairs = _by_pair(syncs, reserved)
    return any(_peak(standing) + _peak(passing) > len(ids) for ids, standing, passing in pairs)


def assign_ids(syncs: list[Sync], reserved: Collection[Flag]) -> tuple[list[Sync], bool]:
    """And whether they fitted as they were. If not, some now order more than they must.

    First, standing flags of different loops share an id. Then two flags become one. Only where
    that does not help either does a `PIPE_ALL` barrier take a flag's place.
    """
    merged, fits = set[Sync](), True
    for ids, standing, passing in _by_pair(syncs, reserved):
        wanted, least, others = (
            sum(sync.depth for sync in standing),
            _peak(standing),
            _peak(passing),
        )
        fits &= wanted + others <= len(ids)
        while least + others > len(ids):
            least, others = (least - 1, others) if least > others else (least, others - 1)
        split = min(wanted, len(ids) - others)
        for group, pool in ((standing, ids[:split]), (passing, ids[split:])):
            for sync in _overflowing(group, pool, live := list[Sync]()):
                merged.update(_make_room(sync, live))
                fits = False
    return [sync for sync in syncs if sync not in merged], fits


def _lifetime(sync: Sync) -> tuple[int, int]:
    """The first and last gap. A standing flag keeps its id for the whole of its loop."""
    if not sync.is_standing:
        return sync.set.rank, sync.wait.rank
    body = next(gap.run for gap in outwards(sync.wait) if isinstance(gap.run.owner, Loop))
    return body.ranks[0], body.ranks[-1]


def _peak(flags: list[Sync]) -> int:
    starts = ((_lifetime(sync)[0], sync.depth) for sync in flags)
    ends = ((_lifetime(sync)[1] + 1, -sync.depth) for sync in flags)
    return max(accumulate((change for _, change in sorted((*starts, *ends))), initial=0))


def _overflowing(flags: list[Sync], ids: list[int], live: list[Sync]) -> Iterator[Sync]:
    """Gives out ids, and yields a flag for as long as it finds none and is among the `live`.

    The id that was given out longest ago comes first, which gives its last wait time to pass.
    """
    for sync in sorted(flags, key=lambda each: (_lifetime(each)[0], -each.depth, each.wait.rank)):
        start = _lifetime(sync)[0]
        live[:] = [*(each for each in live if _lifetime(each)[1] >= start), sync]
        while sync in live:
            taken = {each.id + turn for each in live[:-1] for turn in range(each.depth)}
            free = set(ids) - taken
            if firsts := [id for id in ids if free.issuperset(range(id, id + sync.depth))]:
                sync.id = firsts[0]
                ids.sort(key=range(sync.id, sync.id + sync.depth).__contains__)
                break
            yield sync


def _make_room(sync: Sync, live: list[Sync]) -> Iterator[Sync]:
    """Takes one step towards an id for the last of the live flags. It yields any that goes."""
    if (deepest := max(live, key=lambda each: each.depth)).depth > 1:
        deepest.depth = 1
        return
    alike = [pair for pair in combinations(live, 2) if pair[0].wait.run is pair[1].wait.run]
    if not alike:
        sync.source = sync.destination = "ALL"
        live.remove(sync)
        return
    first, second = min(alike, key=_loss)
    second.set = max(first.set, second.set, key=lambda gap: gap.at)
    second.wait = min(first.wait, second.wait, key=lambda gap: gap.at)
    live.remove(first)
    yield first


def _loss(pair: tuple[Sync, Sync]) -> int:
    first, second = pair
    return abs(first.set.rank - second.set.rank) + abs(first.wait.rank - second.wait.rank)
