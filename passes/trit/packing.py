"""Between the packings and trits that have a byte each, a vector of a row at a time."""

from collections.abc import Callable
from typing import NamedTuple

from xdsl.dialects.builtin import i8, i16, i32

from ...dialects import det, trit
from ...dialects.trit_packings import BASE243, CANONICAL, PACKINGS, Packing
from ..builder import Builder
from ..shuffles import interleaved
from ..value import Value
from .rows import LOOSE_TRITS, Operands, Result, Rule, rows_of


def _to_canonical(trits: Value) -> Value:
    pairs = (trits & 3).bits_as(i32)
    nibbles = pairs | (pairs >> 6)
    return (nibbles | (nibbles >> 12)).resize(i8)


def _from_canonical(packed: Value) -> Value:
    wide = packed.resize(i32)
    nibbles = wide | (wide << 12)
    pairs = (nibbles | (nibbles << 6)).bits_as(i8) & 3
    return (pairs ^ 2) - 2


def _to_base243(trits: Value) -> Value:
    *lower, total = (trits.shuffle(range(place, trits.lanes or 0, 5)) for place in range(5))
    for each in reversed(lower):
        total = total + total + total + each
    return total + BASE243.zero_byte


def _from_base243(packed: Value) -> Value:
    rest, trits = packed.resize(i16), list[Value]()
    for _ in range(5):
        # Exact for every byte.
        third = (rest * 171) >> 9
        trits.append((rest - third * 3).resize(i8) - 1)
        rest = third
    groups = range(packed.lanes or 0)
    return interleaved(trits[:4]).shuffle(
        (
            4 * group + place if place < 4 else 4 * (len(groups) + group)
            for group in groups
            for place in range(5)
        ),
        interleaved(trits[4:] * 4),
    )


class _Form(NamedTuple):
    per_byte: int
    encode: Callable[[Value], Value]
    decode: Callable[[Value], Value]


_LOOSE = _Form(1, lambda trits: trits, lambda trits: trits)
_FORMS = {
    CANONICAL: _Form(CANONICAL.per_byte, _to_canonical, _from_canonical),
    BASE243: _Form(BASE243.per_byte, _to_base243, _from_base243),
}


def _convert(
    source: Value, rule: Rule, forms: tuple[_Form, _Form], length: Value, result: Result
) -> None:
    b, (old, new) = source.builder, forms
    rows, count = b.dim(source, 0), 16 * max(old.per_byte, new.per_byte)
    target = result.view(rows, b.shape(result.buffer)[-1])
    with b.parallel(rows, length.ceil_div(count)) as (row, chunk):
        start = chunk * (count // old.per_byte)
        packed = b.load(source, row, start, lanes=count // old.per_byte, clip=True)
        rule.check_chunk([source], row, start, [packed])
        trits = old.decode(packed)
        if old is _FORMS[BASE243] and new is not _LOOSE:
            # The zero bytes past a row's end are not zero trits here, and would become padding.
            inside = (length - chunk * count).min(count).cast("index_cast", i8)
            trits = (b.constant(range(count), det.with_lanes(i8, count)) < inside).select(trits, 0)
        b.store(new.encode(trits), target, row, chunk * (count // new.per_byte), clip=True)


def lower_pack(b: Builder, op: trit.PackOp) -> list[Value]:
    packing, trits = PACKINGS[op.packing.data], Value(b, op.input)
    *leading, length = b.shape(trits)
    result = Result(b, op.result, [*leading, packing.byte_count(length)])
    _convert(rows_of(b, trits), LOOSE_TRITS, (_LOOSE, _FORMS[packing]), length, result)
    return [result.seal()]


def lower_unpack(b: Builder, op: trit.UnpackOp) -> list[Value]:
    return _from_packed(b, op, PACKINGS[op.packing.data], None)


def lower_repack(b: Builder, op: trit.RepackOp) -> list[Value]:
    return _from_packed(b, op, PACKINGS[op.source.data], PACKINGS[op.target.data])


def _from_packed(
    b: Builder, op: trit.UnpackOp | trit.RepackOp, old: Packing, new: Packing | None
) -> list[Value]:
    packed, length = b.wrap(op.operands)
    operands = Operands([packed], length, old)
    result = Result(b, op.result, [*operands.leading, new.byte_count(length) if new else length])
    if new is old:
        operands.map_into(result, lambda chunk: chunk)
    else:
        forms = _FORMS[old], _FORMS[new] if new else _LOOSE
        _convert(operands.buffers[0], operands.rule, forms, length, result)
    operands.check_padding()
    return [result.seal()]
