"""Seeded random PTO kernels without flags, whose accesses are in bounds for any `arguments`.

Tiles share bytes through equal and overlapping addresses, subviews, reshapes, multi-buffers,
branches and loops. Global accesses move with the loops' variables, by rows and by columns.
"""

import random
import re

import numpy as np

ROWS, COLS = 256, 64
MOST_TRIPS = 3
_SYNC = re.compile(r"pto\.(set_flag|wait_flag|barrier)")
VIEW = "!pto.tensor_view<?x?xf32>"
WIDE, NARROW = "!pto.tile_buf<vec, 8x32xf32>", "!pto.tile_buf<vec, 8x16xf32>"
_LONG, _FLAT = "!pto.tile_buf<vec, 16x64xf32>", "!pto.tile_buf<vec, 16x16xf32>"
OPEN = "!pto.tile_buf<vec, 8x32xf32, valid=?x?>"
_MAT = "!pto.tile_buf<mat, 16x16xf32, blayout=col_major, slayout=row_major>"
_LEFT = "!pto.tile_buf<left, 16x16xf32, slayout=row_major>"
_RIGHT = "!pto.tile_buf<right, 16x16xf32, slayout=col_major>"
_ACC = "!pto.tile_buf<acc, 16x16xf32, blayout=col_major, slayout=row_major, fractal=1024>"


def random_kernel(seed, *, size=14, addresses=True, target=None, kind=None):
    """The text of `@kernel(%x, %y, %n, %m, %p)`, with about `size` tile ops."""
    rng = random.Random(seed)
    target, kind = (
        target or rng.choice(["a2a3", "a5"]),
        kind or rng.choice(3 * ["vector"] + ["cube"]),
    )
    return KernelWriter(rng, kind, addresses).kernel(target, size)


def arguments(seed):
    """Two arrays of small whole numbers, two trip counts and a number that branches test."""
    rng = np.random.default_rng(seed)
    arrays = rng.integers(-2, 3, (2, ROWS, COLS)).astype(np.float32)
    return [*arrays, *map(int, rng.integers(0, MOST_TRIPS + 1, 3))]


def sync_lines(text):
    """The numbers, from 0, of the lines that hold a flag or a barrier."""
    return [at for at, line in enumerate(text.splitlines()) if _SYNC.search(line)]


def without_lines(text, numbers):
    """They become blank, so that the others keep their positions."""
    return "\n".join("" if at in numbers else line for at, line in enumerate(text.splitlines()))


class KernelWriter:
    def __init__(self, rng, kind, addresses):
        self.rng, self.kind, self.addresses = rng, kind, addresses
        self.lines, self.constants, self.count = [], {}, 0
        self.tiles, self.variables, self.multi = {}, [], None

    def kernel(self, target, size):
        shape = f"shape = [{self.number(ROWS)}, {self.number(COLS)}]"
        strides = f"strides = [{self.number(COLS)}, {self.number(1)}]"
        self.views = [
            self.value(f"pto.make_tensor_view {name}, {shape}, {strides} : {VIEW}")
            for name in ("%x", "%y")
        ]
        if self.kind == "cube":
            for tile in (_MAT, _MAT, _MAT, _LEFT, _LEFT, _RIGHT, _RIGHT, _ACC, _ACC):
                self.allocate(tile, 1024 * self.rng.randrange(3))
        else:
            self.allocate_vectors()
        self.block(size, 0)
        head = (
            f'module attributes {{pto.target_arch = "{target}"}} {{\n'
            "func.func @kernel(%x: !pto.ptr<f32>, %y: !pto.ptr<f32>, %n: index, %m: index, "
            f"%p: index) attributes {{pto.kernel_kind = #pto.kernel_kind<{self.kind}>}} {{"
        )
        constants = [f"{name} = arith.constant {text}" for text, name in self.constants.items()]
        return "\n".join([head, *constants, *self.lines, "return", "}", "}", ""])

    def number(self, value, of_type="index"):
        return self.constants.setdefault(f"{value} : {of_type}", f"%c{len(self.constants)}")

    def name(self):
        self.count += 1
        return f"%v{self.count}"

    def value(self, text):
        self.lines.append(f"{(name := self.name())} = {text}")
        return name

    def index(self, op, first, second):
        return self.value(f"arith.{op} {first}, {second} : index")

    def place(self, address):
        return f" addr = {self.number(address, 'i64')}" if self.addresses else ""

    def keep(self, tile, name):
        self.tiles[tile] = [*self.tiles.get(tile, []), name]
        return name

    def allocate(self, tile, address, valid=""):
        return self.keep(tile, self.value(f"pto.alloc_tile{self.place(address)}{valid} : {tile}"))

    def allocate_vectors(self):
        for _ in range(4):
            self.allocate(WIDE, 512 * self.rng.randrange(10))
        for _ in range(2):
            self.allocate(_LONG, 4096 * self.rng.randrange(1, 4))
            corner = f"{self.number(0)}, {self.number(self.rng.choice([0, 8, 16]))}"
            whole = self.pick(WIDE)
            part = self.value(f"pto.subview {whole}[{corner}] sizes [8, 16] : {WIDE} -> {NARROW}")
            self.keep(NARROW, part)
        self.keep(_FLAT, self.value(f"pto.treshape {self.pick(WIDE)} : {WIDE} -> {_FLAT}"))
        valid = f" valid_row = {self.number(8)} valid_col = {self.number(32)}"
        self.allocate(OPEN, 512 * self.rng.randrange(10), valid)
        self.slots = self.rng.choice([2, 2, 3])
        self.multi_type = f"!pto.multi_tile_buf<{WIDE}, count={self.slots}>"
        self.multi = self.value(f"pto.alloc_multi_tile{self.place(4096)} : {self.multi_type}")

    def pick(self, tile):
        """Those made last are the likeliest, so that each is used soon."""
        return self.rng.choice(self.tiles[tile] + 2 * self.tiles[tile][4:])

    def block(self, size, depth):
        outer = dict(self.tiles)
        while size > 0:
            inner = min(size, self.rng.randint(2, 7))
            if depth < 3 and self.rng.random() < 0.3:
                self.rng.choice([self.loop, self.loop, self.branch])(inner, depth + 1)
                size -= inner
            else:
                (self.cube_op if self.kind == "cube" else self.vector_op)()
                size -= 1
        chosen, self.tiles = self.pick(self.carried_type), outer
        return chosen

    @property
    def carried_type(self):
        return _MAT if self.kind == "cube" else WIDE

    def loop(self, size, depth):
        rng, tile, variable, result = self.rng, self.carried_type, self.name(), self.name()
        stop = rng.choice(["%n", "%m", self.number(rng.randint(1, MOST_TRIPS))])
        start = self.number(rng.choice([0, 0, 0, 1]))
        head = f"scf.for {variable} = {start} to {stop} step {self.number(1)}"
        outer, carries = dict(self.tiles), rng.random() < 0.2
        if carries:
            first, second = self.name(), self.name()
            given = f"{first} = {self.pick(tile)}, {second} = {self.pick(tile)}"
            head = f"{result}:2 = {head} iter_args({given}) -> ({tile}, {tile})"
            self.keep(tile, first), self.keep(tile, second)
        self.lines.append(head + " {")
        self.variables.append((variable, stop))
        for ahead in range(rng.choice([0, 0, 1, 2]) if self.multi else 0):
            turn = self.index("addi", variable, self.number(ahead))
            slot = self.index("remsi", turn, self.number(self.slots))
            types = f"{self.multi_type} -> {tile}"
            self.keep(tile, self.value(f"pto.multi_tile_get {self.multi}[{slot}] : {types}"))
        last = self.block(size, depth)
        self.variables.pop()
        self.tiles = outer
        if carries:
            self.lines.append(f"scf.yield {second}, {rng.choice([first, last])} : {tile}, {tile}")
            self.keep(tile, f"{result}#0")
        self.lines.append("}")

    def condition(self):
        rng, (variable, stop) = self.rng, self.rng.choice([("%p", "%n"), *self.variables * 2])
        if (form := rng.randrange(4)) == 0:
            variable, other = self.index("addi", variable, self.number(1)), stop
        elif form == 1:
            variable, other = self.index("remsi", variable, self.number(2)), self.number(0)
        else:
            other = self.number(rng.randrange(3))
        predicate = rng.choice(["eq", "ne", "slt", "sgt", "uge"])
        return self.value(f"arith.cmpi {predicate}, {variable}, {other} : index")

    def branch(self, size, depth):
        tile, result, yields = self.carried_type, self.name(), self.rng.random() < 0.2
        head = f"scf.if {self.condition()}"
        self.lines.append(f"{result} = {head} -> ({tile}) {{" if yields else head + " {")
        other = self.rng.randrange(size)
        for share, end in ((size - other, "} else {"), (other, "}")):
            chosen = self.block(share, depth)
            self.lines += [f"scf.yield {chosen} : {tile}"] * yields + [end]
        if yields:
            self.keep(tile, result)

    def offset(self, unit, most):
        """From 0 to `most`, in multiples of the unit."""
        rng = self.rng
        step = unit * rng.choice([1, 1, 2])
        if not self.variables or step * MOST_TRIPS > most or rng.random() < 0.3:
            return self.number(min(unit * rng.randrange(3), most))
        moved = self.index("muli", rng.choice(self.variables)[0], self.number(step))
        shifted = self.index("addi", moved, self.number(unit * rng.randint(-1, 1)))
        return self.index("maxsi", shifted, self.number(0))

    def window(self, tile):
        rows, cols = map(int, re.search(r"(\d+)x(\d+)x", tile).groups())
        corner = f"{self.offset(8, ROWS - rows)}, {self.offset(16, COLS - cols)}"
        sizes = f"{self.number(rows)}, {self.number(cols)}"
        part = f"!pto.partition_tensor_view<{rows}x{cols}xf32>"
        view = self.rng.choice(self.views)
        text = (
            f"pto.partition_view {view}, offsets = [{corner}], sizes = [{sizes}] : {VIEW} -> {part}"
        )
        return self.value(text), part

    def op(self, name, ins, out, options=""):
        """Each operand is a tile's type, or a name with its type."""
        *ins, out = [
            (self.pick(each), each) if isinstance(each, str) else each for each in (*ins, out)
        ]
        names, types = (", ".join(each) for each in zip(*ins, strict=True))
        self.lines.append(f"pto.{name} ins({names} : {types}) outs({out[0]} : {out[1]}){options}")

    def store(self, tile):
        atomic = " {atomicType = #pto<atomic_type atomic_add>}" * (self.rng.random() < 0.1)
        self.op("tstore", [tile], self.window(tile), atomic)

    def vector_op(self):
        rng, one = self.rng, (self.number(1.0, "f32"), "f32")
        tile = rng.choice([WIDE] * 6 + [NARROW, NARROW, _LONG, _LONG, _FLAT, OPEN])
        choice = rng.randrange(12)
        if tile == OPEN and choice % 2:
            extent = f"{self.number(rng.choice([2, 4, 8]))}, {self.number(32)}"
            self.lines.append(f"pto.set_validshape {self.pick(tile)}, {extent} : {tile}")
        if choice < 3:
            self.op("tload", [self.window(tile)], tile)
        elif choice < 6:
            self.store(tile)
        elif choice < 11:
            self.op(*rng.choice([("tmax", [tile, tile]), ("tadds", [tile, one])]), tile)
        elif rng.random() < 0.5:
            at = self.number(rng.randrange(256))
            read = self.value(
                f"pto.tgetval ins({self.pick(WIDE)}, {at} : {WIDE}, index) outs : f32"
            )
            self.op("tsetval", [(at, "index"), (read, "f32")], WIDE)
        else:
            at = self.offset(8 * COLS, 200 * COLS)
            read = self.value(f"pto.load %x[{at}] : !pto.ptr<f32>, index -> f32")
            self.lines.append(f"pto.store {read}, %y[{at}] : !pto.ptr<f32>, index, f32")

    def cube_op(self):
        choice = self.rng.randrange(7)
        if choice < 2:
            self.op("tload", [self.window(_MAT)], _MAT)
        elif choice < 4:
            self.op("tmov", [_MAT], (_LEFT, _RIGHT)[choice - 2])
        elif choice == 4:
            self.op("tmatmul", [_LEFT, _RIGHT], _ACC)
        elif choice == 5:
            total = self.pick(_ACC), _ACC
            self.op("tmatmul.acc", [total, _LEFT, _RIGHT], total)
        else:
            self.store(_ACC)
