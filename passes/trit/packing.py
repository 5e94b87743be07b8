"""Between the packings and trits that have a byte each, a vector of a row at a time."""

from collections.abc import Callable
from typing import NamedTuple

from xdsl.dialects.builtin import i8, i16, i32

from ...dialects import trit
from ...dialects.trit_packings import BASE243, CANONICAL, PACKINGS, Packing
from ..builder import Builder
from ..tensors import product
from ..value import Value
from .rows import LOOSE_TRITS, Operands, Result, Rule, flat, up_to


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
    """Digit j is the third in which the fraction of byte / 3^(j + 1) lies."""
    b, count = packed.builder, packed.lanes or 0
    repeated = packed.shuffle(lane // 5 for lane in range(5 * count)).resize(i16)
    reciprocals = [-(-(1 << 16) // 3 ** (place + 1)) for place in range(5)]
    fractions = repeated * b.constant(reciprocals * count, repeated.type)
    return (((fractions >> 2) * 3 + 3) >> 14).resize(i8) - 1


class _Form(NamedTuple):
    per_byte: int
    encode: Callable[[Value], Value]
    decode: Callable[[Value], Value]


def _unchanged(vector: Value) -> Value:
    return vector


_LOOSE = _Form(1, _unchanged, _unchanged)
_FORMS = {
    CANONICAL: _Form(CANONICAL.per_byte, _to_canonical, _from_canonical),
    BASE243: _Form(BASE243.per_byte, _to_base243, _from_base243),
}


def _convert(
    source: Value, rule: Rule, forms: tuple[_Form, _Form], length: Value, result: Result
) -> None:
    b, (old, new) = source.builder, forms
    *leading, width = b.shape(result.buffer)
    rows, count = product(b, leading), 16 * max(old.per_byte, new.per_byte)
    # Rows without padding on either side run together.
    is_dense = (length % (old.per_byte * new.per_byte)).eq(0)
    joined = is_dense.select(rows, 1)
    rows, length, width = is_dense.select(b.index(1), rows), length * joined, width * joined
    target, reads, writes = result.view(rows, width), count // old.per_byte, count // new.per_byte
    with b.parallel(rows, width.ceil_div(writes)) as (row, chunk):
        # LLVM takes a vector apart at a branch, unless its lanes number a power of two.
        start = row * length.ceil_div(old.per_byte) + chunk * reads
        (loaded,) = rule.load([source], start, 1 << (reads - 1).bit_length())
        trits = old.decode(loaded.shuffle(range(reads)))
        written = new.encode(trits if new is _LOOSE else up_to(length - chunk * count, trits))
        most = 1 << (writes.bit_length() - 1)
        pieces = [each for each in (range(most), range(most, writes)) if each]
        for piece, vector in [(piece, written.shuffle(piece)) for piece in pieces]:
            b.store(vector, target, row, chunk * writes + piece.start, clip=True)


def lower_pack(b: Builder, op: trit.PackOp) -> list[Value]:
    packing, trits = PACKINGS[op.packing.data], Value(b, op.input)
    *leading, length = b.shape(trits)
    result = Result(b, op.result, [*leading, packing.byte_count(length)])
    _convert(flat(b, b.open(trits)[0]), LOOSE_TRITS, (_LOOSE, _FORMS[packing]), length, result)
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
        operands.map_into(result.buffer, _unchanged)
    else:
        forms = _FORMS[old], _FORMS[new] if new else _LOOSE
        _convert(operands.buffers[0], operands.rule, forms, length, result)
    operands.check_padding()
    return [result.seal()]
