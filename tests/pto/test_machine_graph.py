"""Holds the machine against a happens-before graph, and its footprints against sets of bytes."""

import random
from collections import Counter, defaultdict
from itertools import combinations, product

import pytest
from machine_support import SYNCALL, flag, matrix, replay, tile

from t81.dialects.diagnostics import Fault
from t81.dialects.pto_machine.actions import (
    Access,
    Await,
    Axis,
    Barrier,
    GetToken,
    GlobalPart,
    ReleaseToken,
    SetFlag,
    Signal,
    TilePart,
    WaitFlag,
    Work,
)
from t81.dialects.pto_machine.cores import Block, spans_blocks
from t81.dialects.pto_machine.layouts import Layout
from t81.dialects.pto_machine.targets import TARGETS

PIPES = ("S", "V", "M", "MTE3")
BLOCK = Block(1, 1)


def bytes_of(part):
    places = product(range(part.rows), range(part.cols))
    if isinstance(part, GlobalPart):
        size, starts = part.element_bytes, (part.offset_of(*place) for place in places)
    else:
        size = part.layout.element_bytes
        offsets = (part.layout.offset(part.row + row, part.col + col) for row, col in places)
        starts = (part.address + offset * size for offset in offsets)
    return {start + byte for start in starts for byte in range(size)}


def random_matrix(rng):
    def axes(*strides):
        count = rng.choice([1, 1, 2])
        return tuple(Axis(rng.randint(1, 4), rng.choice(strides)) for _ in range(count))

    rows, cols = axes(0, 24, 48, 48, 48, 96, -48), axes(2, 2, 2, 2, 4, 48)
    return GlobalPart(
        0, 600 + rng.randrange(400), 2, rows, cols, rng.randrange(7), rng.randint(1, 9)
    )


def random_tile(rng):
    orders = (
        rng.choice(["row_major", "col_major"]),
        rng.choice(["none_box", "row_major", "col_major"]),
    )
    row, col = rng.randrange(32), rng.randrange(16)
    shape = rng.randint(1, 32 - row), rng.randint(1, 16 - col)
    return TilePart("vec", Layout(32, 16, 4, *orders), 32 * rng.randrange(20), row, col, *shape)


@pytest.mark.parametrize("random_part", [random_matrix, random_tile])
def test_conflicts_are_exact_to_the_byte(random_part):
    rng, verdicts = random.Random(1), Counter()
    for _ in range(500):
        *written, read = (random_part(rng) for _ in range(3))
        writes = tuple(Access("write", part, "d") for part in written)
        shared = [bytes_of(part) & bytes_of(read) for part in written]
        ranges = [f"bytes {min(each)} to {max(each)} " for each in shared if each]
        try:
            replay([Work("V", writes), Work("M", (Access("read", read, "a"),))])
        except Fault as fault:
            assert any(each in fault.message for each in ranges), (written, read)
        else:
            assert not ranges, (written, read)
        verdicts[bool(ranges)] += 1
    assert min(verdicts[True], verdicts[False]) > 100


def random_launch(rng):
    """Two blocks. Each wait has its set or signal, though a wait may come too early."""
    cores = [[] for _ in range(2 * BLOCK.size)]
    active = rng.sample(range(len(cores)), rng.choice([1, 1, 2, 3]))
    for id in range(rng.randint(5, 30)):
        number, pipe, other = rng.choice(active), *rng.sample(PIPES, 2)
        core, kind = cores[number], rng.randrange(20)
        if kind < 6:
            part = rng.choice(
                [tile(16 * rng.randrange(4), 1, 8), matrix(0, rng.randrange(4), 2, 2)]
            )
            modes = ["read", "write", *["atomic"] * isinstance(part, GlobalPart)]
            core.append(Work(pipe, (Access(rng.choice(modes), part, "a"),)))
        elif kind < 12:
            raised, awaited = flag(pipe, other, id)
            core.append(raised)
            core.insert(max(len(core) - rng.choice([0, 0, 0, 0, 0, 1, 3]), 0), awaited)
        elif kind < 14:
            core.append(Barrier(rng.choice([pipe, "ALL"])))
        elif kind < 16:
            core += [ReleaseToken(pipe, rng.randrange(2), 0), GetToken(other, rng.randrange(2), 0)]
        elif kind < 18:
            core.append(Signal(pipe, "pair", id))
            cores[number ^ 1].append(Await(other, "pair", id, "vectors" if number % 2 else "cube"))
        elif kind < 19:
            for each in cores:
                each += [Signal(pipe, "everyone", id), Await(other, "everyone", id, "all")]
        else:
            for each in cores:
                each += SYNCALL
    return cores


def pipe_of(action):
    if isinstance(action, SetFlag | WaitFlag):
        return action.flag.source if isinstance(action, SetFlag) else action.flag.destination
    return "S" if action.pipe == "ALL" else action.pipe


def edges_of(cores):
    """What each start and end must follow; and what else it follows in the machine's schedule."""
    order, schedule, sent = defaultdict(set), defaultdict(set), defaultdict(list)
    for number, core in enumerate(cores):
        for place, action in enumerate(core):
            if isinstance(action, Signal):
                sent[number, action.channel, action.id].append(("start", number, place))
    for number, core in enumerate(cores):
        for place, action in enumerate(core):
            start, pipe = ("start", number, place), pipe_of(action)
            order["end", number, place].add(start)
            drains = isinstance(action, SetFlag | Signal | ReleaseToken | Barrier)
            for at, earlier in enumerate(core[:place]):
                its_pipe, end = pipe_of(earlier), ("end", number, at)
                if its_pipe == "S" or action == Barrier("ALL"):
                    order[start].add(end)
                if isinstance(earlier, Await):
                    schedule[start] |= schedule["signals", number, at]
                if its_pipe == pipe:
                    # A set, signal or release waits for the pipe's work, but holds nothing back.
                    is_gate = not isinstance(earlier, SetFlag | Signal | ReleaseToken)
                    (order if is_gate else schedule)[start].add(("start", number, at))
                    order[start] |= {end} if drains else set()
                if type(action) is GetToken and type(earlier) is ReleaseToken:
                    order[start] |= {end} if earlier.id == action.id else set()
            if isinstance(action, WaitFlag):
                (at,) = (
                    at for at, each in enumerate(core) if type(each) is SetFlag and each == action
                )
                order[start].add(("end", number, at))
            if isinstance(action, Await):
                nth = sum(type(each) is Await and each == action for each in core[:place])
                peers = range(len(cores)) if spans_blocks(action.peers) else [number ^ 1]
                signals = {sent[peer, action.channel, action.id][nth] for peer in peers}
                order[start] |= signals
                schedule["signals", number, place] = signals
    return order, schedule


def ancestors(node, *graphs):
    found, open_nodes = set(), [node]
    while open_nodes:
        node = open_nodes.pop()
        new = {parent for graph in graphs for parent in graph.get(node, ())} - found
        found |= new
        open_nodes += new
    return found


def expected_verdict(cores, target):
    order, schedule = edges_of(cores)
    placed = [(number, *each) for number, core in enumerate(cores) for each in enumerate(core)]
    waits = [("start", number, at) for number, at, each in placed if type(each) is WaitFlag]
    if any(wait in ancestors(wait, order, schedule) for wait in waits):
        return "hang"
    works = [each for each in placed if isinstance(each[2], Work)]
    before = {each[:2]: ancestors(("start", *each[:2]), order) for each in works}
    for (core, at, one), (its_core, its_at, other) in combinations(works, 2):
        ((mode, part, _),), ((its_mode, its_part, _),) = one.accesses, other.accesses
        is_shared = type(part) is type(its_part) and (core == its_core or type(part) is GlobalPart)
        is_in_turn = (core, one.pipe) == (its_core, other.pipe) and one.pipe in target.ordered_pipes
        if (
            is_shared
            and not is_in_turn
            and (mode != its_mode or mode == "write")
            and bytes_of(part) & bytes_of(its_part)
            and ("end", core, at) not in before[its_core, its_at]
            and ("end", its_core, its_at) not in before[core, at]
        ):
            return "race"
    return None


@pytest.mark.parametrize("target", ["a2a3", "a5"])
def test_verdicts_match_a_happens_before_graph(target):
    rng, verdicts = random.Random(target), Counter()
    for _ in range(400):
        cores = random_launch(rng)
        verdicts[expected := expected_verdict(cores, TARGETS[target])] += 1
        try:
            found = replay(*cores, target=target, block=BLOCK) and None
        except Fault as fault:
            found = fault.kind
        # A race may come to light before a hang does.
        assert found == expected or (expected, found) == ("hang", "race"), cores
    assert min(verdicts[each] for each in ("hang", "race", None)) > 40
