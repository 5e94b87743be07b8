"""The `trit` ops. Each unpacks its operands, works on one trit at a time, and packs again."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation, SSAValue

from ..dialects import trit
from ..dialects import trit_packings as words
from ..dialects.diagnostics import Fault, fill_message
from ..dialects.storage import shape_of
from ..dialects.trit_packings import CANONICAL, PACKINGS, Packing
from ..dialects.values import Stored
from .buffers import as_tensor, expect_shape
from .engine import Binder, Kernel

Trits = NDArray[np.int8]


def _wrapped_difference(a: Trits, b: Trits) -> Trits:
    return (a - b + 1) % 3 - 1


_LANEWISE: dict[str, Callable[..., Trits]] = {
    "trit.not": np.negative,
    "trit.and": np.minimum,
    "trit.or": np.maximum,
    "trit.xor": _wrapped_difference,
    "trit.mul": np.multiply,
}
_NO_TRIT = 2


def _fault(kind: str, template: str, *values: object) -> Fault:
    return Fault(kind, fill_message(template, values))


def _first(mask: ArrayLike) -> list[list[int]]:
    """The first place where it holds, if there is one."""
    return np.argwhere(mask)[:1].tolist()


def _expect_trits(elements: NDArray[np.int8]) -> None:
    for at in np.flatnonzero((elements < -1) | (elements > 1))[:1]:
        raise _fault("value", words.BAD_TRIT, at, elements.item(at))


def _expect_sizes(operands: Sequence[Stored], length: int, packing: Packing) -> None:
    if length < 0:
        raise _fault("shape", words.BAD_LENGTH, length)
    for name, (shape, _) in zip(words.operand_names(len(operands)), operands, strict=True):
        if shape[-1] != (wanted := packing.byte_count(length)):
            raise _fault("shape", words.BAD_WIDTH % name, wanted, length, shape[-1])
    expect_shape("the right operand", operands[0].shape, operands[-1].shape)


def _expect_declared(result: SSAValue, size: int) -> None:
    if (declared := shape_of(result)[-1]) != DYNAMIC_INDEX:
        expect_shape("rows", [declared], [size])


def _place_values(packing: Packing) -> NDArray[np.uint8]:
    return packing.radix ** np.arange(packing.per_byte, dtype=np.uint8)


def _trits_of_bytes(packing: Packing) -> Trits:
    """[256, trits in a byte], with `_NO_TRIT` somewhere in the row of an invalid byte."""
    meanings = np.full(packing.radix, _NO_TRIT, np.int8)
    meanings[list(packing.digits)] = -1, 0, 1
    table = meanings[np.arange(256)[:, None] // _place_values(packing) % packing.radix]
    table[packing.radix**packing.per_byte :] = _NO_TRIT
    return table


def _unpack(operands: Sequence[Stored], length: int, packing: Packing = CANONICAL) -> list[Trits]:
    _expect_sizes(operands, length, packing)
    names, (*rows, width) = words.operand_names(len(operands)), operands[0].shape
    packed = np.stack([each.parts[0].view(np.uint8).reshape(-1) for each in operands])
    trits = _trits_of_bytes(packing)[packed]
    for at, side in _first((trits == _NO_TRIT).any(axis=2).T):
        template = words.BAD_BYTE % (packing.valid_byte, names[side])
        raise _fault("value", template, at, packed[side, at])
    if used := length % packing.per_byte:
        for row, side in _first(trits[:, width - 1 :: width, used:].any(axis=2).T):
            last = packed[side, row * width + width - 1]
            raise _fault("value", words.BAD_PADDING % names[side], row, last)
    return [each.reshape(*rows, width * packing.per_byte)[..., :length] for each in trits]


def _pack(trits: Trits, packing: Packing = CANONICAL) -> Stored:
    *rows, length = trits.shape
    padded = np.pad(trits, [(0, 0)] * len(rows) + [(0, -length % packing.per_byte)])
    digits = np.array(packing.digits, np.uint8)[padded + 1]
    grouped = digits.reshape(*rows, packing.byte_count(length), packing.per_byte)
    return as_tensor((grouped @ _place_values(packing)).view(np.int8))


def _add(a: Trits, b: Trits, carry: Trits) -> tuple[Stored, Trits]:
    digits = a + b
    for place in range(digits.shape[-1] if digits.size else 0):
        total = digits[..., place] + carry
        carry = (total >= 2).astype(np.int8) - (total <= -2)
        digits[..., place] = total - 3 * carry
    return _pack(digits), np.array(carry)


def _run_pack(op: trit.PackOp, x: Stored) -> Stored:
    packing = PACKINGS[op.packing.data]
    _expect_declared(op.result, packing.byte_count(x.shape[-1]))
    _expect_trits(x.parts[0])
    return _pack(x.parts[0], packing)


def _run_unpack(op: trit.UnpackOp, packed: Stored, length: np.int64) -> Stored:
    packing = PACKINGS[op.packing.data]
    _expect_sizes([packed], int(length), packing)
    _expect_declared(op.result, int(length))
    return as_tensor(_unpack([packed], int(length), packing)[0].copy())


def _run_repack(op: trit.RepackOp, packed: Stored, length: np.int64) -> Stored:
    source, target = PACKINGS[op.source.data], PACKINGS[op.target.data]
    _expect_sizes([packed], int(length), source)
    _expect_declared(op.result, target.byte_count(int(length)))
    return _pack(_unpack([packed], int(length), source)[0], target)


def _run_lanewise(op: Operation, *arguments: Any) -> Stored:
    *operands, length = arguments
    return _pack(_LANEWISE[op.name](*_unpack(operands, int(length))))


def _run_add(_: trit.AddOp, lhs: Stored, rhs: Stored, length: np.int64) -> Stored:
    a, b = _unpack([lhs, rhs], int(length))
    total, carry = _add(a, b, np.zeros(a.shape[:-1], np.int8))
    for row in np.flatnonzero(carry)[:1]:
        raise _fault("value", words.OVERFLOW, length, row, carry.item(row))
    return total


def _run_add_carry(
    _: trit.AddCarryOp, lhs: Stored, rhs: Stored, carry_in: Stored, length: np.int64
) -> tuple[Stored, Stored]:
    expect_shape("a carry", lhs.shape[:-1], carry_in.shape)
    a, b = _unpack([lhs, rhs], int(length))
    _expect_trits(carry_in.parts[0])
    total, carry = _add(a, b, carry_in.parts[0])
    return total, as_tensor(carry)


def _run_dot(_: trit.DotOp, lhs: Stored, rhs: Stored, length: np.int64) -> Stored:
    a, b = _unpack([lhs, rhs], int(length))
    return as_tensor(np.array((a * b).sum(axis=-1, dtype=np.int64)))


def _run_matmul(_: trit.MatmulOp, x: Stored, weights: Stored) -> Stored:
    if (depth := x.shape[-1]) > words.MAX_DEPTH:
        raise _fault("shape", words.TOO_DEEP, depth)
    (w,) = _unpack([weights], depth)
    return as_tensor(x.parts[0].astype(np.int32) @ w.astype(np.int32).T)


_MEANINGS: dict[str, Callable[..., Any]] = {
    trit.PackOp.name: _run_pack,
    trit.UnpackOp.name: _run_unpack,
    trit.RepackOp.name: _run_repack,
    **dict.fromkeys(_LANEWISE, _run_lanewise),
    trit.AddOp.name: _run_add,
    trit.AddCarryOp.name: _run_add_carry,
    trit.DotOp.name: _run_dot,
    trit.MatmulOp.name: _run_matmul,
}


def _bind(op: Operation) -> Kernel:
    return lambda *operands: _MEANINGS[op.name](op, *operands)


BINDERS: dict[str, Binder] = dict.fromkeys(_MEANINGS, _bind)
