"""Random kernels whose tiles share bytes in every way, and whose outputs show any byte misread."""

import random

import numpy as np

SHAPES = ((8, 16), (8, 16), (8, 32), (16, 16), (4, 32))
INPUT_ROWS, OUTPUT_ROWS, COLUMNS = 64, 4096, 32
_VIEW, _PART = "!pto.tensor_view<?x?xi32>", "!pto.partition_tensor_view<?x?xi32>"


def tile_type(rows, cols, *more):
    return f"!pto.tile_buf<{', '.join(('vec', f'{rows}x{cols}xi32', 'valid=?x?', *more))}>"


def arguments(seed):
    """Trip counts include 0, and counts that no number of buffers divides."""
    rng = np.random.default_rng(seed)
    x = rng.integers(1, 1 << 20, INPUT_ROWS * COLUMNS).astype(np.int32)
    n, m, w = rng.choice([0, 1, 3, 5]), rng.choice([0, 1, 2]), rng.integers(0, 9)
    return x, np.zeros(OUTPUT_ROWS * COLUMNS, np.int32), int(n), int(m), int(w)


class _Writer:
    def __init__(self, seed):
        self.rng, self.lines, self.count, self.stores = random.Random(seed), [], 0, 0
        self.tiles, self.counters = [], []
        self.placed_share = self.rng.choice([0, 0.6, 1, 1])
        self.partial_share = self.rng.choice([0, 0.1, 0.4])
        self.spacing = self.rng.choice([256, 1024, 1024])

    def emit(self, text):
        self.count += 1
        self.lines.append(f"%v{self.count} = {text}")
        return f"%v{self.count}"

    def index(self, below):
        """One that changes with the loops around it."""
        total = "%w"
        for counter in self.counters:
            total = self.emit(f"arith.addi {total}, {counter} : index")
        return self.emit(f"arith.remsi {total}, %c{below} : index")

    def extent(self, size):
        if self.rng.random() >= self.partial_share:
            return f"%c{size}"
        return self.rng.choice([f"%c{size // 2}", self.index(size), self.index(size)])

    def allocate(self, shape, valid=None, *more):
        rows, cols = valid or map(self.extent, shape)
        is_placed = self.rng.random() < self.placed_share
        place = f"addr = %a{self.rng.randrange(6) * self.spacing} " if is_placed else ""
        kind = tile_type(*shape, *more)
        name = self.emit(f"pto.alloc_tile {place}valid_row = {rows} valid_col = {cols} : {kind}")
        return name, kind

    def tile(self, shape, new_share=0.1):
        """Mostly a recent one."""
        known = [each for other, each in self.tiles if other == shape][-3:]
        if not known or self.rng.random() < new_share:
            self.tiles.append((shape, made := self.allocate(shape)))
            return made
        return self.rng.choice([*known, known[-1]])

    def op(self, mnemonic, sources, result, options=""):
        names, kinds = (", ".join(each) for each in zip(*sources, strict=True))
        outs = " : ".join(result)
        self.lines.append(f"pto.{mnemonic} ins({names} : {kinds}) outs({outs}){options}")

    def window(self, view, row, shape):
        sizes = f"sizes = [%c{shape[0]}, %c{shape[1]}]"
        place = f"pto.partition_view {view}, offsets = [{row}, %c0], {sizes}"
        return self.emit(f"{place} : {_VIEW} -> {_PART}"), _PART

    def load(self, shape):
        view = self.rng.choice(["%xs"] * 7 + ["%ys"])
        self.op("tload", [self.window(view, self.index(32), shape)], self.tile(shape, 0.7))

    def store(self, shape):
        """Each has rows of its own, and adds to them so that every trip shows."""
        self.stores += 1
        row = self.emit(f"arith.constant {self.stores % 64 * 64} : index")
        row = self.emit(f"arith.addi {row}, {self.index(32)} : index")
        adds = self.rng.choice(["", *[" {atomicType = #pto<atomic_type atomic_add>}"] * 3])
        self.op("tstore", [self.tile(shape)], self.window("%ys", row, shape), adds)

    def compute(self, shape):
        a, b, d = self.tile(shape), self.tile(shape), self.tile(shape, 0.5)
        self.op(*self.rng.choice([("tadd", [a, b]), ("tmuls", [a, ("%seven", "i32")])]), d)

    def chain(self, shape):
        for step in (self.load, self.compute, self.store):
            step(shape)

    def fill(self, shape):
        self.op("texpands", [("%seven", "i32")], self.tile(shape, 0.5))

    def pad(self, shape):
        whole = self.allocate(shape, [f"%c{each}" for each in shape], "pad=1")
        self.op("tfillpad", [self.tile(shape)], whole)
        self.op("tmov", [whole], self.tile(shape, 0.5))

    def reduce(self, shape):
        self.op("trowmax", [self.tile(shape), self.tile(shape, 0.7)], self.tile(shape, 0.5))

    def join(self, shape):
        halves = [self.allocate((8, 16), ["%c8", self.rng.choice(["%c8", "%c16"])]) for _ in "ab"]
        for half in halves:
            self.op("tmov", [self.tile((8, 16))], half)
        self.op("tconcat", halves, self.tile((8, 32), 0.5))

    def element(self, shape):
        (a, kind), d = self.tile(shape), self.tile(shape)
        value = self.emit(f"pto.tgetval ins({a}, {self.index(32)} : {kind}, index) outs : i32")
        self.op("tsetval", [(self.index(16), "index"), (value, "i32")], d)

    def cut(self, shape):
        (parent, kind), part = self.tile((16, 16)), tile_type(8, 16)
        row = self.rng.choice(["%c0", "%c8", self.index(8)])
        window = f"pto.subview {parent}[{row}, %c0] sizes [8, 16] valid [%c8, {self.extent(16)}]"
        self.tiles.append(((8, 16), (self.emit(f"{window} : {kind} -> {part}"), part)))

    def reshape(self, shape):
        (source, kind), other = self.tile((8, 32)), tile_type(16, 16)
        made = self.emit(f"pto.treshape {source} : {kind} -> {other}")
        self.tiles.append(((16, 16), (made, other)))

    def resize(self, shape):
        (name, kind), (rows, cols) = self.tile(shape), map(self.extent, shape)
        self.lines.append(f"pto.set_validshape {name}, {rows}, {cols} : {kind}")

    def pick(self, shape):
        (a, kind), (b, _) = self.tile(shape), self.tile(shape, 0.5)
        chosen = self.emit(f"arith.select {self.test()}, {a}, {b} : {kind}")
        self.tiles.append((shape, (chosen, kind)))

    def test(self):
        number = self.rng.choice([*self.counters, *self.counters, self.index(2)])
        return self.emit(f"arith.cmpi {self.rng.choice(['eq', 'ne'])}, {number}, %c0 : index")

    def branch(self, depth):
        self.lines.append(f"scf.if {self.test()} {{")
        self.block(depth)
        if self.rng.random() < 0.6:
            self.lines.append("} else {")
            self.block(depth)
        self.lines.append("}")

    def loop(self, depth):
        self.count += 1
        name, carries = f"%i{self.count}", self.rng.random() < 0.3
        stop = self.rng.choice(["%n", "%n", "%m", "%c0", "%c1", "%c2", "%c5", "%c6"])
        head = f"scf.for {name} = %c0 to {stop} step {self.rng.choice(['%c1'] * 3 + ['%step'])}"
        if carries:
            head = f"{name}_last = {head} iter_args({name}_sum = %w) -> (index)"
        self.lines.append(head + " {")
        outer, self.counters = self.counters, [*self.counters, name, *[f"{name}_sum"] * carries]
        self.block(depth)
        if carries:
            self.lines.append(f"scf.yield {self.index(8)} : index")
        self.lines.append("}")
        self.counters = outer

    def block(self, depth):
        outer = list(self.tiles)
        usual = [self.chain] * 3 + [self.load, self.compute, self.store] * 2
        rare = [self.fill, self.pad, self.reduce, self.join, self.element, self.cut, self.reshape]
        steps = [*usual * 3, *rare, self.resize, self.resize, self.pick]
        for _ in range(self.rng.randint(1, 4) + 3 * (depth == 0)):
            if self.rng.random() < (0.4, 0.25, 0.1, 0)[depth]:
                self.rng.choice([self.loop, self.loop, self.branch])(depth + 1)
            else:
                self.rng.choice(steps)(self.rng.choice(SHAPES))
        for shape in sorted({shape for shape, _ in self.tiles}) if depth == 0 else ():
            self.store(shape)
        self.tiles = outer


def random_kernel(seed):
    writer = _Writer(seed)
    writer.block(0)
    numbers = (0, 1, 2, 4, 5, 6, 8, 16, 32, INPUT_ROWS, OUTPUT_ROWS)
    strides = f"strides = [%c{COLUMNS}, %c1] : {_VIEW}"
    body = (
        *(f"%c{each} = arith.constant {each} : index" for each in numbers),
        *(f"%a{each} = arith.constant {each} : i64" for each in range(0, 5121, 256)),
        "%seven = arith.constant 7 : i32",
        "%extra = arith.minsi %m, %c1 : index",
        "%wide = arith.maxsi %extra, %c0 : index",
        "%step = arith.addi %wide, %c1 : index",
        f"%xs = pto.make_tensor_view %x, shape = [%c{INPUT_ROWS}, %c{COLUMNS}], {strides}",
        f"%ys = pto.make_tensor_view %y, shape = [%c{OUTPUT_ROWS}, %c{COLUMNS}], {strides}",
        *writer.lines,
    )
    return "\n".join(
        (
            f'module attributes {{pto.target_arch = "{writer.rng.choice(["a2a3", "a5"])}"}} {{',
            "func.func @main(%x: !pto.ptr<i32>, %y: !pto.ptr<i32>,",
            "%n: index, %m: index, %w: index) {",
            *body,
            "return\n}\n}",
        )
    )
