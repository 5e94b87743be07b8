"""Control flow, buffers, faults, and programs that cannot run."""

import numpy as np
import pytest
from oracle_programs import one_op, program, tensor
from support import assert_same_bits

from t81.dialects.diagnostics import Fault, ProgramError

MATRIX = "memref<?x?xi32>"
ACCESS = f"%m: {MATRIX}, %i: index, %j: index"
LARGEST = 2**63 - 1


def fault_of(call, *arguments):
    with pytest.raises(Fault) as raised:
        call(*(np.int64(value) if isinstance(value, int) else value for value in arguments))
    return raised.value.kind, raised.value.position.line, raised.value.message


def matrix():
    return np.arange(1, 7, dtype=np.int32).reshape(2, 3)


@pytest.mark.parametrize(
    ("bounds", "trips", "last"),
    [((-128, 127, 127), 3, 126), ((120, 127, 100), 1, 120), ((-1, 1, 1), 2, 0), ((1, -1, 1), 0, 0)],
)
def test_scf_for_counts_without_overflow(bounds, trips, last):
    body = """
      %zero = arith.constant 0 : i8
      %one = arith.constant 1 : i8
      %r:2 = scf.for %i = %lower to %upper step %step iter_args(%n = %zero, %last = %zero)
          -> (i8, i8) : i8 {
        %next = arith.addi %n, %one : i8
        scf.yield %next, %i : i8, i8
      }
      func.return %r#0, %r#1 : i8, i8
    """
    found = program("%lower: i8, %upper: i8, %step: i8", body, "i8, i8")(*np.int8(bounds))
    assert_same_bits(np.array(found), np.int8([trips, last]))


def test_while_if_and_call():
    body = """
      %zero = arith.constant 0 : i32
      %r:2 = scf.while (%x = %a, %y = %b) : (i32, i32) -> (i32, i32) {
        %goes_on = arith.cmpi ne, %y, %zero : i32
        scf.condition(%goes_on) %x, %y : i32, i32
      } do {
      ^bb0(%p: i32, %q: i32):
        %rest = func.call @remainder(%p, %q) : (i32, i32) -> i32
        scf.yield %q, %rest : i32, i32
      }
      %is_negative = arith.cmpi slt, %r#0, %zero : i32
      %gcd = scf.if %is_negative -> (i32) {
        %negated = arith.subi %zero, %r#0 : i32
        scf.yield %negated : i32
      } else {
        scf.yield %r#0 : i32
      }
      func.return %gcd : i32
    """
    callee = """func.func @remainder(%a: i32, %b: i32) -> i32 {
      %r = arith.remsi %a, %b : i32
      func.return %r : i32
    }"""
    gcd = program("%a: i32, %b: i32", body, "i32", callee)
    assert [gcd(*np.int32(pair)) for pair in [(84, 60), (84, -60), (-7, 0)]] == [[12], [12], [7]]
    assert fault_of(gcd, *np.int32([-(2**31), -1])) == (
        "division",
        21,
        "expected a quotient that fits, found the least integer over -1",
    )


@pytest.mark.parametrize(("count", "expected"), [(-1, [1, 2]), (2, [1, 2]), (3, [2, 1])])
def test_carried_values_move_together(count, expected):
    body = """
      %r:2 = det.for %i < %n carry(%x = %a : index, %y = %b : index) {
        det.yield %y, %x : index, index
      }
      func.return %r#0, %r#1 : index, index
    """
    swap = program("%n: index, %a: index, %b: index", body, "index, index")
    assert swap(*np.int64([count, 1, 2])) == expected


def test_keep_open_view_and_seal():
    body = """
      %zero = det.constant 0 : index
      %kept = det.keep %x : tensor<2x2xi8> -> memref<4xi8> {
        %part = det.open %x : tensor<2x2xi8>
        %flat = det.view %part() : memref<2x2xi8> to memref<4xi8>
        %copy = det.alloc() : memref<4xi8>
        %lanes = det.load %flat[%zero] : memref<4xi8>, vector<3xi8>
        det.store %lanes, %copy[%zero] : memref<4xi8>, vector<3xi8>
        det.yield %copy : memref<4xi8>
      }
      %size = det.dim %kept[0] : memref<4xi8>
      %out = det.alloc(%size) : memref<?xi8>
      %all = det.load %kept[%zero] : memref<4xi8>, vector<4xi8>
      det.store %all, %out[%zero] : memref<?xi8>, vector<4xi8>
      %sealed = det.seal(%size) %out : memref<?xi8> to tensor<?xi8>
      func.return %sealed : tensor<?xi8>
    """
    (found,) = program("%x: tensor<2x2xi8>", body, "tensor<?xi8>")(tensor([[1, 2], [3, 4]], "i1"))
    assert found.shape == (4,)
    assert_same_bits(found.parts[0], np.int8([1, 2, 3, 0]))


@pytest.mark.parametrize(
    ("place", "loaded", "stored"),
    [
        ((0, -2), [0, 0, 1, 2], [[9, 10, 3], [4, 5, 6]]),
        ((0, 2), [3, 0, 0, 0], [[1, 2, 7], [4, 5, 6]]),
        ((1, -1), [0, 4, 5, 6], [[1, 2, 3], [8, 9, 10]]),
        ((-1, 0), [0, 0, 0, 0], [[1, 2, 3], [4, 5, 6]]),
        ((0, LARGEST), [0, 0, 0, 0], [[1, 2, 3], [4, 5, 6]]),
    ],
)
def test_clipped_access(place, loaded, stored):
    body = f"""
      %old = det.load %m[%i, %j] clip : {MATRIX}, vector<4xi32>
      %new = det.constant [7, 8, 9, 10] : vector<4xi32>
      det.store %new, %m[%i, %j] clip : {MATRIX}, vector<4xi32>
      func.return %old : vector<4xi32>
    """
    (old,) = program(ACCESS, body, "vector<4xi32>")(memory := matrix(), *np.int64(place))
    assert (old.tolist(), memory.tolist()) == (loaded, stored)


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ((2, 9), "expected an index below 2 in dimension 0, found 2"),
        ((0, -1), "expected an index below 3 in dimension 1, found -1"),
        ((0, 2), "expected an index below 3 in dimension 1, found 3"),
        ((1, LARGEST), f"expected an index below 3 in dimension 1, found {LARGEST}"),
    ],
)
@pytest.mark.parametrize("access", ["%w = det.load", "det.store %v,"])
def test_bounds(access, place, message):
    body = f"{access} %m[%i, %j] : {MATRIX}, vector<2xi32>\nfunc.return"
    call = program(f"{ACCESS}, %v: vector<2xi32>", body)
    assert fault_of(call, matrix(), *place, np.int32([0, 0])) == ("bounds", 2, message)


ALLOC = f"%r = det.alloc(%i, %j) : {MATRIX}"
VIEW = f"%r = det.view %m(%i, %j) : {MATRIX} to {MATRIX}"
SEAL = "%b = det.alloc(%i) : memref<?xi8> %r = det.seal(%j) %b : memref<?xi8> to tensor<?xi8>"
ASSERT = '%c = det.cmpi eq, %i, %j : index det.assert value "{} is not {}" (%i, %j) %c : i1'


@pytest.mark.parametrize(
    ("op", "i", "j", "kind", "message"),
    [
        ("%r = det.remui %i, %j : index", 1, 0, "division", "expected a nonzero divisor, found 0"),
        ("%r = arith.shli %i, %j : index", 1, 64, "shift", "expected a shift count below 64"),
        ("scf.for %k = %i to %i step %j {}", 0, 0, "value", "expected a positive step, found 0"),
        (ALLOC, 0, -1, "shape", "expected a size of 0 or more, found -1"),
        (ALLOC, 2**32, 2**32, "memory", f"expected at most {2**40} bytes, found {2**66}"),
        (VIEW, -2, -3, "shape", "expected a size of 0 or more, found -2"),
        (VIEW, 2, 4, "shape", "expected a view of 6 elements, found 8"),
        (SEAL, 2, 3, "shape", "expected a buffer of shape [3], found [2]"),
        (ASSERT, -1, 2, "value", "-1 is not 2"),
    ],
)
def test_faults(op, i, j, kind, message):
    assert fault_of(program(ACCESS, f"{op}\nfunc.return"), matrix(), i, j) == (kind, 2, message)


def test_memory_that_the_machine_refuses(monkeypatch):
    def refuse_large(shape, dtype):
        if shape > 1000:
            raise MemoryError
        return zeros(shape, dtype)

    call, zeros = program(ACCESS, f"{ALLOC}\nfunc.return"), np.zeros
    monkeypatch.setattr(np, "zeros", refuse_large)
    assert fault_of(call, matrix(), 100, 100)[:2] == ("memory", 2)


def test_tensors_of_different_shapes():
    add = one_op("arith.addi %a, %b : tensor<?x?xi32>", ["tensor<?x?xi32>"] * 2, "tensor<?x?xi32>")
    message = "expected an operand of shape [2, 3], found [3, 2]"
    assert fault_of(add, tensor(matrix()), tensor(matrix().reshape(3, 2))) == ("shape", 2, message)


@pytest.mark.parametrize(
    "op",
    [
        "%r = arith.truncf %x : f64 to f16",
        "%r = arith.sitofp %n : i32 to bf16",
        "%r = arith.trunci %n : i32 to i7",
        "%r = arith.constant 1 : i128",
        "%r = arith.constant dense<1> : vector<2x2xi32>",
        "%r:2 = arith.mulsi_extended %n, %n : i32",
        "%r = math.exp %x : f64",
    ],
)
def test_an_op_that_cannot_run_is_refused_even_if_never_reached(op):
    call = program("%x: f64, %n: i32, %c: i1", f"scf.if %c {{\n{op}\n}}\nfunc.return")
    with pytest.raises(ProgramError, match=r"^test\.mlir:3:1: error: expected .*, found "):
        call(np.float64(0), np.int32(0), np.False_)
