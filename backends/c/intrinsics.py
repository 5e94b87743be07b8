"""ACE instructions under the names that GCC and Clang give them."""

import re
from collections.abc import Mapping
from typing import Any

from ...dialects import ace
from ...dialects.ace_isa import TILE_SIZE, Instruction, Kind, Lanes, OuterProduct, register_layout
from ...passes.ace.assign_registers import tile_register
from ...passes.ace.marshalling import unpack_fields
from .function import FunctionEmitter, Rule
from .types import held_lanes

_NAMES = {
    "tilezero": "_tile_ace_zero",
    "tilemovrow_read": "_tile_extractrow",
    "tilemovrow_write": "_tile_insertrow",
    "tilemovcol": "_tile_insertcol",
    "tcvtrowd2ps": "_tile_cvtrow_epi32_ps",
    "tcvtrowps2bf16h": "_tile_cvtrowh_ps_pbh",
    "tcvtrowps2bf16l": "_tile_cvtrowl_ps_pbh",
    "tcvtrowps2phh": "_tile_cvtrowh_ps_ph",
    "tcvtrowps2phl": "_tile_cvtrowl_ps_ph",
    "bsrinit": "_bsr0_init",
    "bsrmovf": "_bsr0_insertfull",
    "bsrmovh_write": "_bsr0_inserth",
    "bsrmovh_read": "_bsr0_extracth",
    "bsrmovl_write": "_bsr0_insertl",
    "bsrmovl_read": "_bsr0_extractl",
    "vcvt2ps2phx": "_mm512_cvtx2ps_ph",
    "vunpackb": "_mm512_unpack_epi8",
    "vpermb": "_mm512_permutexvar_epi8",
    "vpermi2b": "_mm512_permutex2var_epi8",
    "vpmovssdb": "_mm512_cvtss_epi32_epi8",
}
_OPERAND_ORDERS = {"vpermi2b": ("lo", "idx", "hi")}
_REGISTER_SUFFIXES = {"f32": "", "f16": "h", "bf16": "bh"}


def _name(instruction: Instruction) -> str:
    mnemonic = instruction.mnemonic
    if mnemonic in _NAMES:
        return _NAMES[mnemonic]
    if isinstance(instruction, OuterProduct):
        is_float = mnemonic.endswith("ps")
        return f"_tile_{mnemonic[1:-2]}_ps" if is_float else f"_tile_{mnemonic[1:]}_epi32"
    convert = re.fullmatch("vcvt(.+)2([bh]f[468]|p[hs])(s?)", mnemonic)
    assert convert is not None
    source, target, saturates = convert.groups()
    return f"_mm512_cvt{'s_' if saturates else ''}{source}_{target}"


def _argument(kind: Kind, value: str) -> str:
    if kind == "index":
        # The hardware ignores the upper bits, but Clang refuses a constant that has any.
        return f"{value} % {TILE_SIZE}"
    (lanes,), lane_bytes = register_layout(kind)
    suffix = _REGISTER_SUFFIXES.get(kind.element, "i") if isinstance(kind, Lanes) else "i"
    return f"(__m{8 * lane_bytes * held_lanes(lanes)}{suffix}){value}"


def _immediates(options: Mapping[str, Any]) -> list[int]:
    """A profile is not encoded: the hardware has one behaviour."""
    if "a_group" in options:
        return [options["a_group"] + 8 * options["b_group"]]
    if "imm8" in options:
        # GCC refuses the reserved spellings of a width or a chunk.
        width, chunk, extends_sign = unpack_fields(options["imm8"])
        return [extends_sign << 5 | width << 2 | chunk]
    return []


def _emit_instruction(f: FunctionEmitter, op: ace.InstructionOp) -> None:
    instruction, tile = op.INSTRUCTION, tile_register(op)
    arguments = [] if tile is None else [str(tile)]
    for name in _OPERAND_ORDERS.get(instruction.mnemonic, instruction.operands):
        if (kind := instruction.operands[name]) not in ("tile", "bsr"):
            arguments.append(_argument(kind, f[op.named_operands[name]]))
    call = f"{_name(instruction)}({', '.join([*arguments, *map(str, _immediates(op.options))])})"
    if instruction.result in ("tile", "bsr"):
        f.lines.add(f"{call};")
        f.bind(op.results, [])
    else:
        f.define(op.result, f"({f.types.of(op.result.type)}){call}")


RULES: dict[type, Rule] = {ace.InstructionOp: _emit_instruction}
