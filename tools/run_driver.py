"""What `t81-run` does with its options."""

import argparse
import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, TypeVar

import numpy as np

from ..dialects.diagnostics import Diagnostic, Position
from ..dialects.source.text import read_source
from ..runtime.checking import (
    Mismatch,
    Outcome,
    check_passes,
    first_difference,
    named_arrays,
    observe,
)
from ..runtime.engine import load_engine
from ..runtime.kernel import Kernel
from ..runtime.pto.timeline import timeline_of
from ..runtime.signature import Signature
from ..runtime.source import Source
from .npz import write_npz
from .output_file import write_output
from .run_arguments import gather_arguments

_Result = TypeVar("_Result")


def run_program(options: argparse.Namespace) -> None:
    entry = options.entry and options.entry.removeprefix("@")
    source = Source(read_source(options.file), options.file, entry)
    source = source._replace(blocks=options.blocks, target=options.target)
    if options.check_passes:
        _check_passes(source, options)
    backend: str = options.backend
    kernel, compile_time = _timed(lambda: Kernel(load_engine(source, backend), options.threads))
    arguments = _arguments(kernel.signature, options)
    if options.timeline is not None:
        _write_timeline(source, arguments, options.timeline)
    oracle_arguments = deepcopy(arguments) if options.check else []
    outcome, run_time = _timed(lambda: observe(kernel, arguments))
    if options.check:
        oracle_times = _check_against_oracle(source, oracle_arguments, outcome, backend)
        for name, times in (("oracle", oracle_times), (backend, (compile_time, run_time))):
            print(f"  {name:<13}compile {times[0] * 1e3:8.1f} ms    run {times[1] * 1e3:10.3f} ms")
    if outcome.fault:
        raise outcome.fault
    if options.outputs is None:
        _summarize(outcome, backend)
    else:
        _save(outcome, options.outputs, backend)


def _timed(work: Callable[[], _Result]) -> tuple[_Result, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def _arguments(signature: Signature, options: argparse.Namespace) -> list[Any]:
    try:
        return gather_arguments(signature.parameters, options)
    except Diagnostic as error:
        # The function's line shows what it takes.
        position = signature.position and Position(*signature.position)
        raise Diagnostic(error.message, position) from None


def _write_timeline(source: Source, arguments: Sequence[Any], path: str) -> None:
    from ..interpreter.pto.timeline import chrome_trace, summarize

    timeline = timeline_of(source, arguments)
    write_output(path, chrome_trace(timeline).encode())
    print(summarize(timeline))


def _check_against_oracle(
    source: Source, arguments: Sequence[Any], outcome: Outcome, backend: str
) -> tuple[float, float]:
    """Gives the seconds that the oracle took to load the program and to run it."""
    oracle, load_time = _timed(lambda: Kernel(load_engine(source, "oracle")))
    expected, run_time = _timed(lambda: observe(oracle, arguments))
    if difference := first_difference(expected, outcome):
        raise Mismatch(f"{backend} differs from the oracle: {difference}")
    print(f"{backend} and the oracle agree on {_subject(outcome)}")
    return load_time, run_time


def _check_passes(source: Source, options: argparse.Namespace) -> None:
    # A cached run must not load xDSL.
    from ..backends.host import host_target, portable_target
    from ..passes.pipelines import cpu_passes, pto_lowering

    target = portable_target() if options.backend == "cpu-portable" else host_target()
    _, *others = cpu_passes(target.machine)
    passes = pto_lowering(target.machine, source.blocks, source.entry), *others
    arguments = _arguments(load_engine(source, "oracle").signature, options)
    outcome = check_passes(source, arguments, passes)
    print(f"the source and the output of all {len(passes)} passes agree on {_subject(outcome)}")


def _subject(outcome: Outcome) -> str:
    return "the fault" if outcome.fault else "every bit"


def _summarize(outcome: Outcome, backend: str) -> None:
    for parameter, value in outcome.values:
        if parameter.kind == "scalar":
            print(f"{parameter.name}: {parameter.element} = {value!s}")
            continue
        found = parameter._replace(shape=value.shape, is_pointer=False)
        print(f"{parameter.name}: {found.describe()}")
        for name, array in named_arrays(parameter.name, value, backend).items():
            label = f"  {name} = " if parameter.kind == "mx" else "  "
            print(label + np.array2string(array, 100, prefix=label, threshold=64, edgeitems=2))


def _save(outcome: Outcome, path: str, backend: str) -> None:
    arrays: dict[str, Any] = {}
    for parameter, value in outcome.values:
        for name, array in named_arrays(parameter.name, value, backend).items():
            if name in arrays:
                raise Diagnostic(f"a buffer and a result would both be saved as '{name}'")
            arrays[name] = array
    write_npz(path, arrays)
