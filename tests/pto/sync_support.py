"""Runs the synchronization passes on text, and their output on the oracle."""

import re
import runpy
from pathlib import Path

import numpy as np
from machine_kernels import kernel, ramp
from xdsl.context import Context

from t81.dialects.diagnostics import Fault, ProgramError
from t81.dialects.pto.program import prepare
from t81.dialects.source.parser import parse_module
from t81.dialects.source.printer import print_module
from t81.interpreter.pto.oracle import run_program
from t81.passes.pto_sync import PtoCheckSync, PtoInsertSync, proves

_MEASURES = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "pto_auto_measures.py"))
count_sync, removable_sync = _MEASURES["count_sync"], _MEASURES["removable_sync"]
without_sync = _MEASURES["without_sync"]

TILES = """
    %a = tile vec, 8x16xf32 @ 0
    %b = tile vec, 8x16xf32 @ 512
    %in = part %x %0 %0 8x16
    %out = part %y %0 %0 8x16
"""
SMALL_LAUNCHES = [[ramp(), np.zeros((64, 16), np.float32), n] for n in range(4)]
"""For `machine_kernels.kernel`."""


def flagged(body, **options):
    """A flag between two idle pipes takes the kernel out of program order."""
    return kernel(f"{TILES} sync MTE1 M 0\n {body}", **options)


def parsed(text):
    return parse_module(text, "k.pto")


def inserted(text):
    PtoInsertSync().apply(Context(), module := parsed(text))
    return print_module(module)


def findings(text):
    """The checker's errors, each with the line that it points to."""
    try:
        PtoCheckSync().apply(Context(), parsed(text))
    except ProgramError as error:
        found = re.findall(r"k\.pto:(\d+):\d+: error: (.*)", str(error))
        return [(text.splitlines()[int(line) - 1], message) for line, message in found]
    return []


def is_proved(text):
    program = prepare(parsed(text))
    return all(proves(function, program) for function in program.functions)


def outcomes(text, launches=SMALL_LAUNCHES):
    """For each launch on the oracle, the bytes of the arrays or the kind of the fault."""
    program, found = prepare(parsed(text)), []
    for launch in launches:
        given = [each.copy() if isinstance(each, np.ndarray) else np.int64(each) for each in launch]
        try:
            run_program(program, given, 1)
            found.append(b"".join(each.tobytes() for each in given))
        except Fault as fault:
            found.append(fault.kind)
    return found


def synchronized(text, launches=SMALL_LAUNCHES, like=None):
    """The output of `pto-insert-sync`, once both the checker and the oracle have passed it.

    It must give the bits of the text, or of another kernel that it is `like`.
    """
    expected = outcomes(like or text, launches)
    assert all(isinstance(each, bytes) for each in expected)
    output = inserted(text)
    assert outcomes(output, launches) == expected
    assert not findings(output)
    return output
