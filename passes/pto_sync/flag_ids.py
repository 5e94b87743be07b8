"""Fits planned flags into the ids of their pair of pipes."""

from collections.abc import Collection, Iterator
from itertools import combinations

from ...dialects.pto_machine.actions import Flag
from ...dialects.pto_machine.targets import FLAG_IDS
from .plan import Phase, Sync, outwards
from .statements import Loop

_Time = tuple[int, Phase]


def assign_ids(syncs: list[Sync], reserved: Collection[Flag]) -> tuple[list[Sync], bool]:
    """And whether they fitted as they were. If not, some now order more than they must.

    First, flags that cross trips are kept to their own loops. Then two flags become one. Only
    where that does not help either does a `PIPE_ALL` barrier take a flag's place.
    """
    pairs: dict[tuple[str, str], list[Sync]] = {}
    for sync in syncs:
        if not sync.is_barrier:
            pairs.setdefault((sync.source, sync.destination), []).append(sync)
    merged, fits = set[Sync](), True
    for pair, flags in pairs.items():
        ids = [id for id in range(FLAG_IDS) if Flag(*pair, id) not in reserved]
        if any(_overflowing(flags, ids, [])):
            fits = False
            for sync in flags:
                _keep_to_loop(sync)
            for sync in _overflowing(flags, ids, live := list[Sync]()):
                merged.update(_make_room(sync, live))
    return [sync for sync in syncs if sync not in merged], fits


def _lifetime(sync: Sync) -> tuple[_Time, _Time]:
    if sync.scope:
        return (sync.scope[0].rank, Phase.PRIME), (sync.scope[1].rank, Phase.DRAIN)
    return (sync.set.rank, Phase.SET), (sync.wait.rank, Phase.WAIT)


def _overflowing(flags: list[Sync], ids: list[int], live: list[Sync]) -> Iterator[Sync]:
    """Gives out ids, and yields a flag for as long as it finds none and is among the `live`.

    The id that has been free the longest comes first, which gives its last wait time to pass.
    """
    ids = list(ids)
    for sync in sorted(flags, key=lambda each: (_lifetime(each)[0], -each.depth)):
        start = _lifetime(sync)[0]
        live[:] = [*(each for each in live if _lifetime(each)[1] > start), sync]
        while sync in live:
            taken = {each.id + turn for each in live[:-1] for turn in range(each.depth)}
            free = set(ids) - taken
            firsts = [id for id in ids if free.issuperset(range(id, id + sync.depth))]
            if firsts:
                sync.id = firsts[0]
                ids.sort(key=lambda id: 0 <= id - firsts[0] < sync.depth)
                break
            yield sync


def _keep_to_loop(sync: Sync) -> None:
    if sync.scope:
        *_, outermost = (
            gap.run.parent for gap in outwards(sync.wait) if isinstance(gap.run.owner, Loop)
        )
        assert outermost
        sync.scope = outermost, outermost.next


def _make_room(sync: Sync, live: list[Sync]) -> Iterator[Sync]:
    """Takes one step towards an id for the last of the live flags. It yields any that goes."""
    if (deepest := max(live, key=lambda each: each.depth)).depth > 1:
        deepest.depth = 1
        return
    alike = [
        (first, second)
        for first, second in combinations(live, 2)
        if first.wait.run is second.wait.run and first.scope == second.scope
    ]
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
