"""Each instruction as a function of raw bits. A tile is a 16 × 16 array that never changes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...dialects import ace
from ...dialects.ace_isa import (
    BSR_BYTES,
    INSTRUCTIONS,
    SCALE_GROUPS,
    TILE_SIZE,
    Convert,
    Instruction,
    Kind,
    Lanes,
    OuterProduct,
    RowConvert,
    register_layout,
)
from ...dialects.formats import BF16, E8M0
from ..codes import decode, unpack
from ..contraction import Side
from ..engine import Binder, Kernel
from ..lanewise import dtype_of
from .converts import Bits, convert_register, convert_row
from .products import chain

_HALF = BSR_BYTES // 2


def execute(mnemonic: str, operands: Sequence[Any], options: Mapping[str, Any]) -> Bits:
    """Runs one instruction, and gives a new array of unsigned integers.

    An operand is any array with the register's bytes, or an integer for an index. An option that
    is left out has its default.
    """
    instruction = INSTRUCTIONS[mnemonic]
    values = [_read(*pair) for pair in zip(instruction.operands.values(), operands, strict=True)]
    with np.errstate(all="ignore"):
        return _compute(instruction, values, options).copy()


def _read(kind: Kind, operand: Any) -> Any:
    if kind == "index":
        return int(operand) % TILE_SIZE
    shape, lane_bytes = register_layout(kind)
    return np.frombuffer(operand.tobytes(), f"u{lane_bytes}").reshape(shape)


def _compute(instruction: Instruction, values: Sequence[Any], options: Mapping[str, Any]) -> Bits:
    if isinstance(instruction, OuterProduct):
        return _outer_product(instruction, *values, **options)
    if isinstance(instruction, Convert):
        return convert_register(instruction, *values, **options)
    if isinstance(instruction, RowConvert):
        tile, index = values
        return convert_row(instruction, tile[index])
    match instruction.mnemonic, values:
        case "tilezero", []:
            return np.zeros((TILE_SIZE, TILE_SIZE), np.uint32)
        case "tilemovrow_read", [tile, index]:
            return tile[index]
        case "tilemovrow_write", [tile, src, index]:
            return _write_row(tile, src, index)
        case "tilemovcol", [tile, src, index]:
            return _write_row(tile.T, src, index).T
        case "bsrinit", []:
            return np.full(BSR_BYTES, E8M0.bias, np.uint8)
        case "bsrmovf", [high, low]:
            return np.concatenate((low, high))
        case "bsrmovh_write", [bsr, high]:
            return np.concatenate((bsr[:_HALF], high))
        case "bsrmovl_write", [bsr, low]:
            return np.concatenate((low, bsr[_HALF:]))
        case "bsrmovh_read", [bsr]:
            return bsr[_HALF:]
        case "bsrmovl_read", [bsr]:
            return bsr[:_HALF]
        case "vunpackb", [src]:
            return _unpack_bytes(src, **options)
        case "vpermb" | "vpermi2b", [indices, *tables]:
            return np.concatenate(tables).take(indices, mode="wrap")
        case "vpmovssdb", [src]:
            return src.view(np.int32).clip(-127, 127).astype(np.uint8)
        case _:
            raise NotImplementedError(instruction.mnemonic)


def _outer_product(
    instruction: OuterProduct,
    acc: Bits,
    a: Bits,
    b: Bits,
    bsr: Bits | None = None,
    *,
    a_group: int = 0,
    b_group: int = 0,
    profile: str = "spec",
) -> Bits:
    rows = Side(instruction.a, a.reshape(1, TILE_SIZE, -1))
    columns = Side(instruction.b, b.reshape(1, TILE_SIZE, -1))
    if bsr is not None:
        low, high = decode(bsr, E8M0).reshape(2, 1, TILE_SIZE, SCALE_GROUPS)
        rows = rows._replace(scales=high[:, :, [a_group]])
        columns = columns._replace(scales=low[:, :, [b_group]])
    start = acc.view(np.float32 if instruction.is_scaled or instruction.a is BF16 else np.int32)
    return chain(rows, columns, profile, start[None])[0].view(np.uint32)


def _write_row(tile: Bits, src: Bits, index: int) -> Bits:
    result = tile.copy()
    result[index] = src
    return result


def _unpack_bytes(src: Bits, *, imm8: int) -> Bits:
    width, extends_sign = max(imm8 >> 2 & 7, 2), imm8 >> 5 & 1
    # Only a run of fields that lies wholly in the register can be picked.
    run, run_bytes = min(imm8 & 3, 8 // width - 1), len(src) * width // 8
    fields = unpack(src[run * run_bytes :][:run_bytes], width)
    return fields - (fields >> (width - 1) << width) * extends_sign


def _bind(op: ace.InstructionOp) -> Kernel:
    mnemonic, options, kind = op.INSTRUCTION.mnemonic, op.options, op.INSTRUCTION.result
    dtype = dtype_of(op.result.type) if kind == "row" or isinstance(kind, Lanes) else None

    def run(*operands: Any) -> Bits:
        bits = execute(mnemonic, operands, options)
        return bits if dtype is None else bits.view(dtype)

    return run


BINDERS: dict[str, Binder] = {op.name: _bind for op in ace.INSTRUCTION_OPS.values()}
