"""Ops that convert whole tiles: `tcvt`, and the quantizers."""

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.dialects.builtin import f32, i8

from ...dialects.formats import E2M1, E4M3, E8M0, FloatFormat
from ...dialects.pto.regions import PAIRS
from ..codes import F32_INF, decode
from ..mx.rounding import choose_scale, magnitude_bits, round_to_exponent
from ..value import Value
from .conversion import convert
from .copies import copy
from .elements import is_float, narrow, widen
from .matrices import Matrix
from .moves import write_in_scale_order
from .numbers import Number
from .operands import Operands, Rule, TileBuffer, scratch_tile
from .pointwise import map_elements
from .rounding import round_to_step
from .strips import Sweep, fitted, transposed, unless_empty

_GROUP = 32
_MX_ELEMENTS = {"MXFP8": ("f8E4M3FN", E4M3), "MXFP4_E2M1": ("f4E2M1x2", E2M1)}

Region = Sequence[Value]


def _pack(
    x: Operands, numbers: TileBuffer, region: Region, encode: Callable[[Value], Value]
) -> None:
    """Into `d`, from scratch that has zeros past the region."""
    d = x.tile("d")
    with Sweep(x, [d], fitted((region[0], region[1].ceil_div(2)), d)).strips() as strip:
        strip.write(d, encode(numbers.load(strip.row, strip.col * 2, 2 * strip.lanes)))


def _converted(x: Operands, a: Number) -> Number:
    """From a float to f32 nothing saturates, and f32 to f32 rounds to an integral value."""
    target, mode = x.tile("d").element, x.op.option("rmode")
    saturates = x.op.option("satmode") == "ON" and target != "f32"
    if a.element == target == "f32":
        return a.like(round_to_step(a.held, 1.0, mode)).settled
    if a.element == target and is_float(target):
        return a.holding(narrow(a.wide, target, mode, saturates))
    return Number(convert(a.held, a.element, target, mode, saturates), target)


def _convert(x: Operands) -> None:
    a, d, (rows, cols) = x.tile("a"), x.tile("d"), x.region

    def converted(held: Value) -> Value:
        return _converted(x, Number(held, a.element)).held

    if a.element in PAIRS and d.element in PAIRS:
        with Sweep(x, [a, d], (rows, cols // 2)).strips() as strip:
            strip.write(d, converted(strip.read(a).held))
    elif a.element in PAIRS:
        numbers = scratch_tile(x.b, d.element, (a.shape[0], 2 * a.shape[1]))
        with Sweep(x, [a], (rows, cols.ceil_div(2))).strips() as strip:
            numbers.store(converted(strip.read(a).held), strip.row, strip.col * 2)
        copy(Matrix.of(d), [Matrix.of(numbers)], x.region)
    elif d.element in PAIRS:
        numbers = scratch_tile(x.b, a.element, (d.shape[0], 2 * d.shape[1]))
        copy(Matrix.of(numbers), [Matrix.of(a)], x.region)
        _pack(x, numbers, x.region, converted)
    else:
        map_elements(x, partial(_converted, x), "a")


def _by_rows(formula: Callable[..., Value], x: Operands) -> None:
    """`d = formula(a, scale[r, 0], offset[r, 0])`, in f32."""
    a, d = x.tile("a"), x.tile("d")
    sweep = Sweep(x, [a, d])
    with x.b.loop(sweep.rows) as row:
        factors = [x.tile(role).load(row, 0) for role in ("scale", "offset") if role in x.roles]
        with sweep.along(row) as strip:
            strip.write(d, formula(convert(strip.read(a).held, a.element, "f32"), *factors))


def _quantized(a: Value, scale: Value, offset: Value | None = None) -> Value:
    if offset is None:
        return convert(a * scale, "f32", "i8", saturates=True)
    return convert(a * scale + offset, "f32", "ui8", saturates=True)


def _dequantized(a: Value, scale: Value, offset: Value) -> Value:
    return (a - offset) * scale


def _shared_exponent(largest: Value, number: FloatFormat, algorithm: str) -> Value:
    """The E8M0 code for a group whose largest magnitude has these bits."""
    if algorithm == "nv":
        return round_to_exponent(largest.bits_as(f32) * (1 / number.max_value), "up")
    code = choose_scale(largest, number, "floor")
    return (largest > F32_INF).select(E8M0.nan_code, code).resize(i8)


def _write_side(x: Operands, role: str, value: Value, place: Region, grid: Region) -> None:
    """An output of one physical row is filled flat. What lies past its shape is dropped."""
    tile, (row, col) = x.tile(role), place
    fits = row < grid[0]
    if tile.shape[0] == 1:
        row, col = x.b.index(0), row * grid[1] + col
    fits &= (row < tile.shape[0]) & (col < tile.shape[1])
    x.b.branch(fits, partial(tile.store, value, row, col))


def _quantize_mx(x: Operands) -> None:
    b, a, d = x.b, x.tile("a"), x.tile("d")
    element, number = _MX_ELEMENTS[x.op.option("quant_type")]
    # The step by which a line and a place along it become a row and a column.
    order = 1 if x.op.option("grpAxis") == "axis1" else -1
    width = max(a.shape[1], d.shape[1] * (2 if element in PAIRS else 1))
    scaled = scratch_tile(b, "f32", (a.shape[0], width))
    source = a if order > 0 else transposed(a)
    numbers = scaled if order > 0 else scratch_tile(b, "f32", source.shape)
    lines, groups = source.rows, source.cols // _GROUP
    exponents = b.alloc(i8, [source.shape[0], max(source.shape[1] // _GROUP, 1)])
    grid, along = (lines, groups)[::order], (lines, groups * _GROUP)
    copy(Matrix.of(numbers), [Matrix.of(source)], along, partial(widen, element=a.element))

    with b.loop(lines) as line, b.loop(groups) as group:
        members = numbers.load(line, group * _GROUP, _GROUP)
        largest = magnitude_bits(members).reduce("maxsi")
        exponent = _shared_exponent(largest, number, x.op.option("quantScaleAlg"))
        scaling, (row, col) = 1.0 / decode(exponent, E8M0), (line, group)[::order]
        numbers.store(members * scaling, line, group * _GROUP)
        b.store(exponent, exponents, line, group)
        if x.op.option("interleave"):
            _write_side(x, "exp", exponent, (row // 2, col * 2 + row % 2), (groups // 2, lines * 2))
        else:
            _write_side(x, "exp", exponent, (row, col), grid)
        for role, value in (("max", largest.bits_as(f32) * 1.0), ("scaling", scaling)):
            _write_side(x, role, narrow(value, a.element), (row, col), grid)

    encode = partial(narrow, element=element, saturates=True)
    region = along[::order]
    if numbers is not scaled:
        copy(Matrix.of(scaled).transposed, [Matrix.of(numbers)], along)
    if element in PAIRS:
        _pack(x, scaled, region, encode)
    else:
        with Sweep(x, [scaled, d], fitted(region, d)).strips() as strip:
            strip.write(d, encode(strip.read(scaled).held))
    if "exp_zz" in x.roles:
        write_in_scale_order(x.tile("exp_zz"), Matrix.dense(exponents), lines, groups)


RULES: dict[str, Rule] = {
    "tcvt": unless_empty(_convert, "a"),
    "tquant": unless_empty(partial(_by_rows, _quantized)),
    "tdequant": unless_empty(partial(_by_rows, _dequantized)),
    "tquant.mx": unless_empty(_quantize_mx),
}
