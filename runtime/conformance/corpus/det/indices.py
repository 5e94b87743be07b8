"""Random copies between buffers, with indices and sizes that are right, nearly right or wild.

The loops have the forms that `passes/indexing.py` proves to be in bounds, but each part may slip.
A parallel loop may race, so these programs are not part of the corpus.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

import numpy as np

from ..cases import EITHER, Case, Rng, pick
from ..data import Draw
from ..writer import Named, Program, names_of

_WILD = (-1, -2, -8, 1 << 41, 1 << 61, 1 << 62, (1 << 62) + 1, (1 << 63) - 1, -(1 << 63))
_SIZES = (0, 1, 3, 4, 7, 8, 8, 9, 12, 16, 17)
_MOST_TRIPS = 40
_SLIPS = 0.08
_CALLS = 8
_ARITHMETIC = ("addi", "subi", "muli", "andi", "ori", "xori", "minsi", "maxsi", "minui", "maxui")
_BY_CONSTANTS = ("divui", "divsi", "remui", "remsi", "shli", "shrui", "shrsi")

Index = Named | int
Walk = tuple[list[Named], Callable[..., Named]]
"""The counts of a dimension's outer loops, and what makes its index from their variables."""


def _dims(buffer: Named) -> list[str]:
    return buffer.type.removeprefix("memref<").split("x")[:-1]


def _any_index(draw: Draw) -> np.int64:
    return np.int64(pick(draw.rng, _WILD if draw.rng.random() < 0.2 else (0, 1, 2, 2, *_SIZES)))


class _Copies(Program):
    def __init__(self, rng: Rng) -> None:
        super().__init__(rng, {dim: pick(rng, _SIZES) for dim in "nk" if rng.random() < 0.3})
        self.element = pick(rng, ("i8", "i16", "i32", "i32", "i64"))
        shapes = pick(rng, (("n", "n"), ("n", "n"), ("n", "k"), ("mn", "mn"), ("mn", "k")))
        self.buffers = [self.array(dims, self.element, "memref") for dims in shapes]
        self.inner_loops = ExitStack()

    def slips(self) -> bool:
        return self.rng.random() < _SLIPS

    def index(self, value: Index) -> Named:
        if isinstance(value, Named):
            return value
        number = value + self.slips() * pick(self.rng, (1, -1))
        return self.typed(f"det.constant {max(min(number, _WILD[-2]), _WILD[-1])} :", "index")

    def op(self, name: str, a: Index, b: Index) -> Named:
        return self.typed(f"det.{name} {self.index(a)}, {self.index(b)} :", "index")

    def size(self, buffer: Named, dim: int) -> Named:
        if self.slips():
            buffer, dim = pick(self.rng, self.buffers), -1
        return self.define(f"det.dim {buffer}[{dim % len(_dims(buffer))}] : {buffer.type}", "index")

    def wild(self, depth: int = 1) -> Named:
        match pick(self.rng, range(4 + 2 * bool(depth))):
            case 0:
                return self.index(pick(self.rng, _SIZES + _WILD))
            case 1:
                return self.size(pick(self.rng, self.buffers), -1)
            case 2 | 3:
                return self.argument("index", _any_index)
            case 4:
                return self.op(pick(self.rng, _ARITHMETIC), self.wild(0), self.wild(depth - 1))
            case _:
                divisor = pick(self.rng, (1, 2, 3, 4, 8, 31, 62))
                return self.op(pick(self.rng, _BY_CONSTANTS), self.wild(depth - 1), divisor)

    def condition(self) -> Named:
        return self.define(f"det.cmpi slt, {self.wild(0)}, {self.wild(0)} : index", "i1")

    def limited(self, most: int, depth: int = 1) -> Named:
        """From 0 to `most`, or so it may seem."""
        match pick(self.rng, range(4 + 2 * bool(depth))):
            case 0:
                return self.op("remsi" if self.slips() else "remui", self.wild(), most + 1)
            case 1 | 2:
                return self.op(pick(self.rng, ("andi", "minui", "minsi")), self.wild(), most)
            case 3:
                return self.op("maxsi", self.op("minsi", self.wild(), most), 0)
            case 4:
                sides = self.limited(most // 2, 0), self.limited(most // 2, 0)
                return self.op(pick(self.rng, _ARITHMETIC), *sides)
            case _:
                sides = names_of([self.limited(most, 0), self.limited(most, 0)])
                return self.typed(f"det.select {self.condition()}, {sides} :", "index")

    def inner(self, count: Index) -> Named:
        variable = self.fresh("index")
        self.inner_loops.enter_context(self.region(f"det.for {variable} < {self.index(count)}"))
        return variable

    def walk(self, buffer: Named, dim: int, lanes: int) -> Walk:
        kind, tile = self.rng.integers(8), lanes * pick(self.rng, (1, 2, 4))
        if kind == 0:
            declared = _dims(buffer)[dim]
            place = self.limited(max((8 if declared == "?" else int(declared)) - lanes, 0))
            return [], lambda: place
        size = self.size(buffer, dim)

        def whole_tiles(at: Named) -> Named:
            start = self.op("muli", at, tile)
            within = self.inner(tile) if lanes == 1 else pick(self.rng, (0, tile - lanes))
            return self.op("addi", start, within)

        def ragged_tiles(at: Named) -> Named:
            start = self.op("muli", at, tile)
            if lanes > 1:
                return start
            left = self.op("minui" if self.slips() else "minsi", self.op("subi", size, start), tile)
            return self.op("addi", start, self.inner(left))

        def shifted(at: Named) -> Named:
            return self.op(pick(self.rng, ("addi", "subi", "muli", "xori")), self.wild(), at)

        def plain(at: Named) -> Named:
            return at

        if kind <= 2:
            return [self.op("divui", size, tile)], whole_tiles
        if kind <= 4:
            return [self.op("divui", self.op("addi", size, tile - 1), tile)], ragged_tiles
        return [size], shifted if kind == 5 else plain

    def copy(self, source: Named, target: Named) -> None:
        """Walks over one of the buffers, and touches the other at the same last indices."""
        lanes, walked = pick(self.rng, (1, 1, 1, 2, 4, 8)), pick(self.rng, (source, target))
        rank = len(_dims(walked))
        walks = [self.walk(walked, dim, lanes if dim == rank - 1 else 1) for dim in range(rank)]
        variables = [[self.fresh("index") for _ in counts] for counts, _ in walks]
        ranges: list[str] = []
        for (counts, _), own in zip(walks, variables, strict=True):
            for count, variable in zip(counts, own, strict=True):
                few = self.define(f"det.cmpi slt, {count}, {self.index(_MOST_TRIPS)} : index", "i1")
                self.lines.append(f'det.assert value "expected a short loop" () {few} : i1')
                ranges.append(f"{variable} < {count}")
        is_parallel = ranges and self.rng.random() < 0.6
        loops = [f"det.parallel {', '.join(ranges)}"] if is_parallel else []
        with self.inner_loops:
            for loop in loops or [f"det.for {each}" for each in ranges]:
                self.inner_loops.enter_context(self.region(loop))
            indices = [make(*own) for (_, make), own in zip(walks, variables, strict=True)]
            written = f"vector<{lanes}x{self.element}>" if lanes > 1 else self.element
            stream = "stream" * self.slips()
            value = self.define(f"det.load {self.place(source, indices, stream)}, {written}", "")
            value = self.typed(f"det.addi {value}, {value} :", written)
            self.lines.append(f"det.store {value}, {self.place(target, indices)}, {written}")

    def place(self, buffer: Named, indices: Sequence[Named], hint: str = "") -> str:
        rank, clip = len(_dims(buffer)), "clip" * (self.rng.random() < 0.4)
        own = [*(self.index(0) for _ in range(rank - len(indices))), *indices[-rank:]]
        return f"{buffer}[{names_of(own)}] {clip} {hint} : {buffer.type}"

    def sized(self, sizes: Sequence[Index]) -> tuple[str, str]:
        """The operands and the type of a buffer."""
        dims = "".join(f"{size}x" if isinstance(size, int) else "?x" for size in sizes)
        dynamic = [size for size in sizes if isinstance(size, Named)]
        return f"({names_of(dynamic)})", f"memref<{dims}{self.element}>"

    def allocate(self, like: Named) -> Named:
        def size(dim: int, declared: str) -> Index:
            if declared != "?":
                return int(declared)
            return self.wild() if self.rng.random() < 0.3 else self.size(like, dim)

        sizes, written = self.sized([size(*each) for each in enumerate(_dims(like))])
        return self.typed(f"det.alloc{sizes} :", written)

    def view(self, buffer: Named) -> Named:
        first, last = self.size(buffer, 0), self.size(buffer, -1)
        if len(_dims(buffer)) == 2:
            shape = pick(self.rng, ([self.op("muli", first, last)], [last, first]))
        else:
            width = pick(self.rng, (1, 2, 4))
            shape = [self.wild() if self.slips() else self.op("divui", first, width), width]
        sizes, written = self.sized(shape)
        return self.typed(f"det.view {buffer}{sizes} : {buffer.type} to", written)

    def window(self, buffer: Named) -> Named:
        width, declared = int(self.element[1:]) // 8, _dims(buffer)[-1]
        count, room = pick(self.rng, _SIZES[:6]), 8 if declared == "?" else int(declared)
        offset = self.wild() if self.slips() else self.limited(max(room - count, 0) * width)
        shape = pick(self.rng, ([count], [count], [self.wild()], [self.wild(0), self.wild(0)]))
        sizes, written = self.sized(shape)
        return self.typed(f"det.window {buffer}[{offset}]{sizes} : {buffer.type} to", written)

    def either(self, buffer: Named) -> Named:
        result = self.fresh(buffer.type)
        with self.region(f"{result} = scf.if {self.condition()} -> ({buffer.type})"):
            self.lines += [f"scf.yield {buffer} : {buffer.type}", "} else {"]
            self.lines.append(f"scf.yield {self.allocate(buffer)} : {buffer.type}")
        return result

    def carried(self, buffer: Named) -> Named:
        """Each trip copies the buffer to a new one, and drops it."""
        result, old = self.fresh(buffer.type), self.fresh(buffer.type)
        trips, carry = self.op("andi", self.wild(0), 2), f"carry({old} = {buffer} : {old.type})"
        with self.region(f"{result} = det.for {self.fresh('index')} < {trips} {carry}"):
            self.copy(old, new := self.allocate(old))
            self.lines.append(f"det.yield {new} : {new.type}")
        return result


def copies(number: int, rng: Rng) -> Case:
    p = _Copies(rng)
    (source, target), results = p.buffers, list[Named]()
    derive = [p.view, p.view, p.window, p.window, p.window, p.either, p.carried]
    match number % 6:
        case 0:
            source = pick(rng, derive)(source)
        case 1:
            target = pick(rng, derive)(pick(rng, (source, target)))
        case 2:
            results.append(target := p.allocate(target))
        case 3:
            p.copy(source, scratch := p.allocate(source))
            source = pick(rng, derive)(scratch) if rng.random() < 0.4 else scratch
        case _:
            pass
    p.copy(source, target)
    sizes = ({"n": pick(rng, _SIZES), "k": pick(rng, _SIZES)} for _ in range(_CALLS))
    calls = [p.call("bits", m=pick(rng, (0, 1, 2, 2)), **each) for each in sizes]
    return Case(p.function(results), [call._replace(ending=EITHER) for call in calls])
