"""What is proved of an index holds, and what a GPU kernel needs is proved."""

import random

import pytest
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, i32
from xdsl.dialects.func import FuncOp

from t81.dialects import det
from t81.passes.builder import Builder
from t81.passes.indexing import Indexing


def signed(number):
    return (number + 2**63) % 2**64 - 2**63


def unsigned(number):
    return number % 2**64


OPS = {
    "addi": lambda a, b: a + b,
    "subi": lambda a, b: a - b,
    "muli": lambda a, b: a * b,
    "andi": lambda a, b: a & b,
    "ori": lambda a, b: a | b,
    "xori": lambda a, b: a ^ b,
    "minsi": min,
    "maxsi": max,
    "minui": lambda a, b: min(unsigned(a), unsigned(b)),
}
BY_CONSTANT = {
    "divui": lambda a, b: unsigned(a) // b,
    "remui": lambda a, b: unsigned(a) % b,
    "shli": lambda a, b: a << b,
    "shrui": lambda a, b: unsigned(a) >> b,
}


def builder():
    function = FuncOp("f", ([det.index, MemRefType(i32, [DYNAMIC_INDEX])], []))
    return Builder(function), function.body.block


@pytest.mark.parametrize("seed", range(4))
def test_every_value_lies_in_its_extent(seed):
    rng, (b, block), proved = random.Random(seed), builder(), 0
    points = [(n, i) for n in (-(2**63), -3, 0, 9, 2**63 - 1) for i in range(6)]
    with b.inside(block) as (n, _), b.launch([1], [6]) as (_, (i,), _):
        pool = [(n, [n for n, _ in points]), (i, [i for _, i in points])]
        pool += [(b.index(c), [c] * len(points)) for c in (-2, 0, 5, 31, 2**31)]
        for _ in range(400):
            (left, lefts), (right, rights) = rng.choices(pool, k=2)
            name, meaning = rng.choice([*OPS.items(), *BY_CONSTANT.items()])
            if name in BY_CONSTANT:
                rights = [right := rng.choice([1, 2, 3, 31])] * len(points)
            numbers = [signed(meaning(*pair)) for pair in zip(lefts, rights, strict=True)]
            pool.append((left.apply(name, right), numbers))
    indexing = Indexing()
    for value, numbers in pool:
        extent = indexing.extent(indexing.polynomial(value.ssa))
        if extent and all(signed(end) == end for end in extent):
            assert extent[0] <= min(numbers) and max(numbers) <= extent[1]
            proved += len(set(numbers)) > 1
    assert proved > 20


@pytest.mark.parametrize(
    ("index", "size"),
    [
        (lambda n, i: n % 7, 7),
        (lambda n, i: i % 300, 256),
        (lambda n, i: i // 32 * 4 + i % 4, 32),
        (lambda n, i: (i >> 2 << 1) + (n & 1), 128),
        (lambda n, i: (i % 8 ^ n & 7) * 4, 29),
        (lambda n, i: n.max(0).min(17), 18),
        (lambda n, i: n.min(17).max(0), 18),
        (lambda n, i: (i - 1).apply("minui", 29), 30),
        (lambda n, i: (n < 0).select(i, 256), 257),
    ],
)
def test_the_least_size_that_holds_an_index_is_proved(index, size):
    b, block = builder()
    with b.inside(block) as (n, _), b.launch([1], [256]) as (_, (i,), _):
        loads = [b.load(b.alloc(i32, [room]), index(n, i)) for room in (size, size - 1)]
    assert [Indexing().may_fault(load.ssa.owner) for load in loads] == [False, True]


def test_whole_tiles_are_proved_and_a_ragged_one_is_not():
    b, block = builder()
    with b.inside(block) as (_, row):
        size = b.dim(row, 0)
        whole, all_tiles = size // 128, size.ceil_div(128)
        padded = b.alloc(i32, [all_tiles * 128])
        for buffer, tiles, lanes, may_fault in (
            (row, whole, 4, False),
            (padded, all_tiles, 4, False),
            (row, whole, 5, True),
            (row, all_tiles, 4, True),
        ):
            with b.launch([tiles], [32]) as ((g,), (i,), _):
                load = b.load(buffer, g * 128 + i * 4, lanes=lanes)
            assert Indexing().may_fault(load.ssa.owner) == may_fault
