"""Compares runs of one program: on two back ends, or before and after each pass."""

from collections.abc import Hashable, Iterable, Sequence
from copy import deepcopy
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..dialects.diagnostics import Diagnostic, Fault, ProgramError
from .arguments import as_held
from .dtypes import public_dtype
from .engine import load_engine
from .kernel import Kernel, compile
from .mxarray import MXArray
from .signature import Parameter
from .source import Source

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.passes import ModulePass


class Mismatch(Diagnostic):
    """Two runs that must agree did not."""


class Outcome(NamedTuple):
    """All that a run leaves: its buffer arguments and its results, or else a fault."""

    values: Sequence[tuple[Parameter, Any]] = ()
    fault: Fault | None = None


def observe(kernel: Kernel, arguments: Sequence[Any]) -> Outcome:
    """Runs the kernel, which writes to the buffers among the arguments."""
    try:
        returned = kernel(*arguments)
    except Fault as fault:
        return Outcome(fault=fault)
    buffers = [
        (parameter, as_held(buffer, parameter).view(public_dtype(parameter.element)))
        for parameter, buffer in zip(kernel.signature.parameters, arguments, strict=True)
        if parameter.kind == "buffer"
    ]
    declared = kernel.signature.results
    results: Sequence[Any] = returned if len(declared) > 1 else [returned] * len(declared)
    return Outcome([*buffers, *zip(declared, results, strict=True)])


def named_arrays(name: str, value: Any, backend: str) -> dict[str, NDArray[Any]]:
    """A value as plain arrays. `backend` unpacks an MX tensor."""
    if not isinstance(value, MXArray):
        return {name: np.asarray(value)}
    codes, scales = value.to_codes(backend=backend)
    arrays: dict[str, NDArray[Any]] = {f"{name}.codes": codes, f"{name}.scales": scales}
    if value.tensor_scale is not None:
        arrays[f"{name}.tensor_scale"] = np.asarray(value.tensor_scale)
    return arrays


def first_difference(expected: Outcome, found: Outcome) -> str | None:
    """Says where they differ. Faults are the same if their kinds and positions are."""
    if expected.fault or found.fault:
        wanted, got = _ending(expected), _ending(found)
        return None if wanted == got else f"expected {wanted}, found {got}"
    for (parameter, wanted), (_, got) in zip(expected.values, found.values, strict=True):
        compare = _mx_difference if parameter.kind == "mx" else _array_difference
        if difference := compare(parameter.name, wanted, got):
            return difference
    return None


def _ending(outcome: Outcome) -> str:
    fault = outcome.fault
    return f"a {fault.kind} fault at {fault.position}" if fault else "no fault"


def _mx_difference(name: str, wanted: MXArray, got: MXArray) -> str | None:
    if wanted.shape != got.shape:
        return f"expected {name} of shape {list(wanted.shape)}, found {list(got.shape)}"
    parts = zip(wanted.stored.parts, got.stored.parts, strict=True)
    if not any(_array_difference(name, *pair) for pair in parts):
        return None
    got_arrays = named_arrays(name, got, "oracle")
    for key, array in named_arrays(name, wanted, "oracle").items():
        if difference := _array_difference(key, array, got_arrays[key]):
            return difference
    return f"expected the same padding in the last blocks of {name}, found other bits"


def _array_difference(name: str, wanted: Any, got: Any) -> str | None:
    if wanted.shape != got.shape:
        return f"expected {name} of shape {list(wanted.shape)}, found {list(got.shape)}"
    differs = _bits(wanted) != _bits(got)
    if not differs.any():
        return None
    place = tuple(np.argwhere(differs)[0].tolist())
    element = f"{name}{list(place)}" if place else name
    one, other = (
        f"{each[place]!s} (0x{_bits(each)[place]:0{2 * each.itemsize}X})" for each in (wanted, got)
    )
    count = f"{np.count_nonzero(differs)} of {differs.size} elements differ"
    return f"expected {element} = {one}, found {other}; {count}"


def _bits(array: Any) -> NDArray[Any]:
    return np.asarray(array).view(f"u{array.itemsize}")


def check_passes(source: Source, arguments: Sequence[Any], passes: Iterable[ModulePass]) -> Outcome:
    """Runs the oracle on the source and after each pass, and gives what they all agree on.

    It raises `Mismatch` for the first pass whose output does not verify, print and parse, or
    gives other bits or another fault. The arguments are left as they are.
    """
    # A cached run uses the rest of this module, and must not load xDSL.
    from ..dialects.entry import holds_pto
    from .frontend import parse

    oracle, module = Kernel(load_engine(source, "oracle")), parse(source)
    arguments = flatten_pointers(oracle, arguments)
    expected = observe(oracle, deepcopy(arguments))
    if holds_pto(module) and expected.fault and expected.fault.kind in ("race", "hang"):
        # It is the launcher that finds these, not the lowered code.
        raise expected.fault
    source = source._replace(entry=oracle.signature.name)
    hold_passes_to([(arguments, expected)], source, module, passes)
    return expected


def flatten_pointers(kernel: Kernel, arguments: Sequence[Any]) -> list[Any]:
    """The arguments as both a PTO kernel and its lowering take them."""
    pairs = zip(arguments, kernel.signature.parameters, strict=True)
    return [np.ravel(each) if parameter.is_pointer else each for each, parameter in pairs]


def hold_passes_to(
    runs: Sequence[tuple[Sequence[Any], Outcome]],
    source: Source,
    module: ModuleOp,
    passes: Iterable[ModulePass],
    *,
    through_text: bool = True,
) -> None:
    """Lowers the source's module in place. Each run's arguments must go on giving its outcome.

    Without `through_text` a pass's output is not printed and parsed, which takes the most time.
    """
    from ..dialects.entry import holds_pto
    from ..dialects.source.parser import make_context
    from ..dialects.source.verifier import verify_module
    from .frontend import isolate_entry
    from .oracle import OracleEngine

    valid_forms: set[Hashable] = set()

    def load() -> Kernel:
        if through_text:
            return compile(module, "oracle", entry=source.entry)
        verify_module(module, valid_forms)
        return Kernel(OracleEngine(source._replace(blocks=1), module))

    if not holds_pto(module):
        isolate_entry(module, source)
    context, checked = make_context(), _contents(module)
    for number, module_pass in enumerate(passes, 1):
        module_pass.apply(context, module)
        if checked == (checked := _contents(module)):
            continue
        culprit = f"pass {number}, {module_pass.name},"
        try:
            kernel = load()
            outcomes = [observe(kernel, deepcopy(arguments)) for arguments, _ in runs]
        except ProgramError as error:
            message = f"{culprit} leaves an invalid program: {error.message}"
            raise Mismatch(message, error.position) from None
        for (_, expected), found in zip(runs, outcomes, strict=True):
            if difference := first_difference(expected, found):
                raise Mismatch(f"{culprit} changes the outcome: {difference}")


def _contents(module: ModuleOp) -> list[object]:
    """All that a pass can change. Ops, blocks and values compare by identity."""
    from ..dialects.walks import ops_in

    return [
        (
            (op, op.parent, op.location, dict(op.properties), dict(op.attributes)),
            [(value, value.type) for value in (*op.operands, *op.results)],
            [block.args for region in op.regions for block in region.blocks],
        )
        for op in ops_in(module)
    ]
