"""Programs of `trit` ops: each op alone, the laws of their arithmetic, and random chains."""

import numpy as np

from ....dialects.trit import LANEWISE_OPS
from ....dialects.trit_packings import CANONICAL, PACKINGS, Packing
from .cases import EITHER, RESULT, Call, Case, Rng, in_turn, pick
from .data import Array, Draw
from .writer import Named, Program, altered, names_of, options_text, types_of

_LANEWISE = tuple(op.name.removeprefix("trit.") for op in LANEWISE_OPS)
OPERATIONS = tuple(dict.fromkeys(("xor", "matmul", "add", "dot", "add_carry", *_LANEWISE, "not")))
"""The shorter forms of the corpus take only the first few."""
_SHARES = {"edges": (0.0, 0.02, 0.98), "huge": (0.9, 0.1, 0.0), "tiny": (0.02, 0.96, 0.02)}
"""Of −1, 0 and +1. Long runs of one trit make long carry chains."""


def _trits(draw: Draw, dims: str) -> Array:
    return draw.rng.choice([-1, 0, 1], draw.shape(dims), p=_SHARES.get(draw.style)).astype(np.int8)


def _packed(trits: Array, packing: Packing) -> Array:
    rows, count = len(trits), packing.byte_count(trits.shape[1])
    padded = np.pad(trits, [(0, 0), (0, count * packing.per_byte - trits.shape[1])])
    digits = np.array(packing.digits)[padded + 1].reshape(rows, count, packing.per_byte)
    return (digits @ packing.radix ** np.arange(packing.per_byte)).astype(np.uint8)


class _Trits(Program):
    """Rows of k trits, whose length is the first argument."""

    def __init__(self, rng: Rng) -> None:
        super().__init__(rng)
        self.length = self.argument("index", lambda draw: np.int64(draw.sizes["k"]))
        self.bytes, self.carries = self.shaped("mb", "ui8"), self.shaped("m", "i8")
        self._packings: dict[int, Packing] = {}

    def rows(self, packing: Packing = CANONICAL, dims: str = "mk") -> Named:
        self._packings[len(self.parameters)] = packing
        return self.argument(self.bytes, lambda draw: _packed(_trits(draw, dims), packing))

    def op(self, name: str, *operands: Named, options: str = "", result: str = "") -> Named:
        text = f"trit.{name} {names_of(operands)} length {self.length} {options}"
        return self.typed(f"{text} : {types_of(operands)} ->", result or self.bytes)

    def carry(self) -> Named:
        return self.argument(self.carries, lambda draw: _trits(draw, "m"))

    def add_carry(self, a: Named, b: Named, carry: Named) -> tuple[Named, Named]:
        operands, results = (a, b, carry), (self.fresh(self.bytes), self.fresh(self.carries))
        text = f"trit.add_carry {names_of(operands)} length {self.length}"
        types = f"{types_of(operands)} -> {types_of(results)}"
        self.lines.append(f"{names_of(results)} = {text} : {types}")
        return results

    def matmul(self, x: Named) -> Named:
        w = self.rows(dims="nk")
        return self.typed(f"trit.matmul {x}, {w} : {x.type}, {w.type} ->", self.shaped("mn", "i32"))

    def valid_calls(self, ending: str = RESULT) -> list[Call]:
        calls = [*self.calls(m=9, n=33, k=257), self.call(m=1, n=70, k=4099)]
        return [call._replace(ending=ending) for call in calls]

    def malformed_calls(self) -> list[Call]:
        """An invalid byte at the start, middle and end; dirty padding; a byte too few."""
        valid, calls = self.call(m=3, n=5, k=261), list[Call]()
        for number, packing in self._packings.items():
            given: Array = valid.arguments[number]
            invalid = 0b100000 if packing is CANONICAL else 243
            dirty = packing.zero_byte + packing.radix
            for place, byte in (
                (0, invalid),
                (given.size // 2, invalid),
                (-1, invalid),
                (-1, dirty),
            ):
                malformed = given.copy()
                malformed.flat[place] = byte
                calls.append(altered(valid, number, malformed, "value"))
            calls.append(altered(valid, number, given[:, 1:].copy(), "shape"))
        return calls

    def case(self, *results: Named, ending: str = RESULT, **large: int) -> Case:
        """`large` are sizes with work enough for several threads."""
        calls = [*self.valid_calls(ending), *self.malformed_calls()]
        return Case(
            self.function(results), calls + ([self.call("ordinary", **large)] if large else [])
        )


def packings(number: int, rng: Rng) -> Case:
    p, (source, target) = _Trits(rng), list(PACKINGS.values())[:: in_turn(number, (1, -1))]
    x, given = p.argument(p.shaped("mk", "i8"), lambda draw: _trits(draw, "mk")), p.rows(source)
    named = options_text(packing=source.name)
    case = p.case(
        p.typed(f"trit.pack {x} {named} : {x.type} ->", p.bytes),
        p.op("unpack", given, options=named, result=x.type),
        p.op("repack", given, options=options_text(**{"from": source.name, "to": target.name})),
    )
    first = case.calls[0]
    faults = altered(first, 1, 2 * first.arguments[1], "value"), altered(first, 0, -1, "shape")
    return case._replace(calls=[*case.calls, *faults])


def operations(number: int, rng: Rng) -> Case:
    p = _Trits(rng)
    name = in_turn(number, OPERATIONS)
    match name:
        case "matmul":
            return p.case(p.matmul(p.array("mk", "i8")), m=150, n=200, k=1030)
        case "add_carry":
            return p.case(*p.add_carry(p.rows(), p.rows(), p.carry()))
        case "add":
            return p.case(p.op(name, p.rows(), p.rows()), ending=EITHER)
        case "dot":
            return p.case(p.op(name, p.rows(), p.rows(), result=p.shaped("m", "i64")))
        case _:
            operands = [p.rows() for _ in range(1 if name == "not" else 2)]
            return p.case(p.op(name, *operands), m=9, k=300_001)


def laws(number: int, rng: Rng) -> Case:
    """Passes or fails by itself, by the tables of the dialect's reference page."""
    p = _Trits(rng)
    a, b, c, carry = p.rows(), p.rows(), p.rows(), p.carry()
    match in_turn(number, ("subtraction", "distribution", "commutation", "negation")):
        case "subtraction":
            zero = p.typed(f"arith.subi {carry}, {carry} :", carry.type)
            less, _ = p.add_carry(a, p.op("not", b), zero)
            sides = p.add_carry(less, b, zero)[0], a
        case "distribution":
            sides = (
                p.op("and", a, p.op("or", b, c)),
                p.op("or", p.op("and", a, b), p.op("and", a, c)),
            )
        case "commutation":
            sides = p.add_carry(a, b, carry)[0], p.add_carry(b, a, carry)[0]
        case _:
            sides = p.op("not", p.op("not", a)), a
    difference = p.op("xor", *sides)
    unequal = p.op("dot", difference, difference, result=p.shaped("m", "i64"))
    counts = p.define(f"det.open {unequal} : {unequal.type}", p.shaped("m", "i64", "memref"))
    rows, row = p.define(f"det.dim {counts}[0] : {counts.type}", "index"), p.fresh("index")
    with p.region(f"det.parallel {row} < {rows}"):
        count = p.define(f"det.load {counts}[{row}] : {counts.type}", "i64")
        holds = p.define(f"det.cmpi eq, {count}, {p.typed('det.constant 0 :', 'i64')} : i64", "i1")
        p.lines.append(f'det.assert value "expected equal sides in row {{}}" ({row}) {holds} : i1')
    return Case(p.function(sides[:1]), p.valid_calls())


def chains(number: int, rng: Rng) -> Case:
    p, base243 = _Trits(rng), PACKINGS["base243"]
    known, results = [p.rows(), p.rows()], list[Named]()
    for _ in range(rng.integers(2, 5)):
        a, b = known[-1], pick(rng, known)
        match pick(rng, (*_LANEWISE, "not", "add_carry", "repack")):
            case "not":
                known.append(p.op("not", a))
            case "add_carry":
                total, carry = p.add_carry(a, b, p.carry())
                known.append(total)
                results.append(carry)
            case "repack":
                options = options_text(**{"from": base243.name, "to": CANONICAL.name})
                known.append(p.op("xor", a, p.op("repack", p.rows(base243), options=options)))
            case name:
                known.append(p.op(name, b, a))
    if rng.random() < 0.3:
        results.append(p.matmul(p.op("unpack", known[-1], result=p.shaped("mk", "i8"))))
    return p.case(*results, p.op("mul", known[-1], known[0]))
