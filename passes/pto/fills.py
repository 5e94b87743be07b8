"""Ops that make a tile's elements from scalars."""

from xdsl.dialects.builtin import i32, i64

from ..mx.philox import philox
from ..value import Value
from .conversion import convert, scalar_as
from .copies import copy
from .matrices import Matrix
from .numbers import Number
from .operands import Operands, Rule
from .pointwise import map_elements
from .strips import Sweep, lane_numbers, unless_empty

_COUNTERS_PER_CHUNK = 64
_WORDS = 4
_COUNTERS_AT_ONCE = 8


def _expand(x: Operands) -> None:
    def scalar(s: Number) -> Number:
        return s

    map_elements(x, scalar, "s")


def _count(x: Operands) -> None:
    d = x.tile("d")
    start = scalar_as(x, "s", d.element)
    with Sweep(x, [d]).strips() as strip:
        steps = strip.columns.resize(d.type)
        strip.write(d, start - steps if x.op.option("descending") else start + steps)


def _triangle(x: Operands) -> None:
    d, diagonal = x.tile("d"), scalar_as(x, "s", "i64")
    zero, one = (convert(x.b.constant(number, i32), "i32", d.element) for number in (0, 1))
    with Sweep(x, [d]).strips() as strip:
        diagonals = strip.columns.resize(i64) - strip.row.cast("index_cast", i64)
        is_inside = diagonals.compare("sge" if x.op.option("upperOrLower") else "sle", diagonal)
        strip.write(d, is_inside.select(one, zero))


def _random(x: Operands) -> None:
    """Word w of a chunk's counter number n goes to its column `64 × w + n`."""
    b, d, (rows, cols), chunk_size = x.b, x.tile("d"), x.region, _WORDS * _COUNTERS_PER_CHUNK
    roles = ("k0", "k1", "c0", "c1", "c2", "c3")
    k0, k1, *start = (scalar_as(x, role, "ui32").resize(i64) for role in roles)
    chunks, most = cols.ceil_div(chunk_size), -(-d.shape[1] // chunk_size)
    line = b.alloc(i32, [most * chunk_size])
    with b.loop(rows) as row:
        with b.loop(chunks) as chunk, b.loop(_COUNTERS_PER_CHUNK // _COUNTERS_AT_ONCE) as part:
            first = (row * chunks + chunk) * (d.layout.cols // _WORDS) + part * _COUNTERS_AT_ONCE
            carry = lane_numbers(b, _COUNTERS_AT_ONCE).resize(i64) + first.cast("index_cast", i64)
            counter: list[Value] = []
            for word in start:
                counter.append(carry + word)
                carry = counter[-1] >> 32
            col = chunk * chunk_size + part * _COUNTERS_AT_ONCE
            for number, word in enumerate(philox(b, counter, (k0, k1), x.op.option("rounds"))):
                b.store(word.resize(i32), line, col + number * _COUNTERS_PER_CHUNK)
        copy(Matrix.of(d).from_(row, 0), [Matrix.dense(line)], (1, cols))


RULES: dict[str, Rule] = {
    "texpands": unless_empty(_expand),
    "tci": unless_empty(_count),
    "ttri": unless_empty(_triangle),
    "trandom": unless_empty(_random),
}
