"""Random kernels like those of `pto_random`, with all that makes a static analysis hard.

Bounds, steps, conditions, addresses and valid shapes come from arbitrary integer arithmetic, some
of which wraps. There are `while` loops, carried integers, moved pointers and calls.
"""

import random

from pto_random import COLS, MOST_TRIPS, NARROW, OPEN, ROWS, VIEW, WIDE, KernelWriter

_PREDICATES = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "uge"]
_HELPER = f"""func.func private @helper(%a: {WIDE}, %b: {WIDE}, %view: {VIEW}, %row: index) {{
%0 = arith.constant 0 : index
%8 = arith.constant 8 : index
%32 = arith.constant 32 : index
%part = pto.partition_view %view, offsets = [%row, %0], sizes = [%8, %32] : {VIEW}
pto.tload ins(%part : !pto.partition_tensor_view<8x32xf32>) outs(%a : {WIDE})
pto.tmax ins(%a, %b : {WIDE}, {WIDE}) outs(%b : {WIDE})
return
}}
"""


def tangled_kernel(seed, *, size=10):
    """It takes `pto_random.arguments`."""
    rng = random.Random(seed)
    text = _TangledWriter(rng).kernel(rng.choice(["a2a3", "a5"]), size)
    return text.replace("func.func", _HELPER + "func.func", 1) if "@helper" in text else text


class _TangledWriter(KernelWriter):
    def __init__(self, rng):
        super().__init__(rng, "vector", addresses=True)
        self.integers = [(name, 0, MOST_TRIPS) for name in ("%n", "%m", "%p")]
        """Those in scope, each with its least and greatest value."""

    def constant(self, low, high):
        return self.number(value := self.rng.randint(low, high)), value, value

    def integer(self, depth=1):
        rng = self.rng
        if depth == 0 or rng.random() < 0.3:
            return rng.choice(self.integers + 3 * self.integers[3:])
        (a, low, high), form = self.integer(depth - 1), rng.randrange(10)
        if form < 4:
            b, *others = self.integer(0) if rng.random() < 0.4 else self.constant(-2, 3)
            op = rng.choice(["addi", "subi", "muli", "minsi", "maxsi"])
            meaning = {"addi": int.__add__, "subi": int.__sub__, "muli": int.__mul__}
            compute = {**meaning, "minsi": min, "maxsi": max}[op]
            ends = [compute(one, other) for one in (low, high) for other in others]
            return self.index(op, a, b), min(ends), max(ends)
        if form < 6:
            b, divisor, _ = self.constant(2, 3)
            return self.index("remsi", a, b), (1 - divisor) * (low < 0), divisor - 1
        if form == 6:
            op = rng.choice(["divsi", "floordivsi", "ceildivsi"])
            return self.index(op, a, self.number(2)), low // 2, -(-high // 2)
        if form == 7:
            return self.index("andi", a, self.number(mask := rng.choice([1, 3]))), 0, mask
        if form == 8:
            b, least, most = self.integer(0)
            chosen = self.value(f"arith.select {self.condition(0)}, {a}, {b} : index")
            return chosen, min(low, least), max(high, most)
        byte = self.value(f"arith.index_cast {a} : index to i8")
        wrapped = self.value(f"arith.muli {byte}, {self.number(64, 'i8')} : i8")
        wide = self.value(f"arith.index_cast {wrapped} : i8 to index")
        return self.index("divsi", wide, self.number(64)), -2, 1

    def within(self, most, depth=2):
        """From 0 to `most`."""
        name, low, high = self.integer(depth)
        if low < 0 and self.rng.random() < 0.5:
            name, high = self.index("subi", name, self.number(low)), high - low
        elif low < 0:
            name = self.index("maxsi", name, self.number(0))
        if high > most:
            is_cut = self.rng.random() < 0.5
            name = self.index(
                "minsi" if is_cut else "remsi", name, self.number(most + (not is_cut))
            )
        return name

    def offset(self, unit, most):
        if most < unit or self.rng.random() < 0.4:
            return self.number(min(unit * self.rng.randrange(2), most))
        unit //= self.rng.choice([1, 1, 2])
        return self.index("muli", self.within(min(most // unit, 12)), self.number(unit))

    def condition(self, depth=1):
        rng = self.rng
        if depth and rng.random() < 0.2:
            op = rng.choice(["andi", "ori", "xori"])
            return self.value(f"arith.{op} {self.condition(0)}, {self.condition(0)} : i1")
        other = self.integer(0) if rng.random() < 0.4 else self.constant(0, 2)
        operands = f"{self.integer(depth)[0]}, {other[0]}"
        return self.value(f"arith.cmpi {rng.choice(_PREDICATES)}, {operands} : index")

    def block(self, size, depth):
        integers, views = self.integers, self.views
        chosen = super().block(size, depth)
        self.integers, self.views = integers, views
        return chosen

    def loop(self, size, depth):
        form = self.rng.choice([super().loop, self.counting_loop, self.counting_loop, self.repeat])
        form(size, depth)

    def counting_loop(self, size, depth):
        """It carries an integer that grows, takes turns, or does neither."""
        rng, outer = self.rng, self.integers
        variable, carried, result = self.name(), self.name(), self.name()
        start, stop = rng.choice([self.number(0), self.within(2, 0)]), self.within(4, 1)
        step = rng.choice([self.number(1)] * 3 + [self.number(2), None])
        step = step or self.index("addi", "%p", self.number(1))
        first = rng.choice([self.number(0), self.number(1), self.within(1, 0)])
        self.lines.append(
            f"{result} = scf.for {variable} = {start} to {stop} step {step} "
            f"iter_args({carried} = {first}) -> (index) {{"
        )
        self.integers = [*outer, (variable, 0, 3), (carried, 0, 5)]
        self.block(size, depth)
        following = rng.choice(
            [
                lambda: self.index("addi", carried, self.number(1)),
                lambda: self.index("subi", self.number(1), carried),
                lambda: self.index("xori", carried, self.number(1)),
                lambda: self.within(3),
            ]
        )()
        self.lines += [f"scf.yield {following} : index", "}"]
        self.integers = [*outer, (result, 0, 5)]

    def repeat(self, size, depth):
        outer, stop, before = self.integers, self.within(2, 1), self.rng.randrange(size)
        first, second, result = self.name(), self.name(), self.name()
        head = f"{result} = scf.while ({first} = {self.number(0)}) : (index) -> index {{"
        self.lines.append(head)
        self.integers = [*outer, (first, 0, 2)]
        self.block(before, depth)
        goes_on = self.value(f"arith.cmpi ult, {first}, {stop} : index")
        self.lines += [
            f"scf.condition({goes_on}) {first} : index",
            f"}} do {{ ^b({second}: index):",
        ]
        self.integers = [*outer, (second, 0, 1)]
        self.block(size - before, depth)
        self.lines += [f"scf.yield {self.index('addi', second, self.number(1))} : index", "}"]
        self.integers = [*outer, (result, 0, 2)]

    def address(self):
        address = self.index("muli", self.within(5), self.number(self.rng.choice([512, 1024])))
        return self.value(f"arith.index_cast {address} : index to i64")

    def vector_op(self):
        rng, choice = self.rng, self.rng.randrange(14)
        if choice == 0:
            self.keep(WIDE, self.value(f"pto.alloc_tile addr = {self.address()} : {WIDE}"))
        elif choice == 1:
            self.keep(
                WIDE,
                self.value(f"pto.tassign {self.pick(WIDE)}, {self.address()} : {WIDE} -> {WIDE}"),
            )
        elif choice == 2:
            slot = f"{self.multi}[{self.within(self.slots - 1)}]"
            self.keep(WIDE, self.value(f"pto.multi_tile_get {slot} : {self.multi_type} -> {WIDE}"))
        elif choice == 3:
            corner = f"{self.number(0)}, {self.index('muli', self.within(2), self.number(8))}"
            text = f"pto.subview {self.pick(WIDE)}[{corner}] sizes [8, 16] : {WIDE} -> {NARROW}"
            self.op("tload", [self.window(NARROW)], (self.value(text), NARROW))
        elif choice == 4:
            tile, rows = self.pick(OPEN), self.within(8)
            self.lines.append(f"pto.set_validshape {tile}, {rows}, {self.number(32)} : {OPEN}")
            self.op("tstore", [(tile, OPEN)], self.window(OPEN))
        elif choice == 5:
            self.views = [*self.views, self.moved_view()]
        elif choice == 6:
            given = [self.pick(WIDE), self.pick(WIDE), rng.choice(self.views), self.offset(8, 64)]
            types = f"({WIDE}, {WIDE}, {VIEW}, index) -> ()"
            self.lines.append(f"func.call @helper({', '.join(given)}) : {types}")
        super().vector_op()

    def moved_view(self):
        """Into either array, with a shorter pitch that may be known only at run time."""
        pointer = "!pto.ptr<f32>"
        array = self.value(f"arith.select {self.condition()}, %x, %y : {pointer}")
        array = self.rng.choice(["%x", "%y", array])
        start = self.value(
            f"pto.addptr {array}, {self.offset(8 * COLS, 32 * COLS)} : {pointer} -> {pointer}"
        )
        pitch = self.index(
            "muli", self.index("addi", self.within(1), self.number(1)), self.number(32)
        )
        shape = f"shape = [{self.number(ROWS // 2)}, {self.number(COLS)}]"
        return self.value(
            f"pto.make_tensor_view {start}, {shape}, strides = [{pitch}, {self.number(1)}] : {VIEW}"
        )
