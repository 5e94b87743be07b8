"""A function for each row of the instruction table, and for mnemonics that have two forms."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature
from typing import Any

from numpy.typing import ArrayLike

from ...dialects.ace_isa import INSTRUCTIONS, OPTIONS, Instruction, Kind, register_layout
from ...dialects.diagnostics import Fault
from ...dialects.formats import ACE_PROFILES
from ...runtime.arguments import as_numpy
from ...runtime.engine import thread_count
from ..inputs import check_choice
from .batches import Bits, in_place_of, run_instruction

Function = Callable[..., Bits]


def _signature(instruction: Instruction) -> Signature:
    def parameter(name: str, default: object = Parameter.empty) -> Parameter:
        is_encoded = name in (*instruction.operands, *instruction.options)
        kind = Parameter.POSITIONAL_OR_KEYWORD if is_encoded else Parameter.KEYWORD_ONLY
        return Parameter(name, kind, default=default)

    required = [*instruction.operands, *(name for name in instruction.options if name == "imm8")]
    defaults: dict[str, object] = {
        name: OPTIONS[name][0] for name in (*instruction.options, "profile") if name != "imm8"
    }
    defaults |= {"backend": "cpu", "threads": None}
    return Signature([*map(parameter, required), *(parameter(*each) for each in defaults.items())])


def _docstring(instruction: Instruction) -> str:
    lines = [instruction.summary, ""]
    kinds: dict[str, Kind] = {**instruction.operands, "result": instruction.result}
    for name, kind in kinds.items():
        shape, lane_bytes = register_layout(kind)
        lines.append(f"- `{name}`: uint{8 * lane_bytes}[{', '.join(['...', *map(str, shape)])}]")
    return "\n".join(lines)


def _named(function: Function, mnemonic: str, docstring: str) -> Function:
    function.__name__ = function.__qualname__ = mnemonic
    function.__module__, function.__doc__ = __name__.rpartition(".")[0], docstring
    return function


def _define(instruction: Instruction) -> Function:
    signature = _signature(instruction)
    defaults = {name: parameter.default for name, parameter in signature.parameters.items()}

    def function(*positional: Any, **named: Any) -> Bits:
        given = defaults | signature.bind(*positional, **named).arguments
        check_choice("a profile", ACE_PROFILES, given["profile"])
        return run_instruction(instruction, given, given["backend"], thread_count(given["threads"]))

    vars(function)["__signature__"] = signature
    return _named(function, instruction.mnemonic, _docstring(instruction))


_DEFINED = {mnemonic: _define(instruction) for mnemonic, instruction in INSTRUCTIONS.items()}


def _read_or_write(mnemonic: str) -> Function:
    read, write = (INSTRUCTIONS[f"{mnemonic}_{form}"] for form in ("read", "write"))

    def function(*operands: Any, **named: Any) -> Bits:
        has_source = "src" in named or len(operands) + ("index" in named) > len(read.operands)
        return _DEFINED[(write if has_source else read).mnemonic](*operands, **named)

    forms = (f"`{form.mnemonic}({', '.join(form.operands)})`" for form in (read, write))
    return _named(function, mnemonic, ", or with a source, ".join(forms) + ".")


def _with_whole_table(permute: Function) -> Function:
    @wraps(permute)
    def function(
        idx: ArrayLike,
        lo: ArrayLike | None = None,
        hi: ArrayLike | None = None,
        *,
        lut: ArrayLike | None = None,
        **named: Any,
    ) -> Bits:
        if (lo is None) == (lut is None) or (lo is None and hi is not None):
            raise TypeError("expected either 'lo' and 'hi', or a whole table")
        if hi is None:
            table = as_numpy(lo, "lo") if lut is None else as_numpy(lut, "lut")
            if table.shape[-1:] != (128,):
                message = f"expected 'hi' or a table of shape [..., 128], found {list(table.shape)}"
                raise Fault("shape", message)
            lo, hi = table[..., :64], table[..., 64:]
        return permute(idx, lo, hi, **named)

    idx, lo, hi, *rest = _signature(INSTRUCTIONS[permute.__name__]).parameters.values()
    lut = Parameter("lut", Parameter.KEYWORD_ONLY)
    tables = (each.replace(default=None) for each in (lo, hi, lut))
    vars(function)["__signature__"] = Signature([idx, *tables, *rest])
    function.__doc__ = f"{permute.__doc__}\n\n`lut`, or `lo` alone, is a whole table of 128 bytes."
    return function


def _with_old_scales(overwrite: Function) -> Function:
    """For an instruction that replaces the whole BSR, which Intel's syntax still names first."""
    instruction = INSTRUCTIONS[overwrite.__name__]

    @wraps(overwrite)
    def function(*operands: Any, bsr: ArrayLike | None = None, **named: Any) -> Bits:
        sources = len(instruction.operands.keys() - named.keys())
        if bsr is None and len(operands) > sources:
            bsr, operands = operands[0], operands[1:]
        result = overwrite(*operands, **named)
        return result if bsr is None else in_place_of(result, bsr)

    note = "The old `bsr` may be given too, first or by name. Only its batch axes count."
    function.__doc__ = f"{overwrite.__doc__}\n\n{note}"
    return function


FUNCTIONS: dict[str, Function] = {
    **_DEFINED,
    **{mnemonic: _read_or_write(mnemonic) for mnemonic in ("tilemovrow", "bsrmovh", "bsrmovl")},
    **{mnemonic: _with_old_scales(_DEFINED[mnemonic]) for mnemonic in ("bsrinit", "bsrmovf")},
    "vpermi2b": _with_whole_table(_DEFINED["vpermi2b"]),
}
