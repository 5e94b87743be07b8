"""From the arrays that users hand over to the cases of a program, and back."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...dialects.ace_isa import OPTIONS, Convert, Instruction, OuterProduct, register_layout
from ...dialects.diagnostics import Fault
from ...dialects.formats import ElementFormat, FloatFormat
from ...dialects.values import DTYPES
from ...runtime.arguments import as_numpy
from .programs import element_of, instruction_program

Bits = NDArray[Any]
Shape = tuple[int, ...]


class _Call(NamedTuple):
    """All of a call but its operands."""

    instruction: Instruction
    options: Mapping[str, NDArray[Any]]
    backend: str
    threads: int


def run_instruction(
    instruction: Instruction, given: Mapping[str, Any], backend: str, threads: int
) -> Bits:
    """`given` has a value for each of the instruction's operands and options."""
    operands = {name: _as_bits(instruction, name, given[name]) for name in instruction.operands}
    options = {name: _as_option(name, given[name]) for name in instruction.options}
    is_lanewise = isinstance(instruction, Convert) or instruction.mnemonic == "vpmovssdb"
    run = _run_lanes if is_lanewise else _run_registers
    return run(_Call(instruction, options, backend, threads), operands)


def in_place_of(new_bsr: Bits, old_bsr: ArrayLike) -> Bits:
    """The new block scale register, once for each case of the old."""
    register, old = new_bsr.shape[-1:], as_numpy(old_bsr, "bsr")
    batch = _broadcast({"bsr": _batch_of(old, "bsr", register), "result": new_bsr.shape[:-1]})
    return _spread(new_bsr, batch + register).copy()


@cache
def _is_float(dtype: np.dtype[Any]) -> bool:
    """NumPy's own floats, and those of ml_dtypes."""
    return "float" in dtype.name


def _format_read(instruction: Instruction, operand: str) -> ElementFormat | None:
    if isinstance(instruction, OuterProduct):
        return {"a": instruction.a, "b": instruction.b}.get(operand)
    return instruction.source if isinstance(instruction, Convert) and operand != "bias" else None


def _check_floats(dtype: np.dtype[Any], name: str, number: ElementFormat) -> None:
    """Floats of another format, or one to a byte where they are packed, would be misread."""
    if not isinstance(number, FloatFormat):
        wanted = "integers"
    elif number.bits < 8:
        wanted = f"bytes of packed {number.name} codes"
    elif dtype.type.__name__ != number.dtype:
        wanted = f"{number.dtype} or its bits"
    else:
        return
    raise Fault("value", f"expected {wanted} for '{name}', found an array of {dtype}")


def _as_bits(instruction: Instruction, name: str, value: ArrayLike) -> Bits:
    kind = instruction.operands[name]
    lane_bytes, is_number = register_layout(kind)[1], kind == "index"
    array, bits = as_numpy(value, name), 8 * lane_bytes
    dtype = array.dtype
    # Python's integers arrive as 64 bits, which no lane has.
    if dtype.kind in "iu" and (is_number or dtype.itemsize == 8):
        if (misfits := array[(array < -(1 << (bits - 1))) | (array >= 1 << bits)]).size:
            raise Fault("value", f"expected {bits} bits for '{name}', found {misfits[0]}")
        return array.astype(f"u{lane_bytes}")
    if is_number or dtype.itemsize != lane_bytes or dtype.kind not in "iufV" or dtype.names:
        wanted = "integers" if is_number else f"lanes of {bits} bits"
        raise Fault("value", f"expected {wanted} for '{name}', found an array of {dtype}")
    if _is_float(dtype) and (number := _format_read(instruction, name)):
        _check_floats(dtype, name, number)
    native = array if dtype.isnative else array.byteswap()
    return native.view(f"u{lane_bytes}")


def _as_option(name: str, value: Any) -> NDArray[Any]:
    array, choices = as_numpy(value, name), OPTIONS[name]
    if isinstance(choices, range):
        for each in set(array.ravel().tolist()):
            if type(each) is not int or each not in choices:
                raise ValueError(f"expected {name} from 0 to {choices[-1]}, found {each!r}")
    return array


def _broadcast(shapes: Mapping[str, Shape]) -> Shape:
    if len(distinct := set(shapes.values())) == 1:
        return distinct.pop()
    try:
        return np.broadcast_shapes(*distinct)
    except ValueError:
        found = ", ".join(f"{list(shape)} for '{name}'" for name, shape in shapes.items())
        raise Fault("shape", f"expected batches that broadcast, found {found}") from None


def _spread(array: Bits, shape: Shape) -> Bits:
    return array if array.shape == shape else np.broadcast_to(array, shape)


def _run_registers(call: _Call, operands: Mapping[str, Bits]) -> Bits:
    instruction, options, backend, threads = call
    registers = {name: register_layout(kind)[0] for name, kind in instruction.operands.items()}
    batches = {name: _batch_of(operands[name], name, shape) for name, shape in registers.items()}
    varying = {name: option.shape for name, option in options.items() if option.ndim}
    batch = _broadcast(batches | varying)
    count, (shape, lane_bytes) = math.prod(batch), register_layout(instruction.result)
    buffers = [
        np.ascontiguousarray(_spread(operands[name], batch + registers[name]))
        .reshape(count, *registers[name])
        .view(DTYPES[element_of(kind)])
        for name, kind in instruction.operands.items()
    ]

    def run(setting: Sequence[int | str], count: int, buffers: Sequence[Bits]) -> Bits:
        engine = instruction_program(backend, instruction.mnemonic, tuple(setting))
        return engine.run([np.int64(count), *buffers], threads)[0].view(f"u{lane_bytes}")

    if not varying:
        results = run([option.item() for option in options.values()], count, buffers)
        return results.reshape(batch + shape)
    # Options are part of an instruction's encoding, so each setting is a program of its own.
    cases_by_setting: dict[tuple[int | str, ...], list[int]] = {}
    columns = (_spread(option, batch).ravel().tolist() for option in options.values())
    for case, setting in enumerate(zip(*columns, strict=True)):
        cases_by_setting.setdefault(setting, []).append(case)
    results = np.empty((count, *shape), f"u{lane_bytes}")
    for setting, cases in cases_by_setting.items():
        results[cases] = run(setting, len(cases), [buffer[cases] for buffer in buffers])
    return results.reshape(batch + shape)


def _batch_of(operand: Bits, name: str, register: Shape) -> Shape:
    batch = operand.shape[: operand.ndim - len(register)]
    if operand.shape != batch + register:
        wanted = f"[..., {', '.join(map(str, register))}]"
        message = f"expected the shape {wanted} for '{name}', found {list(operand.shape)}"
        raise Fault("shape", message)
    return batch


def _run_lanes(call: _Call, operands: Mapping[str, Bits]) -> Bits:
    """Pads the last axis with zeros to whole registers, and trims what the padding gave."""
    instruction = call.instruction
    shape = _broadcast({name: operand.shape for name, operand in operands.items()})
    sources = [name for name in operands if name != "bias"]
    (taken,), _ = register_layout(instruction.operands[sources[0]])
    given = register_layout(instruction.result)[0][0] // len(sources)
    # Unless lanes are packed or two sources are joined, the axes mean nothing.
    is_flat = len(sources) == 1 and taken == given
    *batch, length = (math.prod(shape),) if is_flat or not shape else shape
    count = -(-length // taken)

    def as_registers(operand: Bits) -> Bits:
        lanes = _spread(operand, shape).reshape(*batch, length)
        if length % taken:
            lanes = np.pad(lanes, [(0, 0)] * len(batch) + [(0, -length % taken)])
        return lanes.reshape(*batch, count, taken)

    registers = {name: as_registers(operand) for name, operand in operands.items()}
    results = _run_registers(call, registers)
    by_source = results.reshape(*batch, count, len(sources), given).swapaxes(-3, -2)
    # A packed result keeps a byte that is partly used, but part of a packed code is no lane.
    kept = -(-length * given // taken) if given < taken else length * given // taken
    trimmed = by_source.reshape(*batch, len(sources), count * given)[..., :kept]
    return trimmed.reshape(shape if is_flat else (*batch, len(sources) * kept))
