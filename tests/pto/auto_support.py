"""Applies the passes of `pto-auto`, and holds their output to the bits of their input."""

import numpy as np
from pto_support import run
from support import assert_same_bits
from xdsl.context import Context

from t81.dialects.pto import PTOOp, constant_of
from t81.dialects.source.parser import parse_module
from t81.dialects.source.printer import print_module
from t81.dialects.walks import ops_in
from t81.runtime import model_timeline


def after(text, *passes):
    module = parse_module(text, "kernel.pto")
    for each in passes:
        each.apply(Context(), module)
    module.verify()
    return print_module(module)


def ops_of(text):
    return ops_in(parse_module(text, "kernel.pto"), PTOOp)


def tile_ops(text):
    """Their mnemonics, in order."""
    return [op.mnemonic for op in ops_of(text) if op.mnemonic.startswith("t")]


def addresses(text):
    """Of each allocation, by its name."""
    placed = (op for op in ops_of(text) if "addr" in op.roles)
    return {op.results[0].name_hint: constant_of(op.roles["addr"]) for op in placed}


def places_of(text, mnemonic, role="d"):
    """The address of that operand in each such op."""
    tiles = (op.roles[role] for op in ops_of(text) if op.mnemonic == mnemonic)
    return [constant_of(tile.owner.roles["addr"]) for tile in tiles]


def _arguments(n):
    """For the kernels of `machine_kernels`. The last rows have every special number."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((64, 16)).astype(np.float32)
    x[32:] = rng.choice([0.0, -0.0, 1, -1, 0.1, 1e-45, 3e38, np.inf, -np.inf, np.nan], (32, 16))
    return x, np.zeros_like(x), n


def assert_same_run(text, changed, arguments):
    """Gives the arrays as both leave them. The oracle also looks for races and hangs."""
    expected, found = (run(each, *arguments, backend="oracle")[:2] for each in (text, changed))
    for pair in zip(found, expected, strict=True):
        assert_same_bits(*pair)
    return expected


def checked(text, *passes, trips=(3,)):
    """The output of the passes, once it has given the same `y` for each `%n`."""
    changed = after(text, *passes)
    outputs = [assert_same_run(text, changed, _arguments(n))[1] for n in trips]
    assert np.any(outputs), "the kernel stores nothing"
    return changed


def timeline(text, n=0):
    return model_timeline(parse_module(text, "kernel.pto"), _arguments(n))
