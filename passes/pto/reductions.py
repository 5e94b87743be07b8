"""Reductions along the rows or the columns of the source's valid region."""

from functools import partial

from xdsl.dialects.builtin import i32

from ...dialects import det
from ...dialects.formats import BF16, F16, F32
from ..value import Value
from .copies import copied, padded
from .elements import integer_range, is_float, is_unsigned
from .matrices import as_unsigned_index
from .numbers import Number
from .operands import INTEGERS_BY_BYTES, Operands, Rule, TileBuffer
from .strips import Sweep, across, as_i32, fitted, transposed, unless_empty
from .sums import Halving, row_summer

_FORMATS = {number.name: number for number in (F32, F16, BF16)}
_BINS = 256


def _row_sum(x: Operands) -> None:
    d, row_sum = x.tile("d"), row_summer(x)
    with x.b.loop(fitted(x.region, x.tile("a"), d)[0]) as row:
        d.store(row_sum(row).held, row, 0)


class _Keys:
    """Integers whose extreme is that of the numbers, with NaN beyond all and −0 below +0.

    A signed maximum or minimum takes one quick instruction, where that of floats takes six.
    """

    def __init__(self, tile: TileBuffer, extreme: str) -> None:
        self._tile, self._bits = tile, 8 * tile.layout.element_bytes
        self.type = INTEGERS_BY_BYTES[tile.layout.element_bytes]
        self.kind = f"{extreme}{'ui' if is_unsigned(tile.element) else 'si'}"
        integers = f"i{self._bits}" if is_float(tile.element) else tile.element
        self.neutral = integer_range(integers)[extreme == "min"]
        # The NaNs of one sign lie at the wrong end, until a shift by their number wraps them.
        nans = (1 << _FORMATS[tile.element].fraction_bits) - 1 if is_float(tile.element) else 0
        self._shift = nans if extreme == "min" else -nans

    def _mirrored(self, bits: Value) -> Value:
        return bits ^ (bits.apply("shrsi", self._bits - 1) >> 1)

    def of(self, held: Value) -> Value:
        return self._mirrored(held.bits_as(self.type)) + self._shift if self._shift else held

    def number(self, key: Value) -> Value:
        held = self._mirrored(key - self._shift).bits_as(self._tile.type) if self._shift else key
        return Number(held, self._tile.element).settled.held


def _row_extreme(extreme: str, x: Operands) -> None:
    b, a, d = x.b, x.tile("a"), x.tile("d")
    sweep, keys = Sweep(x, [a]), _Keys(a, extreme)
    with b.loop(sweep.rows.min(d.shape[0])) as row:

        def take_in(number: Value, best: Value) -> list[Value]:
            strip = sweep.strip(row, number)
            return [best.apply(keys.kind, strip.inside(keys.of(strip.read(a).held), keys.neutral))]

        start = b.constant(keys.neutral, det.with_lanes(keys.type, sweep.lanes))
        (best,) = b.fold(sweep.count, [start], take_in)
        d.store(keys.number(across(best, keys.kind)), row, 0)


def _columns(x: Operands) -> tuple[Sweep, dict[str, TileBuffer]]:
    """The tiles, turned if need be so that the op folds each column."""
    tiles = {role: x.tile(role) for role in ("a", "d", "value") if role in x.roles}
    region = x.region
    if x.op.mnemonic.startswith("trow"):
        tiles, region = {role: transposed(tile) for role, tile in tiles.items()}, region[::-1]
        if tiles["d"].layout.blayout == "row_major":
            # Now the rows, whose steps each wait for the last, can go side by side.
            tiles["a"] = copied(tiles["a"], tiles["a"].shape, region)
    source, *results = tiles.values()
    return Sweep(x, [source], region, lines=results), tiles


def _ascending(operation: str, x: Operands) -> None:
    sweep, tiles = _columns(x)
    a = tiles["a"]
    with sweep.along(0) as top:

        def take_in(row: Value, total: Value) -> list[Value]:
            return [Number(total, a.element).apply(operation, top.at(row + 1).read(a)).held]

        count = (sweep.rows - 1).min(a.shape[0] - 1)
        (total,) = x.b.fold(count, [top.read(a).held], take_in)
        top.write(tiles["d"], Number(total, a.element).settled.held)


def _column_sum(x: Operands) -> None:
    if not x.op.option("isBinary"):
        return _ascending("add", x)
    a, (sweep, _), to_first = x.tile("a"), _columns(x), x.target != "a5"
    halving = Halving(x, a, a.shape[0], sweep.lanes)
    with sweep.along(0) as top:
        count = halving.start(sweep.rows, lambda row: top.at(row).read(a), to_first=to_first)
        top.write(x.tile("d"), halving.finish(count, to_first=to_first).held)


def _row_position(extreme: str, x: Operands) -> None:
    """Each lane finds its own first extreme, and the leftmost of the best wins."""
    b, a, d = x.b, x.tile("a"), x.tile("d")
    sweep, outputs = Sweep(x, [a]), [x.tile(role) for role in ("d", "value") if role in x.roles]
    bits = 32 if is_float(a.element) else 8 * a.layout.element_bytes
    neutral, kind = integer_range(f"i{bits}")[extreme == "min"], f"{extreme}si"
    with b.loop(fitted(x.region, a, *outputs)[0]) as row:

        def take_in(number: Value, best: Value, columns: Value) -> list[Value]:
            strip = sweep.strip(row, number)
            better = best.apply(kind, strip.inside(strip.read(a).rank, neutral))
            return [better, better.eq(best).select(columns, strip.columns)]

        start = [
            b.constant(neutral, det.with_lanes(INTEGERS_BY_BYTES[bits // 8], sweep.lanes)),
            b.constant(0, det.with_lanes(i32, sweep.lanes)),
        ]
        best, columns = b.fold(sweep.count, start, take_in)
        col = across(best.eq(across(best, kind)).select(columns, a.shape[1]), "minsi")
        d.store(col.resize(d.type), row, 0)
        if "value" in x.roles:
            x.tile("value").store(a.load(row, as_unsigned_index(col)), row, 0)


def _column_position(outranks: str, x: Operands) -> None:
    b, (sweep, tiles) = x.b, _columns(x)
    a, d = tiles["a"], tiles["d"]
    with sweep.along(0) as top:

        def take_in(row: Value, rank: Value, value: Value, position: Value) -> list[Value]:
            rival = top.at(row).read(a)
            wins = rival.rank.compare(outranks, rank)
            pairs = (rival.rank, rank), (rival.held, value), (as_i32(row), position)
            return [wins.select(*pair) for pair in pairs]

        first, zeros = top.read(a), b.constant(0, det.with_lanes(i32, top.lanes))
        _, value, position = b.fold(sweep.rows, [first.rank, first.held, zeros], take_in)
        top.write(d, position.resize(d.type))
        if "value" in tiles:
            top.write(tiles["value"], value)


def _histogram(x: Operands) -> None:
    """Each bin counts the elements at or below it."""
    b, a, d, byte = x.b, x.tile("a"), x.tile("d"), x.op.option("byte")
    size = a.layout.element_bytes
    keys = padded(x.tile("idx"), (a.shape[0] if size == 2 else size - 1, 1))
    with b.loop(fitted(x.region, a, d)[0]) as row:
        counts, higher = b.alloc(i32, [_BINS]), b.index(0)
        for place in range(size - 1 - byte):
            higher = higher * _BINS + as_unsigned_index(keys.load(row if size == 2 else place, 0))
        with b.loop(x.region[1]) as col:
            digits = as_unsigned_index(a.load(row, col)) >> 8 * byte
            matches, digit = (digits // _BINS).eq(higher).resize(i32), digits % _BINS
            b.store(b.load(counts, digit) + matches, counts, digit)

        def accumulate(digit: Value, below: Value) -> list[Value]:
            d.store(total := below + b.load(counts, digit), row, digit)
            return [total]

        b.fold(_BINS, [b.constant(0, i32)], accumulate)


_BUILDERS = {
    "trowsum": _row_sum,
    "tcolsum": _column_sum,
    **{f"trow{extreme}": partial(_row_extreme, extreme) for extreme in ("max", "min")},
    **{f"tcol{extreme}": partial(_ascending, extreme) for extreme in ("max", "min")},
    **{f"t{axis}prod": partial(_ascending, "mul") for axis in ("row", "col")},
    **{f"trowarg{extreme}": partial(_row_position, extreme) for extreme in ("max", "min")},
    "tcolargmax": partial(_column_position, "sgt"),
    "tcolargmin": partial(_column_position, "slt"),
    "thistogram": _histogram,
}
RULES: dict[str, Rule] = {mnemonic: unless_empty(build) for mnemonic, build in _BUILDERS.items()}
