"""Comparing and selecting. Column c of a mask is bit `c % 8` of the row's byte `c / 8`."""

from collections.abc import Callable

from xdsl.dialects.builtin import i8

from ...dialects import det
from ...dialects.pto.regions import MASK_BITS
from ..value import Value
from .conversion import scalar_as
from .numbers import Number
from .operands import Operands, Rule, TileBuffer
from .strips import Strip, Sweep, across, unless_empty


def _as_bytes(mask: TileBuffer) -> TileBuffer:
    """A mask may have wider elements."""
    size, (rows, cols) = mask.layout.element_bytes, mask.shape
    layout = mask.layout._replace(cols=mask.layout.cols * size, element_bytes=1)
    tile = mask.tile._replace(element="ui8", layout=layout, shape=(rows, cols * size))
    return TileBuffer(mask.chip, tile)


def _plan(x: Operands, roles: str) -> tuple[Sweep, Callable[[Strip], Number]]:
    """Strips that lie within one byte of the mask, and how to read `b` or `s` for each."""
    sweep = Sweep(x, [x.tile(role) for role in roles if role in x.roles], most_lanes=MASK_BITS)
    if "b" in x.roles:
        return sweep, lambda strip: strip.read(x.tile("b"))
    element = x.tile("a").element
    scalar = Number(scalar_as(x, "s", element).spread(sweep.lanes), element)
    return sweep, lambda strip: scalar


def _bits(strip: Strip) -> Value:
    """Each lane's own bit of its byte."""
    b, lanes = strip.col.builder, strip.lanes
    bits = b.constant([1 << lane for lane in range(lanes)], det.with_lanes(i8, lanes))
    if lanes == MASK_BITS:
        return bits
    return bits.apply("shli", (strip.col % MASK_BITS).cast("index_cast", i8))


def _compare(x: Operands) -> None:
    """The last byte of a row is filled up with zeros."""
    mask, (sweep, second) = _as_bytes(x.tile("d")), _plan(x, "ab")
    with sweep.strips() as strip:
        holds = strip.read(x.tile("a")).compare(x.op.option("cmpMode"), second(strip))
        bits, place = strip.inside(holds.select(_bits(strip), 0), 0), strip.col // MASK_BITS
        byte = across(bits, "ori")
        if strip.lanes < MASK_BITS:
            byte |= (strip.col % MASK_BITS).eq(0).select(0, mask.load(strip.row, place))
        mask.store(byte, strip.row, place)


def _select(x: Operands) -> None:
    mask, (sweep, second) = _as_bytes(x.tile("mask")), _plan(x, "abd")
    with sweep.strips() as strip:
        is_set = (_bits(strip) & mask.load(strip.row, strip.col // MASK_BITS)).ne(0)
        strip.write(x.tile("d"), strip.read(x.tile("a")).where(is_set, second(strip)).held)


RULES: dict[str, Rule] = {
    **dict.fromkeys(("tcmp", "tcmps"), unless_empty(_compare)),
    **dict.fromkeys(("tsel", "tsels"), unless_empty(_select, "a", "b")),
}
