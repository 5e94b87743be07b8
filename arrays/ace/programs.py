"""The program that runs one instruction on each case of a batch.

As on the hardware, tiles pass through row moves, and the block scale register through its halves.
"""

import json
from functools import cache

from ...dialects.ace_isa import BSR_BYTES, INSTRUCTIONS, TILE_SIZE, Kind, Lanes, register_layout
from ...runtime.engine import Engine
from ...runtime.programs import load_program

_ROW, _HALF = f"vector<{TILE_SIZE}xi32>", f"vector<{BSR_BYTES // 2}xi8>"


def element_of(kind: Kind) -> str:
    return kind.element if isinstance(kind, Lanes) else f"i{8 * register_layout(kind)[1]}"


def _sizes(kind: Kind) -> str:
    return "".join(f"{size}x" for size in register_layout(kind)[0]) + element_of(kind)


def _buffer(kind: Kind) -> str:
    return f"memref<?x{_sizes(kind)}>"


def _load(name: str, kind: Kind) -> list[str]:
    source, buffer = f"det.load %all_{name}", _buffer(kind)
    match kind:
        case "tile":
            return [
                "%blank = ace.tilezero",
                f"%{name} = det.for %row < %rows carry(%partial = %blank : !ace.tile) {{",
                f"  %lanes = {source}[%case, %row, %first] : {buffer}, {_ROW}",
                "  %number = det.index_cast %row : index to i32",
                f"  %filled = ace.tilemovrow_write %partial, %lanes, %number : {_ROW}",
                "  det.yield %filled : !ace.tile",
                "}",
            ]
        case "bsr":
            return [
                f"%low = {source}[%case, %first] : {buffer}, {_HALF}",
                f"%high = {source}[%case, %middle] : {buffer}, {_HALF}",
                f"%{name} = ace.bsrmovf %high, %low",
            ]
        case "index":
            return [f"%{name} = {source}[%case] : {buffer}"]
        case _:
            return [f"%{name} = {source}[%case, %first] : {buffer}, vector<{_sizes(kind)}>"]


def _store(kind: Kind) -> list[str]:
    buffer = _buffer(kind)
    match kind:
        case "tile":
            return [
                "det.for %row < %rows {",
                "  %number = det.index_cast %row : index to i32",
                f"  %lanes = ace.tilemovrow_read %result, %number : {_ROW}",
                f"  det.store %lanes, %results[%case, %row, %first] : {buffer}, {_ROW}",
                "}",
            ]
        case "bsr":
            return [
                "%new_low = ace.bsrmovl_read %result",
                "%new_high = ace.bsrmovh_read %result",
                f"det.store %new_low, %results[%case, %first] : {buffer}, {_HALF}",
                f"det.store %new_high, %results[%case, %middle] : {buffer}, {_HALF}",
            ]
        case _:
            return [
                f"det.store %result, %results[%case, %first] : {buffer}, vector<{_sizes(kind)}>"
            ]


def attribute_text(options: dict[str, object]) -> str:
    """An attribute dictionary, where `True` is a unit attribute."""
    entries = (
        name if value is True else f"{name} = {json.dumps(value)}"
        for name, value in options.items()
    )
    return f"{{{', '.join(entries)}}}"


@cache
def instruction_program(backend: str, mnemonic: str, options: tuple[int | str, ...]) -> Engine:
    """It takes the number of cases and a buffer for each operand, and returns a buffer."""
    instruction = INSTRUCTIONS[mnemonic]
    operands, result = instruction.operands, instruction.result
    names = ", ".join(f"%{name}" for name in operands)
    attributes = attribute_text(dict(zip(instruction.options, options, strict=True)))
    row_type = f" : {_ROW}" if "row" in (*operands.values(), result) else ""
    one_case = [
        *(line for name, kind in operands.items() for line in _load(name, kind)),
        f"%result = ace.{mnemonic} {names} {attributes}{row_type}",
        *_store(result),
    ]
    body = [
        "%first = det.constant 0 : index",
        f"%middle = det.constant {BSR_BYTES // 2} : index",
        f"%rows = det.constant {TILE_SIZE} : index",
        f"%results = det.alloc(%cases) : {_buffer(result)}",
        "det.parallel %case < %cases {",
        *(f"  {line}" for line in one_case),
        "}",
    ]
    buffers = {f"all_{name}": _buffer(kind) for name, kind in operands.items()}
    return load_program(backend, {"cases": "index", **buffers}, body, {"results": _buffer(result)})
