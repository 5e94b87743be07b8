"""Ops whose every result comes from the elements in its own place, or broadcast to it."""

from collections.abc import Callable, Sequence
from functools import partial

from ...dialects.pto.regions import narrow_role, repeated_width
from ..value import Value
from .conversion import convert, scalar_as
from .elements import is_float
from .formulas import FAULTING, FORMULAS, Formula
from .numbers import Number
from .operands import Operands, Rule, TileBuffer
from .strips import Strip, Sweep, transposed, unless_empty


def _sources(x: Operands) -> list[str]:
    """In written order, which tells `a / s` from `s / a`."""
    return [role for role in x.roles if role not in ("d", "tmp")]


def _most_lanes(x: Operands, name: str) -> int | None:
    """Where elements can fault they go one by one, so that only those in the region count."""
    is_uniform = name in ("shl", "shr") and "s" in x.roles
    return 1 if name in FAULTING and not is_float(x.tile("d").element) and not is_uniform else None


def map_elements(
    x: Operands, formula: Formula, roles: Sequence[str], most_lanes: int | None = None
) -> None:
    """`d = formula(…)`, of tiles and of scalars, which take the type of the first tile."""
    tiles = {role: tile for role in (*roles, "d") if isinstance(tile := x.roles[role], TileBuffer)}
    element, region = next(iter(tiles.values())).element, x.region
    if all(tile.layout.blayout == "col_major" for tile in tiles.values()) and most_lanes is None:
        tiles, region = {role: transposed(tile) for role, tile in tiles.items()}, region[::-1]
    sweep = Sweep(x, list(tiles.values()), region, most_lanes)
    scalars = {
        role: Number(scalar_as(x, role, element).spread(sweep.lanes), element)
        for role in roles
        if role not in tiles
    }
    with sweep.strips() as strip:
        sources = (scalars.get(role) or strip.read(tiles[role]) for role in roles)
        strip.write(tiles["d"], formula(*sources).held)


def _pointwise(name: str, x: Operands) -> None:
    map_elements(x, FORMULAS[name], _sources(x), _most_lanes(x, name))


def _axpy(a: Number, s: Number, d: Number) -> Number:
    a, s = (d.holding(convert(each.held, each.element, d.element)) for each in (a, s))
    return d.apply("add", a.apply("mul", s))


def _repeat_along(
    x: Operands, narrow: TileBuffer, row: Value, lanes: int
) -> Callable[[Strip], Value]:
    """Reads the row's element or block now, before `d` can overwrite it, and gives each strip's."""
    b, width = x.b, repeated_width(narrow.tile, x.op)
    if width == 1:
        element = narrow.load(row, 0).spread(lanes)
        return lambda strip: element
    pattern = b.alloc(narrow.type, [period := max(width, lanes)])
    with b.loop(period) as col:
        b.store(narrow.load(row, col % width), pattern, col)
    return lambda strip: b.load(pattern, strip.col % period, lanes=lanes)


def _broadcast(name: str, x: Operands) -> None:
    """Without the name of a formula, it copies."""
    d, narrow_name, by_rows = x.tile("d"), narrow_role(x.op), x.op.family == "row_broadcast"
    narrow, roles = x.tile(narrow_name), _sources(x)
    whole = [d, *(x.tile(role) for role in roles if role != narrow_name)]
    sweep = Sweep(x, whole, most_lanes=_most_lanes(x, name), lines=[] if by_rows else [narrow])

    def from_top(strip: Strip) -> Value:
        return strip.at(0).read(narrow).held

    with x.b.loop(sweep.rows.min(narrow.shape[0]) if by_rows else sweep.rows) as row:
        repeat = _repeat_along(x, narrow, row, sweep.lanes) if by_rows else from_top
        with sweep.along(row) as strip:
            repeated = Number(repeat(strip), d.element)
            sources = (repeated if role == narrow_name else strip.read(whole[1]) for role in roles)
            strip.write(d, (FORMULAS[name](*sources) if name else repeated).held)


_WITH_SCALAR = "add sub mul div max min and or xor shl shr fmod rem pow"
_NAMES = {
    **{f"t{name}": name for name in FORMULAS if name != "expdif"},
    **{f"t{name}s": name for name in _WITH_SCALAR.split()},
    **{"tlrelu": "prelu", "taddsc": "addc", "tsubsc": "subc"},
}
_BROADCASTS = ("", "add", "sub", "mul", "div", "max", "min", "expdif")

RULES: dict[str, Rule] = {
    **{op: unless_empty(partial(_pointwise, name), *"abc") for op, name in _NAMES.items()},
    "taxpy": unless_empty(partial(map_elements, formula=_axpy, roles="asd"), "a"),
    **{
        f"t{axis}expand{name}": unless_empty(partial(_broadcast, name), *in_place)
        for name in _BROADCASTS
        for axis, in_place in (("row", "ab"), ("col", "a" if name else ""))
    },
}
