"""Runs a PTO kernel on several back ends."""

import warnings
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from support import assert_same_bits

from t81.runtime import Fault, Kernel
from t81.runtime.engine import load_engine
from t81.runtime.source import Source

EXAMPLES = Path(__file__).parents[2] / "examples" / "pto"
RECORDED = Path(__file__).parents[1] / "vectors" / "pto"


def kernel_of(text, backend="cpu", *, blocks=1, threads=None, entry=None):
    return Kernel(load_engine(Source(text, "kernel.pto", entry, blocks=blocks), backend), threads)


def run(text, *arguments, backend="cpu", **options):
    """On copies of the arguments, which it returns."""
    copies = deepcopy(arguments)
    with warnings.catch_warnings(action="ignore"):
        kernel_of(text, backend, **options)(*copies)
    return copies


def agree(text, *arguments, backends=("cpu",), **options):
    """The arguments as the oracle leaves them, once the other back ends have left the same."""
    expected = run(text, *arguments, backend="oracle", **options)
    for backend in backends:
        found = run(text, *arguments, backend=backend, **options)
        for pair in zip(found, expected, strict=True):
            if isinstance(pair[0], np.ndarray):
                assert_same_bits(*pair)
    return expected


def agreed_fault(text, *arguments, **options):
    """The oracle's fault, once `cpu` has given one of that kind at that place."""
    faults = []
    for backend in ("oracle", "cpu"):
        with pytest.raises(Fault) as caught:
            run(text, *arguments, backend=backend, **options)
        faults.append(caught.value)
    assert len({(fault.kind, fault.position) for fault in faults}) == 1, faults
    return faults[0]


def check_kernel(written, *backends):
    agree(written.text(), *written.arguments, backends=backends or ["cpu"])
