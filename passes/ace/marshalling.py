"""The instructions that move bytes about: unpacking, table look-ups and narrowing."""

from collections.abc import Sequence

from xdsl.dialects.builtin import i8, i16

from ...dialects import det
from ...dialects.ace import InstructionOp
from ...dialects.formats import I8
from ..value import Value

_BYTES = 64
_LOOKUP_ENTRIES = 16


def lower_marshalling(op: InstructionOp, *operands: Value) -> Value:
    first, *tables = operands
    match op.INSTRUCTION.mnemonic:
        case "vunpackb":
            return _unpack(first, op.options["imm8"])
        case "vpmovssdb":
            return first.max(-I8.max_code).min(I8.max_code).resize(i8)
        case _:
            return _permute(first, tables)


def unpack_fields(imm8: int) -> tuple[int, int, int]:
    """The width and the chunk that `vunpackb` uses, and whether it extends signs."""
    width = max(imm8 >> 2 & 7, 2)
    return width, min(imm8 & 3, 8 // width - 1), imm8 >> 5 & 1


def _unpack(packed: Value, imm8: int) -> Value:
    width, chunk, extends_sign = unpack_fields(imm8)
    starts = [(chunk * _BYTES + field) * width for field in range(_BYTES)]
    # Each field gets the two bytes that hold it, and a product shifts it to their top.
    pairs = packed.shuffle(start // 8 + byte for start in starts for byte in (0, 1)).bits_as(i16)
    lifts = packed.builder.constant([1 << (16 - width - start % 8) for start in starts], pairs.type)
    return (pairs * lifts).apply("shrsi" if extends_sign else "shrui", 16 - width).resize(i8)


def _permute(keys: Value, tables: Sequence[Value]) -> Value:
    constants = [op for table in tables if isinstance(op := table.ssa.owner, det.ConstantOp)]
    if len(constants) < len(tables):
        return _gather(keys, tables)
    return _look_up(
        keys, [entry for op in constants for entry in (op.patterns() * _BYTES)[:_BYTES]]
    )


def _look_up(keys: Value, entries: Sequence[int]) -> Value:
    """Halves a constant table until `det.lookup` can take it. A repeated half costs nothing."""
    if len(entries) == _LOOKUP_ENTRIES:
        return keys.lookup(entries)
    half = len(entries) // 2
    low, high = _look_up(keys, entries[:half]), _look_up(keys, entries[half:])
    return low if low.ssa is high.ssa else (keys & half).eq(0).select(low, high)


def _gather(keys: Value, tables: Sequence[Value]) -> Value:
    b, count = keys.builder, len(tables) * _BYTES
    entries, lanes = b.alloc(i8, [count]), b.alloc(i8, [_BYTES])
    for number, table in enumerate(tables):
        b.store(table, entries, number * _BYTES)
    b.store(keys & (count - 1), lanes, 0)
    with b.loop(_BYTES) as lane:
        key = b.load(lanes, lane).cast("index_cast", det.index)
        # The key is in range; `clip` tells later passes that this cannot fault.
        b.store(b.load(entries, key, clip=True), lanes, lane)
    return b.load(lanes, 0, lanes=_BYTES)
