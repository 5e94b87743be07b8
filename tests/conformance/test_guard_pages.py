"""Programs that misuse what the passes trust, between guard pages. A stray access ends pytest."""

import signal

import numpy as np
import pytest
from support import Faulted, agreed, fault_at, kernel_for, random_mx, run_python

from t81.backends.cpu import emit_llvm
from t81.backends.host import host_target
from t81.dialects.diagnostics import ProgramError
from t81.dialects.source.parser import parse_module
from t81.runtime import Fault
from t81.runtime.conformance.guard_pages import guarded_backend

GUARDED = [guarded_backend(host_target())]
BYTES = "memref<?xi8>"
LEAST, MOST = -(2**63), 2**63 - 1
WILD = (LEAST, LEAST + 1, -(2**62), -4, -1, 2**62, MOST - 1, MOST)

UNCHECKED = """
import os
import numpy as np
from t81.backends.host import host_target
from t81.passes.indexing import Indexing
from t81.runtime import compile
from t81.runtime.conformance.guard_pages import guarded_backend
from t81.runtime.source import Source

os.environ["T81_CACHE_DIR"] = os.devnull
Indexing.in_bounds = lambda *_: True
text = '''func.func @main(%given: memref<5xi8>, %i: index, %j: index) -> (i8, i8) {
  %own = det.alloc() : memref<5xi8>
  %a = det.load %given[%i] : memref<5xi8>
  %b = det.load %own[%j] : memref<5xi8>
  return %a, %b : i8, i8
}'''
kernel = compile(Source(text, "f"), guarded_backend(host_target()))
for places in ((0, 4), (4, 0), (5, 0), (-1, 0), (0, 5), (0, -1)):
    if not os.fork():
        kernel(np.zeros(5, np.int8), *places)
        os._exit(0)
    print(os.WTERMSIG(os.wait()[1]))
"""


def guarded(text, *arguments):
    return agreed(text, *arguments, backends=GUARDED)


def test_one_byte_before_or_after_a_buffer_ends_the_process():
    assert [*map(int, run_python(UNCHECKED).split())] == [0, 0, *[signal.SIGSEGV] * 4]


def test_a_claim_that_a_buffer_is_overwritten_is_not_believed():
    text = f"""
    func.func @main(%n: index, %filled: index) -> {BYTES} {{
      %one = det.constant 1 : i8
      %new = "det.alloc"(%n) {{det.overwritten}} : (index) -> {BYTES}
      det.parallel %i < %filled {{
        det.store %one, %new[%i] : {BYTES}
      }}
      return %new : {BYTES}
    }}"""
    assert guarded(text, 5, 3).results.tolist() == [1, 1, 1, 0, 0]
    assert guarded(text, 70, 71) == fault_at(text, "bounds", "det.store")


def test_clipped_and_streamed_accesses_at_any_index():
    place = "memref<?x?xi16>, vector<5xi16>"
    text = f"""
    func.func @main(%x: memref<?x?xi16>, %i: index, %j: index) {{
      %old = det.load %x[%i, %j] clip stream descend : {place}
      %new = det.addi %old, %old : vector<5xi16>
      det.store %new, %x[%i, %j] clip : {place}
      return
    }}"""
    for shape in ((0, 3), (2, 0), (2, 3), (2, 7)):
        for row in (*WILD, 0, 1, 2):
            for column in (*WILD, -5, 0, 2, 3, 7):
                expected = np.ones(shape, np.int16)
                if 0 <= row < shape[0]:
                    expected[row, max(column, 0) : max(column + 5, 0)] = 2
                (found,) = guarded(text, np.ones(shape, np.int16), row, column).arrays
                assert found.tolist() == expected.tolist()


def test_a_thread_mark_on_dependent_iterations_is_dropped():
    text = f"""
    func.func @main(%x: {BYTES}, %cell: memref<index>, %n: index, %work: index) {{
      %one = det.constant 1 : index
      %mark = det.constant 1 : i8
      det.parallel %i < %n threads(%work) {{
        %at = det.load %cell[] : memref<index>
        det.store %mark, %x[%at] : {BYTES}
        %next = det.addi %at, %one : index
        det.store %next, %cell[] : memref<index>
      }}
      return
    }}"""
    kernel, count = kernel_for(text, *GUARDED), 1 << 20
    for work in (MOST, -1):
        kernel(x := np.zeros(count, np.int8), cell := np.array(0), count, work)
        assert x.all() and cell == count
    with pytest.raises(Fault, match=f"below {count} in dimension 0, found {count}"):
        kernel(x, np.array(1), count, MOST)


def test_a_kept_buffer_has_its_own_size():
    text = f"""
    func.func @main(%w: tensor<?xi8>) -> i8 {{
      %n = det.dim %w[0] : tensor<?xi8>
      %kept = det.keep %w : tensor<?xi8> -> {BYTES} {{
        %four = det.constant 4 : index
        %size = det.minsi %n, %four : index
        %made = det.alloc(%size) : {BYTES}
        det.yield %made : {BYTES}
      }}
      %zero = det.constant 0 : i8
      %sum = det.for %i < %n carry(%partial = %zero : i8) {{
        %next = det.load %kept[%i] : {BYTES}
        det.yield %next : i8
      }}
      return %sum : i8
    }}"""
    assert guarded(text, np.ones(4, np.int8)).results == 0
    assert guarded(text, np.ones(5, np.int8)) == fault_at(text, "bounds", "%next =")


@pytest.mark.parametrize(
    "derivation",
    [
        f"det.view %x(%a, %b) : {BYTES} to memref<?x?xi8>",
        f"det.window %x[%offset](%a, %b) : {BYTES} to memref<?x?xi8>",
        "det.alloc(%a, %b) : memref<?x?xi8>",
    ],
    ids=["view", "window", "alloc"],
)
def test_sizes_whose_product_wraps(derivation):
    text = f"""
    func.func @main(%x: {BYTES}, %offset: index, %a: index, %b: index) -> i8 {{
      %y = {derivation}
      %one = det.constant 1 : index
      %value = det.load %y[%one, %one] : memref<?x?xi8>
      return %value : i8
    }}"""
    x = np.ones(4, np.int8)
    assert not isinstance(guarded(text, x, 0, 2, 2), Faulted)
    for sizes in ((2**62 + 1, 4), (-2, -2), (-1, -4), (2**32, 2**32), (MOST, MOST), (LEAST, 2)):
        for offset in (0, *WILD):
            assert guarded(text, x, offset, *sizes)[1:] == fault_at(text, "", "%y =")[1:]


def test_a_tensor_cannot_claim_more_than_its_buffers():
    blocked = "!mx.tensor<?x?xmxfp4, axis = 1>"
    text = f"""
    func.func @main(%w: {blocked}, %m: index, %k: index) -> tensor<?x?xf32> {{
      %codes, %scales = det.open %w : {blocked}
      %q = det.seal(%m, %k) %codes, %scales : memref<?x?x16xi8>, memref<?x?xi8> to {blocked}
      %y = mx.dequantize %q : {blocked} -> tensor<?x?xf32>
      return %y : tensor<?x?xf32>
    }}"""
    weight = random_mx(np.random.default_rng(0), "mxfp4", (2, 40))
    assert guarded(text, weight, 2, 63).results.shape == (2, 63)
    for sizes in ((3, 40), (2, 65), *((2, size) for size in WILD)):
        assert guarded(text, weight, *sizes) == fault_at(text, "shape", "%q =")


def test_a_window_keeps_its_buffer_alive():
    text = f"""
    func.func @main(%x: {BYTES}, %n: index) -> {BYTES} {{
      %zero = det.constant 0 : index
      %last = det.for %i < %n carry(%old = %x : {BYTES}) {{
        %new = det.alloc() : memref<9xi8>
        %part = det.window %new[%i](%n) : memref<9xi8> to {BYTES}
        %value = det.load %old[%zero] : {BYTES}
        det.store %value, %part[%zero] : {BYTES}
        det.yield %part : {BYTES}
      }}
      return %last : {BYTES}
    }}"""
    assert guarded(text, np.int8([7]), 3).results.tolist() == [7, 0, 0]
    assert guarded(text, np.int8([7]), 6) == fault_at(text, "bounds", "%part =")


@pytest.mark.parametrize("backend", ["oracle", "cpu"])
def test_an_empty_result_that_numpy_cannot_hold_is_a_fault(backend):
    text = """
    func.func @main(%rows: index) -> memref<?x0xi64> {
      %empty = det.alloc(%rows) : memref<?x0xi64>
      return %empty : memref<?x0xi64>
    }"""
    with pytest.raises(Fault, match=rf"an array can have, found \[{2**62}, 0\]"):
        kernel_for(text, backend)(2**62)


def test_the_frame_does_not_grow_with_the_number_of_ops():
    """A thousand slots of this type would overflow the stack."""
    wide, buffer = "vector<1024xi64>", "memref<?xi64>"

    def slots(count):
        steps = "".join(
            f"""%v{n} = func.call @read(%x, %i) : ({buffer}, index) -> {wide}
            det.store %v{n}, %x[%i] clip : {buffer}, {wide}
            """
            for n in range(count)
        )
        text = f"""
        func.func private @read(%x: {buffer}, %i: index) -> {wide} {{
          %v = det.load %x[%i] clip : {buffer}, {wide}
          return %v : {wide}
        }}
        func.func @main(%x: {buffer}, %i: index) {{
          {steps}
          return
        }}"""
        return emit_llvm(parse_module(text, "f"), host_target()).count(" alloca ")

    assert 0 < slots(1) == slots(5)


def test_vectors_that_would_overflow_the_stack_are_refused():
    """Each of the nested calls holds 32 vectors of 8 KiB."""
    wide = "vector<1024xi64>"
    types = ", ".join([wide] * 32)
    text = f"""
    func.func private @f0() -> ({types}) {{
      %v = det.constant 1 : {wide}
      return {", ".join(["%v"] * 32)} : {types}
    }}"""
    for depth in range(1, 9):
        text += f"""
        func.func private @f{depth}() -> ({types}) {{
          %v:32 = func.call @f{depth - 1}() : () -> ({types})
          return {", ".join(f"%v#{n}" for n in range(32))} : {types}
        }}"""
    text += f"func.func @main() {{\n%v:32 = func.call @f8() : () -> ({types})\nreturn\n}}"
    with pytest.raises(ProgramError, match="at most 1048576 bytes of vectors at once"):
        kernel_for(text)
