"""`det-inline-launches` keeps the results and the first fault of random launches."""

import random

import numpy as np
import pytest
from sampling import seeds
from support import agreed
from xdsl.context import Context
from xdsl.dialects.builtin import MemRefType, ModuleOp, i32
from xdsl.dialects.func import FuncOp, ReturnOp

from t81.dialects import det
from t81.dialects.source.parser import parse_module
from t81.dialects.source.printer import print_module
from t81.passes.builder import Builder
from t81.passes.groups.inlining import DetInlineLaunches

ITEMS = 6
ROWS = MemRefType(i32, [2, ITEMS])


class Writer:
    """A scope is the indices that vary, and those that do not."""

    def __init__(self, b, rng, place, buffers, may_fault):
        self.b, self.rng, self.may_fault = b, rng, may_fault
        self.group, self.item = place
        self.source, self.out, self.tile = buffers

    def block(self, own, common, depth):
        own, common = list(own), list(common)
        steps = [self.compute, self.exchange, self.choose_buffer, self.record]
        steps += [self.check] * self.may_fault + [self.loop, self.branch] * (depth > 0)
        for step in self.rng.choices(steps, k=4):
            step(own, common, depth - 1)
        return [self.rng.choice(own[-3:]), self.rng.choice(own), self.rng.choice(common[-2:])]

    def compute(self, own, common, _):
        own.append(self.rng.choice(own) * 3 + self.rng.choice(own + common))
        common.append(self.rng.choice(common) + self.rng.randrange(3))

    def exchange(self, own, common, _):
        b = self.b
        b.store(self.rng.choice(own).cast("index_cast", i32), self.tile, self.item)
        b.barrier()
        for scope in (own, common):
            scope.append(b.load(self.tile, scope[-1] % ITEMS).cast("index_cast", det.index))
        b.barrier()

    def choose_buffer(self, own, *_):
        b, is_odd = self.b, (self.rng.choice(own) & 1).eq(1)
        (chosen,) = b.branch(is_odd, lambda: [self.source], lambda: [self.out])
        b.barrier()
        own.append(b.load(chosen, self.group, self.item).cast("index_cast", det.index))

    def record(self, own, *_):
        place = self.out, self.group, self.item
        self.b.store(self.b.load(*place) * 5 + own[-1].cast("index_cast", i32), *place)

    def check(self, own, *_):
        self.b.require((self.rng.choice(own) % 11).ne(self.rng.randrange(11)), "value", "found")

    def loop(self, own, common, depth):
        def body(turn, first, second, same):
            return self.block([*own, first, second], [*common, turn, same], depth)

        start = [self.rng.choice(own), own[-1], common[-1]]
        self.keep(self.b.fold(self.rng.choice(common) % 3, start, body), own, common)

    def branch(self, own, common, depth):
        arms = [lambda: self.block(own, common, depth)] * 2
        self.keep(self.b.branch((self.rng.choice(common) & 1).eq(0), *arms), own, common)

    def keep(self, results, own, common):
        own += results[:2]
        common += results[2:]
        self.record(own)


def random_launch(seed):
    function = FuncOp("main", ([ROWS, ROWS, det.index], []))
    b = Builder(function)
    with b.inside(function.body.block) as (source, out, n):
        with b.launch([2], [2, 3], [MemRefType(i32, [ITEMS])]) as ((g,), (y, x), (tile,)):
            item = y * 3 + x
            writer = Writer(b, random.Random(seed), (g, item), (source, out, tile), seed % 2)
            for value in writer.block([y, x, item], [g, n], depth=2):
                writer.record([value])
        b.emit(ReturnOp, [])
    return print_module(ModuleOp([function]))


@pytest.mark.parametrize("seed", seeds(4, full=10))
def test_inlining_changes_no_outcome(seed):
    text = random_launch(seed)
    module = parse_module(text, "test.mlir")
    DetInlineLaunches().apply(Context(), module)
    inlined, source = print_module(module, locations=True), np.arange(12, dtype=np.int32)
    assert "det.launch" not in inlined
    for n in (1, 2):
        arguments = source.reshape(2, ITEMS), np.ones((2, ITEMS), np.int32), n
        agreed(inlined, *arguments, backends=["oracle"], reference=text)
