"""What `t81-run` does with its options."""

import argparse
import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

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
from ..runtime.kernel import compile
from ..runtime.pto.timeline import timeline_of
from ..runtime.signature import Signature
from ..runtime.source import Source
from .npz import write_npz
from .output_file import write_output
from .run_arguments import gather_arguments

_NOT_THE_PROGRAMS = ("denied", "unavailable", "timeout")
"""Kinds of fault that the oracle would not share."""


def run_program(options: argparse.Namespace) -> None:
    entry = options.entry and options.entry.removeprefix("@")
    source = Source(read_source(options.file), options.file, entry)
    source = source._replace(blocks=options.blocks, target=options.target)
    # Packing arguments and unpacking results is no part of the run that is governed.
    backend: str = options.backend
    packer = backend if backend in ("oracle", "cpu-portable") else "cpu"
    runner, compile_time = _timed(lambda: _load(source, options))
    arguments = _arguments(runner.signature, options, packer)
    if options.check_passes and not runner.is_refused:
        _check_passes(source, arguments, backend)
    if options.timeline is not None and not runner.is_refused:
        _write_timeline(source, arguments, options.timeline)
    oracle_arguments = deepcopy(arguments) if options.check else []
    outcome, run_time = _timed(lambda: runner.run(arguments))
    if options.check and not (outcome.fault and outcome.fault.kind in _NOT_THE_PROGRAMS):
        oracle_times = _check_against_oracle(source, oracle_arguments, outcome, backend)
        for name, times in (("oracle", oracle_times), (backend, (compile_time, run_time))):
            print(f"  {name:<13}compile {times[0] * 1e3:8.1f} ms    run {times[1] * 1e3:10.3f} ms")
    if outcome.fault:
        raise outcome.fault
    if options.outputs is None:
        _summarize(outcome, packer)
    else:
        _save(outcome, options.outputs, packer)


class _Runner(NamedTuple):
    signature: Signature
    run: Callable[[Sequence[Any]], Outcome]
    is_refused: bool = False
    """Whether a run only records that the policy or the back end has refused the program."""


def _load(source: Source, options: argparse.Namespace) -> _Runner:
    terms = {name: getattr(options, name) for name in ("threads", "policy", "fallback", "timeout")}
    if options.trace is None:
        kernel = compile(source, options.backend, **terms)
        return _Runner(kernel.signature, partial(observe, kernel))
    from ..runtime.governance.tracer import Tracer

    def run(arguments: Sequence[Any]) -> Outcome:
        trace, outcome = tracer(*arguments)
        write_output(options.trace, trace.to_json().encode())
        return outcome

    tracer = Tracer(source, options.backend, ops=options.trace_ops, **terms)
    return _Runner(tracer.signature, run, tracer.refusal is not None)


def compare_trace_files(expected_path: str, found_path: str) -> None:
    from ..runtime.governance.trace import compare_traces, read_trace

    expected, found = read_trace(expected_path), read_trace(found_path)
    if difference := compare_traces(expected, found):
        raise Mismatch(f"the traces differ: {difference.message}")
    steps = f", in all {len(found.steps)} steps" if expected.steps and found.steps else ""
    print(f"the traces agree{steps}: {found.hash}")


def _timed[Result](work: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def _arguments(signature: Signature, options: argparse.Namespace, packer: str) -> list[Any]:
    try:
        return gather_arguments(signature.parameters, options, packer)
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
    oracle, load_time = _timed(lambda: compile(source, "oracle"))
    expected, run_time = _timed(lambda: observe(oracle, arguments))
    if difference := first_difference(expected, outcome):
        raise Mismatch(f"{backend} differs from the oracle: {difference}")
    print(f"{backend} and the oracle agree on {_subject(outcome)}")
    return load_time, run_time


def _check_passes(source: Source, arguments: Sequence[Any], backend: str) -> None:
    # A cached run must not load xDSL.
    from ..backends.host import host_target, portable_target
    from ..passes.pipelines import cpu_passes, pto_lowering

    target = portable_target() if backend == "cpu-portable" else host_target()
    _, *others = cpu_passes(target.machine)
    passes = pto_lowering(target.machine, source.blocks, source.entry), *others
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
