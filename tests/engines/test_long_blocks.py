"""A long block is compiled as several functions, and must behave as one."""

import os
import re
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from support import assert_same_bits, outcome

from t81.backends import cuts
from t81.backends.cpu import emit_llvm
from t81.backends.host import host_target
from t81.backends.lowering import lower_for_cpu
from t81.dialects.diagnostics import ProgramError
from t81.dialects.source.parser import parse_module
from t81.passes.machine import Machine
from t81.runtime import compile
from t81.runtime.conformance import guard_pages
from t81.runtime.source import Source


@pytest.fixture
def long_functions(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return import_module("long_functions")


@pytest.fixture
def cut_everywhere(monkeypatch):
    monkeypatch.setenv("T81_CACHE_DIR", os.devnull)
    monkeypatch.setattr(cuts, "_MOST_IN_BLOCK", 0)
    monkeypatch.setattr(cuts, "_PART", 8)


def test_a_longer_program_has_more_functions_and_not_longer_ones(long_functions, monkeypatch):
    # With an eighth of the usual limits, short programs show it.
    for limit in ("_MOST_IN_BLOCK", "_PART"):
        monkeypatch.setattr(cuts, limit, getattr(cuts, limit) // 8)

    def lengths(steps):
        text = long_functions.program(long_functions.SHAPES["divisions"], steps)
        emitted = emit_llvm(parse_module(text, "test.mlir"), host_target())
        return [body.count("\n") for body in re.findall(r"^define.*?^}", emitted, re.M | re.S)]

    short, long = lengths(40), lengths(120)
    assert max(long) < 1.1 * max(short)
    assert sum(long) < 3 * sum(short)


def test_the_largest_matmul_keeps_its_loops_whole():
    a, b = (f"!mx.tensor<?x?xmxfp8_e4m3, axis = {axis}>" for axis in (1, 0))
    text = f"""func.func @main(%a: {a}, %b: {b}) -> tensor<?x?xf32> {{
      %c = mx.matmul %a, %b {{accumulate = "ace"}} : {a}, {b} -> tensor<?x?xf32>
      return %c : tensor<?x?xf32>
    }}"""
    module = parse_module(text, "test.mlir")
    widest = replace(Machine(), vector_bits=512, registers=32, fma=True, byte_ops=True)
    lower_for_cpu(module, widest, None)
    assert not cuts.find_cuts(module)


@pytest.mark.parametrize(("loads", "is_cut"), [(400, False), (1100, True)])
def test_a_loop_stays_whole_for_a_stencil_of_20_by_20(loads, is_cut):
    body = "".join(f"%v{n} = det.load %x[%i] : memref<?xf32>\n" for n in range(loads))
    text = f"""func.func @main(%x: memref<?xf32>, %n: index) {{
      det.parallel %i < %n {{ {body} }}
      return
    }}"""
    assert bool(cuts.find_cuts(parse_module(text, "test.mlir"))) == is_cut


# Buffers that are borrowed, carried, returned, small enough for the stack or never used.
HANDED_ON = """
func.func @main(%n: index, %inner: index, %outer: index, %given: memref<?xi64>)
    -> (memref<?xi64>, memref<?xi64>, i64) {
  %three = det.constant 3 : index
  %zero = det.constant 0 : index
  %small = det.alloc() : memref<2x4xi64>
  %first = det.alloc(%n) : memref<?xi64>
  %lanes = det.load %given[%zero] : memref<?xi64>, vector<3xi64>
  %doubled = det.addi %lanes, %lanes : vector<3xi64>
  %mask = det.cmpi slt, %lanes, %doubled : vector<3xi64>
  %flat = det.view %small() : memref<2x4xi64> to memref<8xi64>
  %a, %b = det.for %i < %three carry(%p = %first : memref<?xi64>, %q = %given : memref<?xi64>) {
    %next = det.alloc(%n) : memref<?xi64>
    %at = det.muli %i, %inner : index
    %old = det.load %p[%at] : memref<?xi64>, vector<3xi64>
    %chosen = det.select %mask, %doubled, %old : vector<3xi64>
    det.store %chosen, %next[%i] : memref<?xi64>, vector<3xi64>
    det.store %chosen, %flat[%i] : memref<8xi64>, vector<3xi64>
    det.yield %next, %p : memref<?xi64>, memref<?xi64>
  }
  %last = det.load %flat[%outer] : memref<8xi64>
  return %a, %b, %last : memref<?xi64>, memref<?xi64>, i64
}"""


@pytest.mark.usefixtures("cut_everywhere")
def test_values_faults_and_references_cross_the_cuts(monkeypatch):
    allocated = []

    class Live(dict):
        def clear(self):
            allocated.append(len(self))
            super().clear()

    monkeypatch.setattr(guard_pages._heap, "live", Live())
    source, given = Source(HANDED_ON, "test.mlir"), np.array([5, -7, 9])
    oracle, plain, guarded = (
        compile(source, each)
        for each in ("oracle", "cpu", guard_pages.guarded_backend(host_target()))
    )
    for sizes, left in [((8, 1, 4), 2), ((8, 4, 0), 0), ((8, 1, 8), 0), ((-1, 0, 0), 0)]:
        allocated.clear()
        for kernel in (plain, guarded):
            assert_same_bits(outcome(kernel, *sizes, given), outcome(oracle, *sizes, given))
        assert allocated == [left, left]


@pytest.mark.usefixtures("cut_everywhere")
def test_the_parts_copies_of_vectors_count_against_the_stack():
    wide = "vector<1024xi64>"
    loads = (f"%v{n} = det.load %x[%n] clip : memref<?xi64>, {wide}\n" for n in range(20))
    stores = (f"det.store %v{n}, %x[%n] clip : memref<?xi64>, {wide}\n" for n in range(20))
    nest = "".join(f"det.for %i{depth} < %n {{" for depth in range(8))
    body = f"{''.join(loads)} {nest} {''.join(stores)} {'}' * 8}"
    text = f"func.func @main(%x: memref<?xi64>, %n: index) {{ {body} return }}"
    with pytest.raises(ProgramError, match="bytes of vectors at once"):
        compile(Source(text, "test.mlir"))
