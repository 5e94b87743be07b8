"""Every vector op, with each element type, mode and layout that it takes."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np

from .....dialects.pto import OPS, TileOp
from .....dialects.pto.legal_elements import CONVERSIONS, FP4, LEGAL_ELEMENTS
from ..cases import Rng
from ..data import Array
from ..writer import Named
from .move_kernels import DN, Late, Sizes
from .vector_kernels import (
    GEOMETRIES,
    Data,
    Geometry,
    Trial,
    VectorKernel,
    among,
    awkward,
    size_of,
    tame,
)

INTEGERS = ("i8", "ui8", "i16", "ui16", "i32", "ui32")
NUMBERS = (*INTEGERS, "f16", "bf16", "f32")
MODES = ("RINT", "ROUND", "FLOOR", "CEIL", "TRUNC", "ODD")
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
PATTERNS = ("P0101", "P1010", "P0001", "P0010", "P0100", "P1000", "P1111")

ANY = tuple(GEOMETRIES)
BY_ROWS = tuple(name for name in ANY if name not in ("columns", "boxes"))
APART = tuple(name for name in ANY if GEOMETRIES[name].shift is None)


def choice(key: str, kind: str, value: str) -> str:
    return f"{key} = #pto<{kind} {value}>"


def typed(op: str) -> list[tuple[str, str]]:
    """Each element type, with a target on which the op takes it."""
    found = {each: target for target, legal in LEGAL_ELEMENTS[op].items() for each in legal}
    return sorted(found.items())


def harmless(op: str, element: str) -> Data:
    """Data for the last operand, on which the op does not fault."""
    if element[0] in "iu" and op.startswith("tsh"):
        return among(*range(8 * size_of(element)))
    if element[0] in "iu" and any(name in op for name in ("div", "rem", "fmod")):
        return among(-128, -7, -2, 1, 2, 3, 100)
    return awkward


def scalar(k: VectorKernel, element: str) -> Named:
    return k.scalar(
        "f32" if element.startswith("f8") else element, 3 if element[0] in "iu" else -1.3
    )


def pointwise(k: VectorKernel, op: str, element: str, roles: Sequence[str]) -> None:
    data = [awkward] * (len(roles) - 1) + [harmless(op, element)]
    ins = [
        scalar(k, "f32" if op == "tlrelu" else element) if role == "s" else k.source(element, each)
        for role, each in zip(roles, data, strict=True)
    ]
    k.emit(op, ins, k.result(element))


def pointwise_cases(op: str) -> Iterable[Trial]:
    for form, (element, target) in product(OPS[op].row.forms, typed(op)):
        roles = [role for role in form.operands if role not in ("d", "tmp")]
        for geometry in BY_ROWS if OPS[op].family == "binary" else ANY:
            yield Trial(pointwise, (op, element, roles), geometry, target)
    if op == "taxpy":
        yield Trial(widening_axpy, (op,), "tail")


def widening_axpy(k: VectorKernel, op: str) -> None:
    k.emit(op, [k.source("f16"), k.scalar("f32", 0.3)], k.result("f32"))


def fill(k: VectorKernel, op: str, element: str, option: Any) -> None:
    if op == "trandom":
        words = [k.scalar("i32", word) for word in (7, -9, -70, -1, -1, 5)]
        return k.emit(op, words, k.result(element), inside=f"{{rounds = {option} : i32}}")
    if op == "ttri":
        inside = f"{{upperOrLower = {option} : i32}}"
        return k.emit(op, [k.scalar("i32", 1 - 2 * option)], k.result(element), inside=inside)
    if op == "tci":
        start, flag = k.scalar(element, 32760), "true" if option else "false"
        return k.emit(op, [start], k.result(element), f"descending = {flag}")
    return k.emit(op, [k.scalar(*option)], k.result(element))


def fill_cases(op: str) -> Iterable[Trial]:
    scalars = [("f32", -70000.7), ("i32", -300), ("f16", 2.5), ("index", (1 << 40) + 1)]
    options = {"trandom": (7, 10), "texpands": scalars}.get(op, (0, 1))
    elements = [("ui32", "a5")] if op == "trandom" else typed(op)
    geometries = (Geometry((2, 320), (2, Late(300))), *APART) if op == "trandom" else APART
    for (element, target), option, geometry in product(elements, options, geometries):
        yield Trial(fill, (op, element, option), geometry, target)


def partial(k: VectorKernel, op: str, element: str) -> None:
    def sources(kind: str) -> list[Named]:
        ends = ((2, Late(19)), (Late(1), 25))
        return [k.plain(kind, (2, 32), valid=valid) for valid in ends]

    if "arg" in op:
        k.emit(op, sources(element) + sources("i32"), [k.result(element), k.source("i32")])
    else:
        k.emit(op, sources(element), k.result(element))


def partial_cases(op: str) -> Iterable[Trial]:
    for (element, target), geometry in product(typed(op), ANY):
        yield Trial(partial, (op, element), geometry, target)


def broadcast(k: VectorKernel, op: str, element: str, narrow: str, order: int) -> None:
    data = [harmless(op, element), awkward][::order]
    whole = [k.source(element, data[1])] if op not in ("trowexpand", "tcolexpand") else []
    if narrow == "row":
        line = k.source(element, data[0], shape=(1, 64), valid=(1, Late(64)), parent=None)
    elif narrow == "column":
        line = k.plain(element, (32, 1), data[0], DN, (4, 1))
    else:
        line = k.plain(
            element, (4, 32 // size_of(element)), data[0], valid=(4, 32 // size_of(element))
        )
    k.emit(op, [*whole, line][::order], k.result(element))


def broadcast_cases(op: str) -> Iterable[Trial]:
    forms = [("row", 1)] if "col" in op else product(("column", "block"), (1, -1))
    for form, (element, target), geometry in product(forms, typed(op), BY_ROWS):
        yield Trial(broadcast, (op, element, *form), geometry, target)


def reduction(k: VectorKernel, op: str, element: str, data: Data, way: str) -> None:
    rows, cols = k.geometry.parent or k.geometry.shape

    def line(kind: str) -> Named:
        if "col" in op:
            return k.result(
                kind, shape=(1, -(-cols // 32) * 32), valid=(1, Late(cols)), parent=None
            )
        if way == "row_major":
            return k.plain(kind, (rows, 32), valid=(Late(rows), 1))
        return k.plain(kind, (max(rows, 32), 1), layout=DN, valid=None if way else (Late(rows), 1))

    ins = [k.source(element, data)]
    if way == "binary":
        k.emit(op, [*ins, k.source(element)], line(element), inside="{isBinary = true}")
    elif "arg" in op:
        k.emit(op, ins, [line("i32"), line(element)] if way else line("ui32"))
    else:
        k.emit(op, ins, line(element))


def mostly_zeros(rng: Rng, element: str, count: int) -> Array:
    return np.where(rng.random(count) < 0.03, 0, 1 << 8 * size_of(element) - 1).astype(
        f"u{size_of(element)}"
    )


def reduction_cases(op: str) -> Iterable[Trial]:
    ways = ("", "binary") if op == "tcolsum" else ("", "row_major")
    for (element, target), way, geometry in product(typed(op), ways, BY_ROWS):
        for data in (awkward, tame, mostly_zeros):
            yield Trial(reduction, (op, element, data, way), geometry, target)


def special_sum(k: VectorKernel, op: str, shape: Sizes) -> None:
    k.emit(op, [k.plain("f32", shape, tame)], k.plain("f32", (shape[0], 1), layout=DN))


def sum_orders() -> Iterable[Trial]:
    """Counts of groups and of rows that take every path of the orders."""
    for shape in ((64, 128), (32, 256), (16, 512), (8, 1024)):
        yield Trial(special_sum, ("trowsum", shape), target="a2a3")
    for target, element in product(("a2a3", "a5"), ("f32", "f16")):
        for cols in (5, 64, 100, 192, 330, 448, 700, 896, 930):
            for valid in (Late(cols), cols):
                arguments = "trowsum", element, tame, ""
                yield Trial(reduction, arguments, Geometry((2, 944), (2, valid)), target)
        for rows in (1, 2, 3, 6, 7, 13, 14):
            for valid in (Late(rows), rows):
                arguments = "tcolsum", element, tame, "binary"
                yield Trial(reduction, arguments, Geometry((14, 32), (valid, 19)), target)


def histogram(k: VectorKernel, op: str, element: str, byte: int) -> None:
    digits = among(*(0x01010101 * 7 ^ each for each in (0, 1, 0x300, 0x20000, 0x80000000, 0xF0)))
    ins = [k.source(element, digits), k.plain("ui8", (32, 1), among(7), DN)]
    k.emit(op, ins, k.plain("ui32", (3, 256)), f"byte = {byte} : i32")


def histogram_cases(op: str) -> Iterable[Trial]:
    for element, geometry in product(("ui16", "ui32"), APART):
        for byte in range(size_of(element)):
            yield Trial(histogram, (op, element, byte), geometry)


def mask(k: VectorKernel, op: str, element: str, mode: str) -> None:
    a = k.source(element)
    b = scalar(k, element) if op.endswith("s") else k.source(element)
    bits = k.plain("i8", (32, 32)) if mode != "le" else k.plain("i32", (32, 8))
    if op.startswith("tcmp"):
        k.emit(op, [a, b], bits, inside=f"{{{choice('cmpMode', 'cmp', mode)}}}")
    else:
        k.emit(op, [bits, a, b], k.result(element))


def mask_cases(op: str) -> Iterable[Trial]:
    modes = COMPARISONS if op.startswith("tcmp") else ("", "le")
    for (element, target), mode, geometry in product(typed(op), modes, ANY):
        yield Trial(mask, (op, element, mode), geometry, target)


def near_boundaries(rng: Rng, element: str, count: int) -> Array:
    """Bits that end in a run of ones or zeros, where ties and carries are."""
    bits = awkward(rng, element, count)
    if element == "f32":
        exponents = rng.choice([*range(100, 162), 0, 190, 191, 254], count).astype(bits.dtype)
        spread = rng.integers(0, 1 << 32, count, bits.dtype) & 0x807FFFFF | exponents << 23
    else:
        spread = rng.integers(0, 1 << 8 * bits.itemsize, count, bits.dtype)
        if element[0] in "iu":
            spread >>= rng.integers(0, 8 * bits.itemsize, count, bits.dtype)
    places = rng.integers(0, min(8 * bits.itemsize, 24 if element == "f32" else 64), count)
    places = places.astype(bits.dtype)
    spread = (spread >> places << places) + rng.choice([0, 0, 1, -1], count).astype(bits.dtype)
    return np.where(rng.random(count) < 0.3, bits, spread)


def conversion(
    k: VectorKernel, op: str, source: str, target: str, mode: str, saturation: str
) -> None:
    options = choice("rmode", "round_mode", mode), choice("satmode", "saturation_mode", saturation)
    a = k.source(source, near_boundaries)
    k.emit(op, [a], k.result(target), inside=f"{{{', '.join(options)}}}")


def conversion_cases(op: str) -> Iterable[Trial]:
    plain = (*NUMBERS, "i64", "ui64")
    pairs = [*product(plain, plain), *sorted(CONVERSIONS), ("f16", "i4"), ("i4", "f16")]
    for pair in pairs:
        for way in product(MODES, ("OFF", "ON")):
            yield Trial(conversion, (op, *pair, *way), Geometry((2, 256)))
    for pair in (
        ("f32", "bf16"),
        ("f16", "f32"),
        ("bf16", FP4[0]),
        (FP4[0], "bf16"),
        ("i4", "ui4"),
    ):
        yield from (Trial(conversion, (op, *pair, "ROUND", "OFF"), each) for each in ANY[:-1])


def quantizer(k: VectorKernel, op: str, element: str) -> None:
    def column() -> Named:
        return k.plain("f32", (32, 1), tame, DN)

    if op == "tdequant":
        k.emit(op, [k.source(element), column(), column()], k.result("f32"))
    else:
        ins = [k.source("f32"), column()] + ([column()] if element == "ui8" else [])
        kind = "INT8_ASYM" if element == "ui8" else "INT8_SYM"
        k.emit(op, ins, k.result(element), choice("quant_type", "quant_type", kind))


def mx_quantizer(
    k: VectorKernel, op: str, element: str, kind: str, algorithm: str, form: str
) -> None:
    def data(rng: Rng, element: str, count: int) -> Array:
        usual, spread = tame(rng, element, count), tame(rng, element, count // 32).repeat(32)
        # NumPy's power differs between processors.
        usual = usual * spread * spread * spread * spread * spread
        bits = usual.view(f"u{usual.itemsize}")
        return np.where(rng.random(count) < 0.02, awkward(rng, element, count), bits)

    axis = "axis0" if form in ("columns", "interleaved") else "axis1"
    shape, valid = ((96, 32), (96, Late(21))) if axis == "axis0" else ((4, 96), (3, Late(70)))
    side = (1, 32) if form == "flat" else (3, 64)
    a = k.plain(element, shape, data, valid=valid)
    d = k.plain("ui8" if kind == "MXFP8" else FP4[0], shape)
    outs = [d, *(k.plain(each, side) for each in ("ui8", element, element))]
    options = [
        choice("quant_type", "quant_type", kind),
        choice("quantScaleAlg", "quant_scale_alg", algorithm),
        choice("grpAxis", "mx_group_axis", axis),
        *["interleave = true"] * (form == "interleaved"),
    ]
    k.emit(op, [a], outs + [k.plain("ui8", (1, 64))] * (form == "flat"), ", ".join(options))


def quantizer_cases(op: str) -> Iterable[Trial]:
    if op != "tquant.mx":
        elements = INTEGERS[: 4 if op == "tdequant" else 2]
        return [Trial(quantizer, (op, each), shape) for each, shape in product(elements, ANY)]
    kinds = [("f32", "MXFP8"), *product(("f16", "bf16"), ("MXFP8", "MXFP4_E2M1"))]
    forms = product(("ocp", "nv"), ("rows", "flat", "columns", "interleaved"))
    return [Trial(mx_quantizer, (op, *kind, *form)) for kind, form in product(kinds, forms)]


def by_index(k: VectorKernel, op: str, element: str, index: str) -> None:
    offsets = among(*range(0, 200, 3), -1, 5000)
    k.emit(op, [k.source(element), k.source(index, offsets)], k.result(element))


def by_pattern(k: VectorKernel, op: str, element: str, pattern: str, axis: str) -> None:
    k.emit(op, [k.source(element)], k.result(element))
    written = f", {{maskPattern = #pto.mask_pattern<{pattern}>}} : "
    k.lines[-1] = k.lines[-1].replace(" : ", written, 1).replace(") outs", f', "{axis}") outs')


def by_comparison(k: VectorKernel, op: str, element: str, mode: str) -> None:
    ins = [k.source(element), scalar(k, element), k.plain("ui8", (1, 32))]
    outs = [k.plain("i32", (3, 24), valid=(3, Late(17))), k.plain("i32", (1, 8))]
    k.emit(op, ins, outs, f"{choice('cmpMode', 'cmp', mode)}, offset = 5 : i32")


def gather_cases(op: str) -> Iterable[Trial]:
    for element, geometry in product(("f32", "f16", "i8"), ANY):
        for index in ("ui32",) if op == "tgatherb" else ("i32", "ui16"):
            yield Trial(by_index, (op, element, index), geometry)
        if op != "tgatherb":
            for way in product(PATTERNS, ("row", "col")):
                yield Trial(by_pattern, (op, element, *way), geometry)
        if op == "tgather":
            yield from (
                Trial(by_comparison, (op, element, mode), geometry) for mode in ("gt", "eq")
            )


def sort(k: VectorKernel, op: str, element: str, index_rows: int) -> None:
    rows, cols = k.geometry.shape
    a = k.source(element)
    indices = k.plain("ui32", (index_rows or rows, 64), among(0, 1, 2, 3, -1, 70))
    width = -(-cols // 32) * 256 // size_of(element)
    k.emit(op, [a, indices], k.result(element, shape=(rows, width), valid=None, parent=None))


def sorted_runs(length: int) -> Data:
    """Of records, but for a few that are out of order."""

    def data(rng: Rng, element: str, count: int) -> Array:
        records = awkward(rng, element, count).reshape(
            -1, length * size_of(element) // 8, 8 // size_of(element)
        )
        values = records[..., 0].view(f"f{size_of(element)}")
        in_order = np.sort(values, kind="stable")[:, ::-1]
        values[...] = np.where(rng.random(values.shape) < 0.02, values, in_order)
        return records.ravel()

    return data


def merge_runs(k: VectorKernel, op: str, element: str, length: int, valid: int) -> None:
    a = k.plain(element, (1, 1024), sorted_runs(length), valid=(1, valid))
    k.emit(op, [a, k.number(length, "i32")], k.plain(element, (1, 1024)))


def merge_lists(
    k: VectorKernel, op: str, element: str, widths: Sizes, room: int, exhausted: str
) -> None:
    lists = [k.plain(element, (1, 64), sorted_runs(64), valid=(1, width)) for width in widths]
    counts = k.define("arith.constant dense<0> : vector<4xi16>", "vector<4xi16>")
    outs = [k.plain(element, (1, 256), valid=(1, room)), counts]
    k.emit(op, [*lists, k.plain(element, (1, 256))], outs, inside=f"{{exhausted = {exhausted}}}")


def sort_cases(op: str) -> Iterable[Trial]:
    for element in ("f32", "f16"):
        if op == "tsort32":
            yield from (Trial(sort, (op, element, n), each) for n, each in product((0, 1), BY_ROWS))
            continue
        for way in ((64, 1024), (Late(128), Late(700)), (256, Late(0))):
            yield Trial(merge_runs, (op, element, *way))
        widths = ((64, 64), (64, Late(23), 48), (32, 64, 64, Late(8)), (Late(0), 64))
        for way in product(widths, (256, Late(50)), ("false", "true")):
            yield Trial(merge_lists, (op, element, *way))


_BY_FAMILY: dict[str, Callable[[str], Iterable[Trial]]] = {
    "binary with_scalar ternary unary": pointwise_cases,
    "fill": fill_cases,
    "partial": partial_cases,
    "row_broadcast col_broadcast": broadcast_cases,
    "row_reduction col_reduction arg_reduction": reduction_cases,
    "histogram": histogram_cases,
    "compare select": mask_cases,
    "convert": conversion_cases,
    "quantize": quantizer_cases,
    "gather scatter": gather_cases,
    "sort": sort_cases,
}
CASES = {
    op: list(cases_of(op))
    for families, cases_of in _BY_FAMILY.items()
    for op, kind in OPS.items()
    if issubclass(kind, TileOp) and kind.family in families.split() and op[0] == "t"
}
