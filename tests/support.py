"""Compares bits, makes awkward data, and runs one program on every back end."""

import ctypes
import platform
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
from xdsl.context import Context
from xdsl.passes import PassPipeline

from t81.dialects.source.parser import parse_module
from t81.dialects.source.printer import print_module
from t81.passes.machine import Machine
from t81.passes.pipelines import cpu_passes
from t81.runtime import Fault, Kernel, MXArray
from t81.runtime.conformance.corpus.data import awkward_floats as awkward_floats
from t81.runtime.conformance.corpus.data import from_bits as from_bits
from t81.runtime.conformance.corpus.data import random_bits as random_bits
from t81.runtime.conformance.corpus.data import random_mx as random_mx
from t81.runtime.engine import load_engine
from t81.runtime.source import Source

COMPILED = ("cpu", "cpu-portable")
BACKENDS = ("oracle", *COMPILED)
on_every_backend = pytest.mark.parametrize("backend", BACKENDS)
on_compiled_backends = pytest.mark.parametrize("backend", COMPILED)


def assert_same_bits(found, expected):
    """Of arrays, scalars and MXArrays, or of sequences of them."""
    assert type(found) is type(expected), (found, expected)
    if isinstance(found, np.ndarray | np.generic):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        unsigned = f"u{found.itemsize}"
        np.testing.assert_array_equal(found.view(unsigned), expected.view(unsigned))
    elif isinstance(found, MXArray):
        assert repr(found) == repr(expected)
        assert_same_bits(found.stored.parts, expected.stored.parts)
    elif isinstance(found, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same_bits(*pair)
    else:
        assert found == expected


def with_one_nan(numbers):
    return np.where(numbers != numbers, numbers.dtype.type(np.nan), numbers)


class Faulted(NamedTuple):
    kind: str
    line: int
    column: int


class Returned(NamedTuple):
    results: object
    arrays: list
    """The array arguments, as the call left them."""


def outcome(kernel, *arguments):
    """Calls a kernel on copies of the arrays."""
    copies = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
    try:
        results = kernel(*copies)
    except Fault as fault:
        return Faulted(fault.kind, fault.position.line, fault.position.column)
    return Returned(results, [each for each in copies if isinstance(each, np.ndarray)])


@cache
def kernel_for(text, backend="cpu", threads=4):
    return Kernel(load_engine(Source(text, "test.mlir"), backend), threads)


def agreed(text, *arguments, backends=COMPILED, reference=None):
    """The oracle's outcome, of `reference` if given, which each back end must reproduce."""
    expected = outcome(kernel_for(reference or text, "oracle"), *arguments)
    for backend in backends:
        assert_same_bits(outcome(kernel_for(text, backend), *arguments), expected)
    return expected


def fault_at(text, kind, snippet):
    """The fault of the op that starts with `snippet`."""
    assert text.count(snippet) == 1
    lines = text[: text.index(snippet)].split("\n")
    return Faulted(kind, len(lines), len(lines[-1]) + 1)


def lowered(text):
    """What the emitter would be given, for the plainest machine."""
    module = parse_module(text, "test.mlir")
    PassPipeline(cpu_passes(Machine())).apply(Context(), module)
    return print_module(module)


def run_python(code):
    """What the code prints in a new process."""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


# Where glibc's fenv_t holds MXCSR or FPCR, and the bits of each mode in it.
_FLOAT_CONTROL = {
    "x86_64": (7, {"flush": 0x8040, "up": 0x4000, "down": 0x2000}),
    "aarch64": (0, {"flush": 1 << 24, "up": 1 << 22, "down": 2 << 22}),
}
in_every_float_mode = pytest.mark.parametrize("mode", ["flush", "up", "down"])


@contextmanager
def float_mode(mode):
    """Sets the thread's mode, as a caller might have, and checks that the body leaves it so."""
    if sys.platform != "linux" or platform.machine() not in _FLOAT_CONTROL:
        pytest.skip("the layout of fenv_t is not known here")
    word, bits = _FLOAT_CONTROL[platform.machine()]
    libm, tiny = ctypes.CDLL("libm.so.6"), 5e-324

    def environment():
        words = (ctypes.c_uint32 * 16)()
        libm.fegetenv(words)
        return words

    def probe():
        return np.array([tiny + tiny, 1 + tiny, 1 - tiny]).tobytes()

    saved, changed, usual = environment(), environment(), probe()
    changed[word] |= bits[mode]
    libm.fesetenv(changed)
    try:
        unusual = probe()
        assert unusual != usual
        yield
        assert probe() == unusual
    finally:
        libm.fesetenv(saved)
