"""Memory, constants, and tensors on their way through branches, loops and calls."""

from itertools import product

import numpy as np
import pytest
from support import (
    Faulted,
    agreed,
    assert_same_bits,
    awkward_floats,
    fault_at,
    kernel_for,
    lowered,
    on_compiled_backends,
    on_every_backend,
    random_mx,
)

from t81 import arrays as mx
from t81.runtime import ProgramError

FAR = [-(2**63), -(2**32), 2**32, 2**63 - 3, 2**63 - 1]


@pytest.mark.parametrize(
    ("element", "value", "clip"),
    [
        ("i16", "vector<5xi16>", "clip"),
        ("i16", "vector<5xi16>", ""),
        ("i16", "i16", "clip"),
        ("i1", "vector<3xi1>", "clip"),
    ],
)
def test_accesses_at_both_ends(element, value, clip):
    matrix = f"memref<?x?x{element}>"
    text = f"""
    func.func @main(%a: {matrix}, %b: {matrix}, %i: index, %j: index) {{
      %zero = det.constant 0 : index
      %there = det.load %a[%i, %j] {clip} : {matrix}, {value}
      %here = det.load %b[%zero, %zero] : {matrix}, {value}
      det.store %there, %b[%zero, %zero] : {matrix}, {value}
      det.store %here, %a[%i, %j] {clip} : {matrix}, {value}
      return
    }}"""
    dtype = np.bool_ if element == "i1" else np.int16
    b = np.arange(-1, 5).reshape(1, 6).astype(dtype)
    for columns, i, j in product((0, 2, 7), (-1, 0, 1, 2, *FAR[::4]), (*range(-6, 9), *FAR)):
        a = np.arange(1, 2 * columns + 1).reshape(2, columns).astype(dtype)
        is_inside = 0 <= i < 2 and 0 <= j <= columns - 5
        assert isinstance(agreed(text, a, b, i, j), Faulted) == (not clip and not is_inside)


@pytest.mark.parametrize(("element", "lanes"), [("i8", 128), ("i8", 300), ("f32", 8), ("i64", 3)])
def test_a_clipped_load_shows_nothing_of_the_rows_around_it(element, lanes):
    matrix, vector = f"memref<?x?x{element}>", f"vector<{lanes}x{element}>"
    text = f"""
    func.func @main(%a: {matrix}, %i: index, %j: index) -> memref<{lanes}x{element}> {{
      %zero = det.constant 0 : index
      %found = det.alloc() : memref<{lanes}x{element}>
      %run = det.load %a[%i, %j] clip descend : {matrix}, {vector}
      det.store %run, %found[%zero] : memref<{lanes}x{element}>, {vector}
      return %found : memref<{lanes}x{element}>
    }}"""
    dtype = {"i8": np.int8, "f32": np.float32, "i64": np.int64}[element]
    for columns, i in product((1, lanes - 1, lanes, lanes + 2), range(-1, 5)):
        a = (np.arange(4 * columns) % 127 + 1).reshape(4, columns).astype(dtype)
        padded = np.pad(a, ((1, 1), (lanes, lanes)))
        for j in {-lanes, 1 - lanes, -1, 0, 1, columns - 1, columns}:
            assert_same_bits(agreed(text, a, i, j).results, padded[i + 1, lanes + j :][:lanes])


def test_sizes_are_checked_even_if_nothing_uses_the_result():
    text = """
    func.func @main(%m: index, %n: index, %k: index, %l: index) {
      %matrix = det.alloc(%m, %n) : memref<?x?xf32>
      %flat = det.view %matrix(%k) : memref<?x?xf32> to memref<?xf32>
      %tensor = det.seal(%l) %flat : memref<?xf32> to tensor<?xf32>
      return
    }"""
    for sizes, kind, op in [
        ((-1, 0, 0, 0), "shape", "%matrix ="),
        ((-2, -3, 6, 6), "shape", "%matrix ="),
        ((2**38 + 1, 1, 0, 0), "memory", "%matrix ="),
        ((2**32, 2**32, 0, 0), "memory", "%matrix ="),
        ((2, 3, 5, 5), "shape", "%flat ="),
        ((0, 3, -1, 0), "shape", "%flat ="),
        ((2, 3, 6, 7), "shape", "%tensor ="),
    ]:
        assert agreed(text, *sizes) == fault_at(text, kind, op)
    assert agreed(text, 0, 2**20, 0, 0).results is None


def test_an_unused_buffer_of_a_constant_size_can_be_too_large():
    text = "func.func @main() {\n %huge = det.alloc() : memref<1048576x1048576xi16>\n return\n}"
    assert agreed(text) == fault_at(text, "memory", "%huge")


@pytest.mark.parametrize("size", ["4", "100000"])
def test_scratch_is_zero_in_every_iteration(size):
    text = f"""
    func.func @main(%n: index) -> index {{
      %zero = det.constant 0 : index
      %total = det.for %i < %n carry(%sum = %zero : index) {{
        %scratch = det.alloc() : memref<{size}xindex>
        %old = det.load %scratch[%zero] : memref<{size}xindex>
        det.store %n, %scratch[%zero] : memref<{size}xindex>
        %next = det.addi %sum, %old : index
        det.yield %next : index
      }}
      return %total : index
    }}"""
    assert agreed(text, 5).results == 0


@pytest.mark.parametrize("integer", ["index", "i8"])
def test_scf_for_at_the_ends_of_its_type(integer):
    text = f"""
    func.func @main(%from: {integer}, %to: {integer}, %by: {integer}) -> {integer} {{
      %last = scf.for %i = %from to %to step %by iter_args(%mix = %by) -> ({integer}) : {integer} {{
        %twice = arith.addi %mix, %mix : {integer}
        %next = arith.xori %twice, %i : {integer}
        scf.yield %next : {integer}
      }}
      return %last : {integer}
    }}"""
    most = 127 if integer == "i8" else 2**63 - 1
    ends = (-most - 1, -1, 0, most - 1, most)
    for bounds in product(ends, ends, (-1, 0, most // 3, most)):
        assert isinstance(agreed(text, *bounds), Faulted) == (bounds[2] <= 0)


CONSTANTS = {
    "det.constant [0x7F800001, -0.0, 1.0e-45]": "tensor<3xf32>",
    "det.constant 0xFF81": "tensor<2x2xbf16>",
    "det.constant [0x7D, 1]": "tensor<1x2xf8E5M2>",
    "det.constant []": "tensor<0xi32>",
    "det.constant [true, false, true]": "tensor<3xi1>",
    "det.constant 0x7C01": "f16",
    "det.constant 0xFFF0000000000001": "f64",
    "det.constant 255": "i8",
    "arith.constant dense<[true, false, true]>": "tensor<3xi1>",
    "arith.constant dense<true>": "tensor<9xi1>",
    "arith.constant dense<[0.0, -0.0]>": "tensor<2xf16>",
    "arith.constant dense<[1, -2]>": "tensor<2xindex>",
    "arith.constant dense<200>": "tensor<2x3xui8>",
    "arith.constant dense<1.5>": "tensor<f64>",
    "arith.constant dense<[1.5, -6.0]>": "tensor<2xf4E2M1FN>",
    "arith.constant 0xFFC00001": "f32",
    "arith.constant 0.1": "bf16",
    "arith.constant -9223372036854775808": "index",
    "arith.constant 1": "i1",
}


def test_constants_keep_their_bits():
    names, types = [f"%c{n}" for n in range(len(CONSTANTS))], ", ".join(CONSTANTS.values())
    lines = [f"%c{n} = {op} : {each}" for n, (op, each) in enumerate(CONSTANTS.items())]
    body = "\n".join([*lines, f"return {', '.join(names)} : {types}"])
    results = agreed(f"func.func @main() -> ({types}) {{\n{body}\n}}").results
    assert results[0].view(np.uint32).tolist() == [0x7F800001, 0x80000000, 1]


DENSE, BLOCKED = "tensor<?x?xf32>", "!mx.tensor<?x?xmxfp4, axis = 1>"
TURNED = "!mx.tensor<?x?xmxfp4, axis = 0>"
GROW = f"""
func.func private @grow(%q: {BLOCKED}) -> {BLOCKED} {{
  %x = mx.dequantize %q : {BLOCKED} -> {DENSE}
  %y = arith.mulf %x, %x : {DENSE}
  %r = mx.quantize %y : {DENSE} -> {BLOCKED}
  return %r : {BLOCKED}
}}"""
CALL = f"func.call @grow(%p) : ({BLOCKED}) -> {BLOCKED}"
# Each makes %r from %q, which was quantized here, and from %given, which is borrowed.
CARRIERS = {
    "if": f"""%some = arith.cmpi sgt, %n, %zero : index
      %r = scf.if %some -> ({BLOCKED}) {{
        %t = mx.transpose %q : {BLOCKED} -> {TURNED}
        %back = mx.transpose %t : {TURNED} -> {BLOCKED}
        scf.yield %back : {BLOCKED}
      }} else {{
        scf.yield %given : {BLOCKED}
      }}""",
    "for": f"""%r, %s = scf.for %i = %zero to %n step %one iter_args(%p = %q, %o = %given)
          -> ({BLOCKED}, {BLOCKED}) {{
        %next = {CALL}
        scf.yield %o, %next : {BLOCKED}, {BLOCKED}
      }}""",
    "while": f"""%r, %count = scf.while (%w = %q, %k = %zero)
          : ({BLOCKED}, index) -> ({BLOCKED}, index) {{
        %more = arith.cmpi slt, %k, %n : index
        scf.condition(%more) %w, %k : {BLOCKED}, index
      }} do {{
      ^bb0(%p: {BLOCKED}, %l: index):
        %next = {CALL}
        %after = arith.addi %l, %one : index
        scf.yield %next, %after : {BLOCKED}, index
      }}""",
}


def carrying(carrier):
    return f"""{GROW}
    func.func @main(%x: {DENSE}, %given: {BLOCKED}, %n: index) -> ({BLOCKED}, {BLOCKED}) {{
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %q = mx.quantize %x : {DENSE} -> {BLOCKED}
      {CARRIERS[carrier]}
      return %r, %q : {BLOCKED}, {BLOCKED}
    }}"""


@pytest.mark.parametrize("carrier", CARRIERS)
def test_tensors_are_carried(carrier):
    rng = np.random.default_rng(0)
    x, given = rng.standard_normal((3, 40), np.float32), random_mx(rng, "mxfp4", (2, 70))
    for count in range(4):
        agreed(carrying(carrier), x, given, count, backends=["cpu"])


def test_a_region_cannot_both_seal_and_write_a_buffer_from_outside():
    text = """
    func.func @main(%x: f32, %n: index) {
      %cell = det.alloc() : memref<f32>
      det.for %i < %n {
        det.store %x, %cell[] : memref<f32>
        %tensor = det.seal() %cell : memref<f32> to tensor<f32>
      }
      return
    }"""
    with pytest.raises(ProgramError, match="no write to a buffer after it is sealed"):
        kernel_for(text)


def test_arith_on_tensors():
    text = f"""
    func.func @main(%a: {DENSE}, %b: {DENSE}, %all: i1) -> tensor<?x?xbf16> {{
      %sum = arith.addf %a, %b : {DENSE}
      %root = arith.divf %sum, %a : {DENSE}
      %picked = "arith.select"(%all, %root, %b) : (i1, {DENSE}, {DENSE}) -> {DENSE}
      %narrow = arith.truncf %picked : {DENSE} to tensor<?x?xbf16>
      return %narrow : tensor<?x?xbf16>
    }}"""
    a, b = awkward_floats(np.random.default_rng(1), (2, 5, 13))
    for picks_root in (False, True):
        agreed(text, a, b, picks_root)
    assert agreed(text, a, b.T, True) == fault_at(text, "shape", "%sum =")


@on_every_backend
def test_results_share_memory_with_nothing(backend):
    pair = "tensor<2xi32>"
    text = f"""
    func.func @main(%x: {pair}) -> ({pair}, {pair}, {pair}, {pair}) {{
      %constant = det.constant [1, 2] : {pair}
      %sum = arith.addi %x, %constant : {pair}
      return %x, %constant, %sum, %sum : {pair}, {pair}, {pair}, {pair}
    }}"""
    x = np.int32([10, 20])
    for _ in range(2):
        results = kernel_for(text, backend)(x)
        for result in results:
            result += 100
        assert np.stack(results).tolist() == [[110, 120], [101, 102], [111, 122], [111, 122]]


def keeping(tensor, parts, factor):
    """Gives the first scale or element times `factor`, by way of a kept buffer."""
    return f"""
    func.func @main(%w: {tensor}, %i: index) -> i8 {{
      %kept = det.keep %w : {tensor} -> memref<1xi8> {{
        {parts} = det.open %w : {tensor}
        %zero = det.constant 0 : index
        %factor = det.constant {factor} : i8
        %first = det.load %bytes[%zero, %zero] : memref<?x?xi8>
        %product = det.muli %first, %factor : i8
        %made = det.alloc() : memref<1xi8>
        det.store %product, %made[%zero] : memref<1xi8>
        det.yield %made : memref<1xi8>
      }}
      %found = det.load %kept[%i] : memref<1xi8>
      return %found : i8
    }}"""


def weight(scale, rows=1):
    codes, scales = np.zeros((rows, 32), np.uint8), np.full((rows, 1), scale, np.uint8)
    return mx.MXArray.from_codes(codes, scales, "mxfp4", backend="oracle")


@on_compiled_backends
def test_what_is_kept_belongs_to_one_array_and_one_derivation(backend):
    double, triple = (kernel_for(keeping(BLOCKED, "%codes, %bytes", n), backend) for n in (2, 3))
    first, second = weight(5), weight(7)
    for _ in range(2):
        found = [kernel(w, 0) for kernel in (double, triple) for w in (first, second)]
        assert found == [10, 14, 15, 21]
    # Each array here is freed before the next is made, and is likely to lend it its address.
    assert [double(weight(scale), 0) for scale in range(20)] == list(range(0, 40, 2))


def test_what_is_kept_is_reused_even_after_a_later_fault():
    text, w = keeping(BLOCKED, "%codes, %bytes", 2), weight(5)
    assert agreed(text, weight(5, rows=0), 0) == fault_at(text, "bounds", "%first =")
    assert agreed(text, w, 1) == fault_at(text, "bounds", "%found =")
    # Only a call that skips the body can miss this change behind the array's back.
    w.stored.parts[1].flags.writeable = True
    w.stored.parts[1][...] = 9
    assert (kernel_for(text)(w, 0), kernel_for(text, "oracle")(w, 0)) == (10, 18)


def test_nothing_is_kept_for_an_array_that_can_change():
    kernel, w = kernel_for(keeping("tensor<?x?xi8>", "%bytes", 2)), np.int8([[5]])
    assert kernel(w, 0) == 10
    w[0, 0] = 6
    assert kernel(w, 0) == 12


@on_every_backend
def test_an_mxarray_does_not_follow_the_arrays_it_came_from(backend):
    codes, scales = np.full((1, 32), 64, np.uint8), np.uint8([[127]])
    q = mx.MXArray.from_codes(codes, scales, "mxint8", backend=backend)
    for array in (codes, scales, *q.to_codes(backend=backend)):
        array[...] = 0
    assert_same_bits(mx.dequantize(q, backend=backend), np.ones((1, 32), np.float32))


@pytest.mark.parametrize(
    ("length", "op"), [(1 << 16, "%cube = det.view"), (60_000, "%flat = det.alloc")]
)
def test_a_product_of_dimensions_can_wrap(length, op):
    text = """
    func.func @main(%x: memref<?xi32>) -> memref<?xi32> {
      %n = det.dim %x[0] : memref<?xi32>
      %square = det.muli %n, %n : index
      %count = det.muli %square, %square : index
      %flat = det.alloc(%count) : memref<?xi32>
      %cube = det.view %flat(%n, %n, %n, %n) : memref<?xi32> to memref<?x?x?x?xi32>
      det.for %i < %n {
        %element = det.load %x[%i] : memref<?xi32>
        det.store %element, %cube[%i, %i, %i, %i] : memref<?x?x?x?xi32>
      }
      return %flat : memref<?xi32>
    }"""
    assert agreed(text, np.ones(length, np.int32)) == fault_at(text, "shape", op)


@pytest.mark.parametrize("size", ["%square", "%quotient"])
def test_an_unused_buffer_faults_if_its_size_wraps(size):
    text = """
    func.func @main(%x: memref<?x?xi8>) {
      %n = det.dim %x[1] : memref<?x?xi8>
      %square = det.muli %n, %n : index
      %one = det.constant 1 : index
      %quotient = det.divui %square, %one : index
      %unused = det.alloc(SIZE) : memref<?xi8>
      return
    }""".replace("SIZE", size)
    assert "det.alloc" not in lowered(text)
    assert agreed(text, np.zeros((0, 3 << 30), np.int8)) == fault_at(text, "shape", "%unused")


def test_a_long_chain_of_quotients_compiles():
    steps = "".join(
        f"""%sum{n} = det.addi %size{n}, %size{n + 1} : index
        %size{n + 2} = det.divui %sum{n}, %two : index
        %buffer{n} = det.alloc(%size{n + 2}) : memref<?xi8>
        """
        for n in range(100)
    )
    text = f"""
    func.func @main(%a: memref<?xi8>, %b: memref<?xi8>) -> memref<?xi8> {{
      %two = det.constant 2 : index
      %size0 = det.dim %a[0] : memref<?xi8>
      %size1 = det.dim %b[0] : memref<?xi8>
      {steps}
      return %buffer99 : memref<?xi8>
    }}"""
    assert agreed(text, np.zeros(4, np.int8), np.zeros(8, np.int8)).results.shape == (6,)


def test_a_large_constant_of_one_number_is_filled_at_run_time():
    def program(shape):
        return f"""
        func.func @main() -> tensor<{shape}xf32> {{
          %all = det.constant 0xFFA00001 : tensor<{shape}xf32>
          return %all : tensor<{shape}xf32>
        }}"""

    assert (agreed(program("300x1x301")).results.view(np.uint32) == 0xFFA00001).all()
    huge = program("1000000x1000000")
    assert agreed(huge) == fault_at(huge, "memory", "%all = det.constant")


def test_programs_whose_keeps_call_different_functions_share_nothing():
    text = """
    func.func private @size() -> index {
      %n = det.constant SIZE : index
      return %n : index
    }
    func.func @main(%w: !mx.tensor<?xmxfp4, axis = 0>) -> index {
      %kept = det.keep %w : !mx.tensor<?xmxfp4, axis = 0> -> memref<?xf32> {
        %n = func.call @size() : () -> index
        %new = det.alloc(%n) : memref<?xf32>
        det.yield %new : memref<?xf32>
      }
      %size = det.dim %kept[0] : memref<?xf32>
      return %size : index
    }"""
    weight = mx.quantize(np.ones(32, np.float32), "mxfp4")
    assert [kernel_for(text.replace("SIZE", size))(weight) for size in "35"] == [3, 5]
