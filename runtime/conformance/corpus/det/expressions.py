"""Random parallel loops of lane-wise ops, branches, ordered loops and ops across lanes."""

from collections import defaultdict
from collections.abc import Callable

from .....dialects import det
from .....dialects.det.vectors import REDUCTION_KINDS, REDUCTION_ORDERS
from ..cases import Case, Rng, in_turn, pick
from ..data import is_float
from ..writer import Named, Program, names_of
from .lanes import TYPES

_ELEMENTS = ("f32", "f32", "f32", "f64", "i8", "i16", "i32", "i64")
_ONLY_IN_DET = ("fma", "sqrt", "absf", *det.ELEMENTARY)
_COMMON = ("addf", "subf", "mulf", "addi", "muli")


def _element(value: Named) -> str:
    return value.type.rstrip(">").rpartition("x")[2]


class _Expressions(Program):
    """Each iteration has one element of a matrix, or with `lanes` a vector that may be clipped."""

    def __init__(self, rng: Rng, lanes: int | None) -> None:
        super().__init__(rng)
        self.lanes, self.depth = lanes, 0
        self.known: dict[str, list[Named]] = defaultdict(list)
        self.unused: list[Named] = []
        self.row, self.column = self.fresh("index"), self.fresh("index")

    def of(self, element: str) -> str:
        return f"vector<{self.lanes}x{element}>" if self.lanes else element

    def place(self, buffer: Named, element: str) -> str:
        clip = "clip" if self.lanes else ""
        return f"{buffer}[{self.row}, {self.column}] {clip} : {buffer.type}, {self.of(element)}"

    def operand(self, element: str) -> Named:
        """Recent values are the likeliest, so that expressions grow deep."""
        if self.known[element] and self.rng.random() < 0.7:
            value = pick(self.rng, self.known[element][-3:])
            self.unused = [each for each in self.unused if each != value]
            return value
        if self.rng.random() < 0.25:
            numbers = ("0.0", "-0.0", "1.0", "-1.0", "0.1", "2.0", "3.0")
            return self.constant(
                pick(self.rng, numbers if is_float(element) else (0, 1, -1, 7)), element
            )
        buffer = self.array("mn", element, "memref")
        return self.define(f"det.load {self.place(buffer, element)}", self.of(element))

    def constant(self, number: object, element: str) -> Named:
        return self.typed(f"det.constant {number} :", self.of(element))

    def arithmetic(self, element: str) -> Named:
        names = [name for name, op in det.ARITHMETIC_OPS.items() if TYPES[element] in op.ELEMENTS]
        name = pick(self.rng, names + 3 * [each for each in names if each in _COMMON])
        operands = [self.operand(element) for _ in range(det.ARITHMETIC_OPS[name].ARITY)]
        if name in (*det.SHIFTS, *det.DIVISIONS):
            # From 0 to 7, and not 0 for a division.
            count = self.typed(
                f"det.andi {operands[1]}, {self.constant(7, element)} :", operands[1].type
            )
            least = self.constant(int(name in det.DIVISIONS), element)
            operands[1] = self.typed(f"det.ori {count}, {least} :", count.type)
        dialect = "det" if name in _ONLY_IN_DET else pick(self.rng, ("det", "arith"))
        return self.typed(f"{dialect}.{name} {names_of(operands)} :", self.of(element))

    def multiply_add(self, element: str) -> Named:
        """What compilers like to fuse."""
        suffix, written = "f" if is_float(element) else "i", self.of(element)
        a, b, c = (self.operand(element) for _ in range(3))
        product = self.typed(f"det.mul{suffix} {a}, {b} :", written)
        terms = names_of([product, c][:: pick(self.rng, (1, -1))])
        return self.typed(f"det.{pick(self.rng, ('add', 'sub'))}{suffix} {terms} :", written)

    def cast(self, element: str) -> Named:
        ways = [
            (name, str(source))
            for name, op in det.CAST_OPS.items()
            for source, target in op.PAIRS
            if str(target) == element and str(source) in _ELEMENTS
        ]
        same_bits = element.translate(str.maketrans("if", "fi"))
        name, source = pick(self.rng, ways + [("bitcast", same_bits)] * (same_bits in _ELEMENTS))
        return self.typed(
            f"det.{name} {self.operand(source)} : {self.of(source)} to", self.of(element)
        )

    def narrowed(self, element: str) -> Named:
        if element != "f32":
            return self.cast(element)
        half = self.of(pick(self.rng, ("f16", "bf16")))
        value = self.typed(f"det.truncf {self.operand(element)} : {self.of(element)} to", half)
        return self.typed(f"det.extf {value} : {half} to", self.of(element))

    def mask(self) -> Named:
        element = pick(self.rng, _ELEMENTS)
        op, a, b = (
            det.CmpfOp if is_float(element) else det.CmpiOp,
            *map(self.operand, [element] * 2),
        )
        return self.define(f"{op.name} {pick(self.rng, op.PREDICATES)}, {a}, {b} : {a.type}", "")

    def select(self, element: str) -> Named:
        mask, a, b = self.mask(), self.operand(element), self.operand(element)
        return self.typed(f"det.select {mask}, {a}, {b} :", a.type)

    def nested(self, element: str, end: str, *given: Named) -> None:
        outer, unused = self.known, self.unused
        self.known = defaultdict(list, {key: values.copy() for key, values in outer.items()})
        self.known[element] += given
        self.unused, self.depth = [], self.depth + 1
        self.step(element)
        self.lines.append(f"{end} {self.step(element)} : {self.of(element)}")
        self.known, self.unused, self.depth = outer, unused, self.depth - 1

    def branch(self, element: str) -> Named:
        mask, result = self.mask(), self.fresh(self.of(element))
        if self.lanes:
            mask = self.define(f"det.extract {mask}[0] : {self.of('i1')}", "i1")
        with self.region(f"{result} = scf.if {mask} -> ({result.type})"):
            self.nested(element, "scf.yield")
            self.lines.append("} else {")
            self.nested(element, "scf.yield")
        return result

    def loop(self, element: str) -> Named:
        start, trips = self.operand(element), self.argument("index", lambda d: d.rng.integers(4))
        result, carried, trip = self.fresh(start.type), self.fresh(start.type), self.fresh("index")
        carry = f"carry({carried} = {start} : {start.type})"
        with self.region(f"{result} = det.for {trip} < {trips} {carry}"):
            self.nested(element, "det.yield", carried, carried)
        return result

    def reduce(self, element: str) -> Named:
        kinds = [each for each in REDUCTION_KINDS if each.endswith("f") == is_float(element)]
        kind = pick(self.rng, kinds + ["addf"] * 3 * is_float(element))
        way, value = f"{kind} {pick(self.rng, REDUCTION_ORDERS)}", self.operand(element)
        total = self.define(f"det.reduce {way} {value} : {value.type}", element)
        return self.typed(f"det.broadcast {total} :", value.type)

    def shuffle(self, element: str) -> Named:
        a, b, lanes = self.operand(element), self.operand(element), self.lanes or 0
        if element == "i8" and self.rng.random() < 0.5:
            return self.typed(f"det.lookup {a} {self.rng.integers(-99, 99, 16).tolist()} :", a.type)
        picks = self.rng.integers(0, 2 * lanes, lanes).tolist()
        if element in ("i8", "i16") and lanes % 2 == 0 and self.rng.random() < 0.7:
            wide = f"vector<{lanes // 2}xi{2 * int(element[1:])}>"
            sums = self.define(f"det.pair_dot {a}, {b} : {a.type}", wide)
            return self.typed(f"det.bitcast {sums} : {wide} to", a.type)
        return self.typed(f"det.shuffle {a}, {b} {picks} :", a.type)

    def step(self, element: str) -> Named:
        kinds: list[Callable[[str], Named]] = [self.arithmetic] * 6 + [self.multiply_add] * 2
        kinds += [self.cast, self.narrowed, self.select]
        kinds += [self.branch, self.loop] * (self.depth < 2)
        kinds += [self.reduce, self.shuffle] * 2 * bool(self.lanes)
        value = pick(self.rng, kinds)(element)
        self.known[element].append(value)
        self.unused.append(value)
        return value


def expressions(number: int, rng: Rng, steps: int = 16) -> Case:
    lanes = in_turn(number, (None, 8, None, 5, None, 16, 2, None, 33))
    p = _Expressions(rng, lanes)
    first = p.array("mn", "f32", "memref")
    rows, columns = (p.define(f"det.dim {first}[{dim}] : {first.type}", "index") for dim in (0, 1))
    width = p.typed(f"det.constant {lanes or 1} :", "index")
    strips, strip = p.typed(f"arith.ceildivui {columns}, {width} :", "index"), p.fresh("index")
    elements = ["f32", *(pick(rng, _ELEMENTS) for _ in range(2))]
    with p.region(f"det.parallel {p.row} < {rows}, {strip} < {strips if lanes else columns}"):
        p.column = p.typed(f"det.muli {strip}, {width} :", "index") if lanes else strip
        p.known["f32"].append(p.define(f"det.load {p.place(first, 'f32')}", p.of("f32")))
        for _ in range(steps):
            p.step(pick(rng, elements))
        for value in p.unused:
            buffer = p.array("mn", _element(value), "memref")
            p.lines.append(f"det.store {value}, {p.place(buffer, _element(value))}")
    return Case(p.function(), p.calls(1, m=2, n=65 if lanes else 17))
