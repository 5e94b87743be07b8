"""Programs of `ace` ops: products, their panels and epilogues, and chains of instructions."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ....dialects.ace.matrices import STEPS, TIES
from ....dialects.ace_isa import INSTRUCTIONS, OPTIONS, TILE_SIZE, Instruction, Kind, Lanes
from ....dialects.formats import ACE_PROFILES
from .cases import Case, Rng, in_turn, pick
from .data import Array, Draw
from .writer import Named, Program, altered, names_of, options_text, types_of

_SIDES = (
    ("ui8", "i8"),
    ("bf16", "bf16"),
    ("i8", "i8"),
    ("i8", "ui8"),
    ("bf16", "bf16"),
    ("ui8", "ui8"),
)
_ROW, _HALF = Lanes(TILE_SIZE, "f32"), Lanes(64, "i8")
_CHAIN = 6


def _matmul(p: Program, number: int) -> Named:
    lhs, rhs = in_turn(number, _SIDES)
    a, b = p.array("mk", lhs), p.array("kn", rhs)
    options = options_text(profile=in_turn(number // 3, ACE_PROFILES) if lhs == "bf16" else None)
    result = p.shaped("mn", "f32" if lhs == "bf16" else "i32")
    return p.typed(f"ace.matmul {a}, {b} {options} : {a.type}, {b.type} ->", result)


def matmul(number: int, rng: Rng) -> Case:
    p = Program(rng)
    text, calls = p.function([_matmul(p, number)]), p.calls(m=33, n=33, k=65)
    calls += [p.call("awkward", m=150, n=200, k=130), p.call("awkward", m=1, n=70, k=97)]
    return Case(text, [*calls, altered(calls[0], 1, calls[0].arguments[1][1:], "shape")])


def pack(number: int, rng: Rng) -> Case:
    p, element = Program(rng), in_turn(number, ("f8E4M3FN", "bf16", "i8"))
    dims, axis = in_turn(number, (("mk", 1), ("km", 0)))
    x, clause = p.array(dims, element), ""

    def scale_bytes(draw: Draw) -> Array:
        blocks = draw._replace(sizes={**draw.sizes, "k": -(-draw.sizes["k"] // 32)})
        return draw.numbers("ui8", blocks.shape(dims))

    if element == "f8E4M3FN":
        scales = p.argument(p.shaped(dims, "ui8"), scale_bytes)
        clause = f"scales({scales} : {scales.type})"
    panels = p.typed(f"ace.pack {x} {clause} {{axis = {axis}}} : {x.type} ->", p.shaped("pb", "i8"))
    return Case(p.function([panels]), p.calls(1, m=33, k=65))


def epilogues(number: int, rng: Rng) -> Case:
    p = Program(rng)
    x = _matmul(p, number) if rng.random() < 0.5 else p.array("mn", in_turn(number, ("i32", "f32")))
    element = "f32" if "f32" in x.type else "i32"
    names = [name for name in STEPS if element in map(str, STEPS[name].accumulators)]
    names.remove("store")
    for name in rng.permutation(names)[:5].tolist():
        step = STEPS[name]
        along = pick(rng, (None, "rows", "columns")) if "along" in step.options else None
        dims = {"per_row": "m", "per_column": "n", "matrix": "mn", "scalar": ""}
        dims["any"] = {None: "", "rows": "m", "columns": "n"}[along]
        values = [
            p.array(dims[role], element) if dims[role] else p.scalar(element)
            for role in step.operands
        ]
        listed = f"({names_of(values)} : {types_of(values)})" if values else ""
        options = options_text(
            along=along,
            shift=int(rng.integers(32)) if "shift" in step.options else None,
            ties=pick(rng, TIES) if "ties" in step.options else None,
        )
        x = p.typed(f'ace.epilogue "{name}" {x} {listed} {options} : {x.type} ->', x.type)
    stored = p.shaped("nm", "f16" if element == "f32" else pick(rng, ("i8", "ui16")))
    narrow = p.typed(f'ace.epilogue "store" {x} {{transposed}} : {x.type} ->', stored)
    return Case(p.function([x, narrow]), p.calls(m=17, n=33, k=9))


def _scales(draw: Draw) -> Array:
    shape = draw.sizes["c"], _HALF.lanes
    return draw.mx("mxint8", (*shape, 1), 2).stored.parts[1].reshape(shape)


class _Chain(Program):
    """Runs instructions on each of a batch of cases, and stores all that they give."""

    def __init__(self, rng: Rng) -> None:
        super().__init__(rng)
        self.cases = self.argument("index", lambda draw: np.int64(draw.sizes["c"]))
        self.first, self.rows = (self.typed(f"det.constant {n} :", "index") for n in (0, TILE_SIZE))
        self.case = self.fresh("index")
        self._made: dict[Kind, list[Named]] = defaultdict(list)

    def _buffer(self, element: str, *sizes: int, is_result: bool = False) -> Named:
        def data(draw: Draw) -> Array:
            shape = draw.sizes["c"], *sizes
            return draw._replace(style="bits" if is_result else draw.style).numbers(element, shape)

        return self.argument(f"memref<?x{''.join(f'{n}x' for n in sizes)}{element}>", data)

    def _load(self, buffer: Named, kind: Lanes, row: str = "") -> Named:
        place = f"{buffer}[{self.case}, {row}{self.first}] : {buffer.type},"
        return self.typed(f"det.load {place}", f"vector<{kind.lanes}x{kind.element}>")

    def _store(self, value: Named, buffer: Named, row: str = "") -> None:
        place = f"{buffer}[{self.case}, {row}{self.first}] : {buffer.type}, {value.type}"
        self.lines.append(f"det.store {value}, {place}")

    def _operand(self, kind: Kind) -> Named:
        kind = _ROW if kind == "row" else kind
        if self._made[kind] and self.rng.random() < 0.3:
            return pick(self.rng, self._made[kind])
        if isinstance(kind, Lanes):
            return self._load(self._buffer(kind.element, kind.lanes), kind)
        if kind == "index":
            return self.scalar("i32")
        if kind == "bsr":
            high, low = (
                self._load(self.argument("memref<?x64xi8>", _scales), _HALF) for _ in range(2)
            )
            return self.define(f"ace.bsrmovf {high}, {low}", "!ace.bsr")
        buffer, blank = self._buffer("f32", TILE_SIZE, TILE_SIZE), self.define("ace.tilezero", "")
        tile, partial, row = self.fresh("!ace.tile"), self.fresh(""), self.fresh("index")
        carry = f"carry({partial} = {blank} : {tile.type})"
        with self.region(f"{tile} = det.for {row} < {self.rows} {carry}"):
            lanes, at = self._load(buffer, _ROW, f"{row}, "), self._as_i32(row)
            filled = self.define(
                f"ace.tilemovrow_write {partial}, {lanes}, {at} : {lanes.type}", ""
            )
            self.lines.append(f"det.yield {filled} : {tile.type}")
        return tile

    def _as_i32(self, index: Named) -> Named:
        return self.typed(f"det.index_cast {index} : index to", "i32")

    def _keep(self, value: Named, kind: Kind) -> None:
        if isinstance(kind, Lanes):
            self._store(value, self._buffer(kind.element, kind.lanes, is_result=True))
        elif kind == "bsr":
            for half in "hl":
                self._keep(self.define(f"ace.bsrmov{half}_read {value}", "vector<64xi8>"), _HALF)
        else:
            buffer, row = self._buffer("f32", TILE_SIZE, TILE_SIZE, is_result=True), self.fresh("")
            with self.region(f"det.for {row} < {self.rows}"):
                read = f"ace.tilemovrow_read {value}, {self._as_i32(row)} :"
                self._store(self.typed(read, "vector<16xf32>"), buffer, f"{row}, ")

    def run(self, instruction: Instruction) -> None:
        operands = [self._operand(kind) for kind in instruction.operands.values()]
        options = {name: pick(self.rng, OPTIONS[name]) for name in instruction.options}
        kind = _ROW if instruction.result == "row" else instruction.result
        has_row = "row" in (*instruction.operands.values(), instruction.result)
        text = f"ace.{instruction.mnemonic} {names_of(operands)} {options_text(**options)}"
        written = f"vector<{kind.lanes}x{kind.element}>" if isinstance(kind, Lanes) else ""
        result = self.define(text + " : vector<16xf32>" * has_row, written)
        self._keep(result, kind)
        self._made[kind].append(result)


def instructions(number: int, rng: Rng) -> Case:
    """Rows from all over the table, in a random order. Each may take earlier results."""
    table = list(INSTRUCTIONS.values())
    stride = -(-len(table) // _CHAIN)
    chosen = table[(7 + 4 * number) % stride :: stride]
    return chain_of([chosen[at] for at in map(int, rng.permutation(len(chosen)))], rng)


def chain_of(chosen: Sequence[Instruction], rng: Rng) -> Case:
    p = _Chain(rng)
    with p.region(f"det.parallel {p.case} < {p.cases}"):
        for instruction in chosen:
            p.run(instruction)
    return Case(p.function(), p.calls(1, c=3))
