"""Compiling a program, and passing values in and out of it."""

import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from threading import Thread

import numpy as np
import pytest
from ml_dtypes import bfloat16
from support import (
    assert_same_bits,
    float_mode,
    in_every_float_mode,
    kernel_for,
    on_every_backend,
    random_mx,
)

from t81 import arrays as mx
from t81.dialects.source.parser import parse_module
from t81.dialects.source.printer import print_module
from t81.runtime import Fault, ProgramError, compile

AXPY = """\
func.func @axpy(%a: f32, %x: memref<?xf32>, %y: memref<?xf32>) -> index {
  %n = det.dim %y[0] : memref<?xf32>
  det.parallel %i < %n {
    %term = det.load %x[%i] : memref<?xf32>
    %old = det.load %y[%i] : memref<?xf32>
    %new = det.fma %a, %term, %old : f32
    det.store %new, %y[%i] : memref<?xf32>
  }
  return %n : index
}
"""


def floats(count=4):
    return np.arange(count, dtype=np.float32)


def read_only(array):
    array.flags.writeable = False
    return array


class Foreign:
    """An array of another library, known only through DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@on_every_backend
def test_a_path_or_a_module_compiles_and_faults_name_its_line(backend, tmp_path):
    path = tmp_path / "axpy.mlir"
    path.write_text(AXPY)
    module = parse_module(AXPY, str(path))
    before = print_module(module)
    for program in (path, str(path), module):
        kernel, y = compile(program, backend), floats()
        assert kernel(2, floats(), y) == 4
        assert_same_bits(y, 3 * floats())
        with pytest.raises(Fault) as raised:
            kernel(2, floats(3), y)
        message = "error: expected an index below 3 in dimension 0, found 3"
        assert str(raised.value) == f"{path}:4:5: {message}"
    assert print_module(module) == before


def test_the_entry_is_chosen_by_name(tmp_path):
    path = tmp_path / "two.mlir"
    with pytest.raises(ProgramError, match="cannot read"):
        compile(path)
    path.write_text(AXPY + "func.func @other(%x: i8) -> i8 { return %x : i8 }")
    assert compile(path, entry="other")(7) == 7
    assert compile(path, entry="axpy")(1, floats(), floats()) == 4
    with pytest.raises(ProgramError, match="@main to run, found @axpy, @other"):
        compile(path)


@on_every_backend
def test_arguments_by_name(backend):
    y = floats()
    kernel_for(AXPY, backend)(2, y=y, x=np.ones(4, np.float32))
    assert_same_bits(y, floats() + 2)


@on_every_backend
def test_dlpack_buffers_are_written_in_place(backend):
    y = floats()
    kernel_for(AXPY, backend)(2, Foreign(floats()), Foreign(y))
    assert_same_bits(y, 3 * floats())


@on_every_backend
def test_strided_swapped_and_read_only_buffers(backend):
    kernel, memory, swapped = kernel_for(AXPY, backend), floats(8), floats().astype(">f4")
    kernel(10, read_only(floats())[::-1], memory[::2])
    assert memory.tolist() == [30, 1, 22, 3, 14, 5, 6, 7]
    kernel(1, memory[1::2], memory[::2])
    assert memory.tolist() == [31, 1, 25, 3, 19, 5, 13, 7]
    kernel(1, swapped.copy(), swapped)
    assert swapped.tolist() == [0, 2, 4, 6]


@on_every_backend
def test_a_tensor_does_not_change_with_a_buffer_that_overlaps_it(backend):
    text = """
    func.func @main(%t: tensor<?xf32>, %b: memref<?xf32>, %x: f32, %i: index) -> tensor<?xf32> {
      det.store %x, %b[%i] : memref<?xf32>
      return %t : tensor<?xf32>
    }"""
    memory = floats()
    assert_same_bits(kernel_for(text, backend)(memory, memory, 9, 1), floats())
    assert memory.tolist() == [0, 9, 2, 3]


SHARED = floats(8)
REFUSALS = {
    "(a, x, y), found 2 by position": ((1, floats()), {}),
    "found 3 by position, y": ((1, floats(), floats()), {"y": floats()}),
    "f32 for 'a', found str": (("1", floats(), floats()), {}),
    "for 'a', found the shape [4]": ((floats(), floats(), floats()), {}),
    "for 'x', found an array of float64": ((1, np.ones(4), floats()), {}),
    "for 'x', found the shape [2, 2]": ((1, floats().reshape(2, 2), floats()), {}),
    "for 'y', found something that cannot be written": ((1, floats(), read_only(floats())), {}),
    "'y', found something that cannot": ((1, floats(), list(floats())), {}),
    "a strided array that overlaps 'x'": ((1, SHARED[:4], SHARED[::2]), {}),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_arguments_are_refused(message):
    positional, named = REFUSALS[message]
    with pytest.raises(Fault, match=f"^test.mlir:1:1: error: expected .*{re.escape(message)}"):
        kernel_for(AXPY)(*positional, **named)


def identity(value_type, backend="cpu"):
    text = f"func.func @main(%x: {value_type}) -> {value_type} {{ return %x : {value_type} }}"
    return kernel_for(text, backend)


@pytest.mark.parametrize(
    ("value_type", "given", "expected"),
    [
        ("i1", True, np.True_),
        ("i8", 255, np.int8(-1)),
        ("i32", np.int64(-7), np.int32(-7)),
        ("index", 2**64 - 1, np.int64(-1)),
        ("f16", 1e9, np.float16(np.inf)),
        ("bf16", 1.5, bfloat16(1.5)),
        # Rounding to f32 first would make this a tie.
        ("bf16", 1 + 2.0**-8 + 2.0**-40, bfloat16(1 + 2.0**-7)),
        ("f64", 3, np.float64(3)),
        ("tensor<f32>", np.float32(2), np.array(2, np.float32)),
        ("tensor<?xbf16>", np.uint16([0x3FC0]), np.array([1.5], bfloat16)),
        ("tensor<0x?xui8>", np.zeros((0, 3), np.int8), np.zeros((0, 3), np.uint8)),
    ],
)
@pytest.mark.parametrize("backend", ["oracle", "cpu"])
def test_values_take_the_declared_type(backend, value_type, given, expected):
    assert_same_bits(identity(value_type, backend)(given), expected)


@pytest.mark.parametrize("given", [256, -129, 1.0])
def test_an_integer_must_fit(given):
    with pytest.raises(Fault, match=f"expected i8 for 'x', found {given}"):
        identity("i8")(given)


def test_an_mxarray_must_have_the_declared_format_axis_and_shape():
    kernel, rng = identity("!mx.tensor<?x3xmxfp4, axis = 0>"), np.random.default_rng(0)
    q = random_mx(rng, "mxfp4", (40, 3), 0)
    assert_same_bits(kernel(q), q)
    for wrong, found in [
        (floats(), "ndarray"),
        (q.T, "mxfp4 blocked on axis 1"),
        (random_mx(rng, "mxint8", (40, 3), 0), "mxint8"),
        (random_mx(rng, "mxfp4", (40, 4), 0), "the shape"),
    ]:
        with pytest.raises(Fault, match=f"blocked on axis 0 for 'x', found {found}"):
            kernel(wrong)


@on_every_backend
@in_every_float_mode
def test_constants_ignore_the_float_mode_at_compile_time(backend, mode):
    text = """
    func.func @main() -> (f32, f32, f64, f32) {
      %a = det.constant 0.7 : f32
      %b = det.constant 1.0e-40 : f32
      %c = arith.constant 0.1 : f64
      %d = arith.constant 1.0e-40 : f32
      return %a, %b, %c, %d : f32, f32, f64, f32
    }"""
    module = parse_module(text, f"{mode}.mlir")
    with float_mode(mode):
        found = compile(module, backend)()
    assert_same_bits(found, (*np.float32([0.7, 1e-40]), np.float64(0.1), np.float32(1e-40)))


ENDLESS = {
    "one long loop": ("det.for %i < %n {", "}"),
    "a threaded loop": ("det.parallel %j < %n { det.for %i < %n {", "}}"),
    "short loops, nested": ("".join(f"det.for %{name} < %few {{" for name in "ijkl"), "}}}}"),
    "while": ("scf.while () : () -> () { scf.condition(%yes) } do {", "scf.yield }"),
}


@pytest.mark.parametrize("backend", ["oracle", "cpu"])
@pytest.mark.parametrize("loop", ENDLESS)
def test_cancel_ends_the_calls_in_progress_and_no_later_one(backend, loop):
    opening, closing = ENDLESS[loop]
    text = f"""
    func.func @main(%n: index, %yes: i1, %started: memref<i1>) {{
      %few = det.constant 60000 : index
      det.store %yes, %started[] : memref<i1>
      scf.if %yes {{ {opening} det.assert value "never" () %yes : i1 {closing} }}
      return
    }}"""
    kernel, flags, kinds = kernel_for(text, backend), [np.array(False), np.array(False)], []

    def call(started):
        try:
            kernel(1 << 30, True, started)
        except Fault as fault:
            kinds.append(fault.kind)

    # As daemons, calls that never end fail this test and do not hang the others.
    threads = [Thread(target=call, args=(flag,), daemon=True) for flag in flags]
    for thread, started in zip(threads, flags, strict=True):
        thread.start()
        while thread.is_alive() and not started:
            thread.join(0.001)
    kernel.cancel()
    for thread in threads:
        thread.join(30)
    assert kinds == ["cancelled"] * 2
    assert kernel(0, False, flags[0]) is None


def test_threads_share_a_kernel_and_a_weight():
    rng = np.random.default_rng(1)
    rows = [random_mx(rng, "mxint8", (count, 300)) for count in range(1, 33)]
    weight = random_mx(rng, "mxfp4", (300, 200), 0)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda a: mx.matmul(a, weight), rows))
    assert_same_bits(found, [mx.matmul(a, weight, backend="oracle") for a in rows])


@pytest.mark.parametrize("duplicate", [deepcopy, lambda q: pickle.loads(pickle.dumps(q))])
def test_a_copied_mxarray_outlives_the_original(duplicate):
    rng = np.random.default_rng(2)
    a, x = random_mx(rng, "mxint8", (5, 70)), rng.standard_normal((9, 70), np.float32)
    weight = mx.quantize(x, "mxfp4").T
    expected, copy = mx.matmul(a, weight), duplicate(weight)
    assert_same_bits(copy, weight)
    del weight
    mx.matmul(a, mx.quantize(-x, "mxfp4").T)
    assert_same_bits(mx.matmul(a, copy), expected)


def test_a_fault_survives_pickling():
    with pytest.raises(Fault) as raised:
        kernel_for(AXPY)(1, floats(1), floats())
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (copy.kind, str(copy)) == ("bounds", str(raised.value))


def test_a_program_is_a_path_or_a_module():
    with pytest.raises(ValueError, match="found a program's text"):
        compile(AXPY)
    with pytest.raises(TypeError, match="a path or a ModuleOp, found FuncOp"):
        compile(parse_module(AXPY, "axpy.mlir").body.block.first_op)
