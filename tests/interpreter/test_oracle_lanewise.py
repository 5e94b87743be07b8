"""Lane-wise and cross-lane ops at their edges, against Python's integers and worked values."""

import itertools
import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from oracle_programs import one_op, program, tensor
from support import assert_same_bits, from_bits

from t81.dialects import det
from t81.dialects.diagnostics import Fault
from t81.dialects.values import DTYPES

WIDTHS = {"i1": 1, "i8": 8, "i32": 32, "index": 64}
NAN, INF = math.nan, math.inf

SIGNED = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "minsi": min,
    "maxsi": max,
    "shrsi": operator.rshift,
    "divsi": lambda a, b: math.trunc(Fraction(a, b)),
    "remsi": lambda a, b: a - b * math.trunc(Fraction(a, b)),
    "floordivsi": lambda a, b: math.floor(Fraction(a, b)),
    "ceildivsi": lambda a, b: math.ceil(Fraction(a, b)),
}
UNSIGNED = {
    "minui": min,
    "maxui": max,
    "shli": operator.lshift,
    "shrui": operator.rshift,
    "divui": operator.floordiv,
    "remui": operator.mod,
    "ceildivui": lambda a, b: math.ceil(Fraction(a, b)),
}


def integers(numbers, name):
    return from_bits([number % 2 ** WIDTHS[name] for number in numbers], DTYPES[name])


def edge_pairs(name, signed):
    width = WIDTHS[name]
    half = 2 ** (width - 1)
    edges = (0, 1, -1, 2, 7, -7, width - 1, width, half - 1, -half)
    least = -half if signed else 0
    return list(itertools.product({(n - least) % 2**width + least for n in edges}, repeat=2))


def fault_kind(mnemonic, width, a, b):
    if mnemonic.startswith("sh"):
        return None if 0 <= b < width else "shift"
    divides = "div" in mnemonic or "rem" in mnemonic
    return "division" if divides and (b == 0 or (a, b) == (-(2 ** (width - 1)), -1)) else None


@pytest.mark.parametrize("name", WIDTHS)
@pytest.mark.parametrize("mnemonic", [*SIGNED, *UNSIGNED])
def test_integer_arithmetic(mnemonic, name):
    def op_on(value_type):
        dialect = "arith" if mnemonic.startswith(("floor", "ceil")) else "det"
        return one_op(f"{dialect}.{mnemonic} %a, %b : {value_type}", [value_type] * 2, value_type)

    on_scalars, valid = op_on(name), []
    for pair in edge_pairs(name, signed=mnemonic in SIGNED):
        if kind := fault_kind(mnemonic, WIDTHS[name], *pair):
            with pytest.raises(Fault) as raised:
                on_scalars(*integers(pair, name))
            assert raised.value.kind == kind
        else:
            valid.append((*pair, (SIGNED | UNSIGNED)[mnemonic](*pair)))
    a, b, expected = (integers(column, name) for column in zip(*valid, strict=True))
    assert_same_bits(op_on(f"vector<{len(a)}x{name}>")(a, b), expected)
    assert_same_bits(on_scalars(a[-1], b[-1]), expected[-1])


@pytest.mark.parametrize("name", ["i1", "i8", "index"])
@pytest.mark.parametrize("predicate", det.CmpiOp.PREDICATES)
def test_cmpi(predicate, name):
    pairs = edge_pairs(name, signed=predicate[0] == "s")
    vector, mask = (f"vector<{len(pairs)}x{element}>" for element in (name, "i1"))
    cmpi = one_op(f"det.cmpi {predicate}, %a, %b : {vector}", [vector] * 2, mask)
    found = cmpi(*(integers(column, name) for column in zip(*pairs, strict=True)))
    assert_same_bits(found, np.array([getattr(operator, predicate[-2:])(*p) for p in pairs]))


@pytest.mark.parametrize(
    ("predicate", "less_equal_greater_unordered"),
    {
        **{"oeq": "0100", "one": "1010", "olt": "1000", "ole": "1100"},
        **{"ogt": "0010", "oge": "0110", "ord": "1110", "false": "0000"},
        **{"ueq": "0101", "une": "1011", "ult": "1001", "ule": "1101"},
        **{"ugt": "0011", "uge": "0111", "uno": "0001", "true": "1111"},
    }.items(),
)
def test_cmpf(predicate, less_equal_greater_unordered):
    cmpf = one_op(f"arith.cmpf {predicate}, %a, %b : f16", ["f16"] * 2, "i1")
    pairs = np.float16([(-INF, 1), (-0.0, 0), (2, 1), (1, NAN)])
    assert "".join(str(int(cmpf(*pair))) for pair in pairs) == less_equal_greater_unordered


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("det.minimumf", [-0.0, -0.0, NAN, NAN, NAN, -INF]),
        ("det.maximumf", [0, 0, NAN, NAN, NAN, INF]),
        ("arith.minnumf", [-0.0, -0.0, 1, 1, NAN, -INF]),
        ("arith.maxnumf", [0, 0, 1, 1, NAN, INF]),
        ("det.addf", [0, 0, NAN, NAN, NAN, NAN]),
        ("det.subf", [0, -0.0, NAN, NAN, NAN, INF]),
        ("det.mulf", [-0.0, -0.0, NAN, NAN, NAN, -INF]),
        ("det.divf", [NAN] * 6),
    ],
)
@pytest.mark.parametrize("name", ["f32", "f64"])
def test_zeros_and_nans(name, op, expected):
    a = np.array([0, -0.0, -NAN, 1, -NAN, INF], DTYPES[name])
    b = np.array([-0.0, 0, 1, -NAN, -NAN, -INF], DTYPES[name])
    vector = f"vector<6x{name}>"
    found = one_op(f"{op} %a, %b : {vector}", [vector] * 2, vector)(a, b)
    assert_same_bits(found, np.array(expected, DTYPES[name]))


@pytest.mark.parametrize(
    ("op", "source", "target", "given", "expected"),
    [
        ("det.negf", "f32", None, 0x7F800001, 0x7FC00000),
        ("det.absf", "f32", None, 0xFFC00001, 0x7FC00000),
        ("det.sqrt", "f32", None, 0xBF800000, 0x7FC00000),
        ("det.sqrt", "f32", None, 0x80000000, 0x80000000),
        ("det.extf", "f16", "f32", 0xFC01, 0x7FC00000),
        ("det.extf", "bf16", "f32", 0x8001, 0x80010000),
        ("det.extf", "f32", "f64", 0xFF800001, 0x7FF8 << 48),
        ("det.truncf", "f64", "f32", 0xFFF0 << 48 | 1, 0x7FC00000),
        ("det.extsi", "i1", "i16", 1, 0xFFFF),
        ("det.extui", "i1", "i16", 1, 1),
        ("det.extui", "i8", "i64", 0x80, 0x80),
        ("det.trunci", "i32", "i1", 2, 0),
        ("det.index_cast", "i8", "index", 0xFF, 2**64 - 1),
        ("det.sitofp", "i1", "f32", 1, 0xBF800000),
        ("arith.negf", "bf16", None, 0x3F80, 0xBF80),
        ("arith.extf", "bf16", "f64", 0x3F80, 0x3FF << 52),
        ("arith.fptosi", "bf16", "i8", 0xC020, 0xFE),
        ("arith.bitcast", "i16", "f16", 0x7C01, 0x7C01),
    ],
)
def test_one_operand(op, source, target, given, expected):
    types = f"{source} to {target}" if target else source
    found = one_op(f"{op} %a : {types}", [source], target or source)(
        from_bits(given, DTYPES[source])
    )
    assert_same_bits(found, from_bits(expected, DTYPES[target or source]))


@pytest.mark.parametrize("source", ["f32", "f64"])
@pytest.mark.parametrize("target", ["i1", "i8", "i32", "i64"])
@pytest.mark.parametrize("mnemonic", ["fptosi", "fptoui"])
def test_float_to_integer_saturates(mnemonic, target, source):
    width, dtype = int(target[1:]), DTYPES[source]
    powers = np.array([sign * 2.0**n for n in (0, width - 1, width) for sign in (1, -1)], dtype)
    x = np.concatenate([powers, np.nextafter(powers, 0), np.array([INF, -INF, NAN], dtype)])
    least = -(2 ** (width - 1)) if mnemonic == "fptosi" else 0
    clamped = [min(max(n, least), least + 2**width - 1) if n == n else 0 for n in x.tolist()]
    expected = from_bits([int(n) % 2**width for n in clamped], DTYPES[target])
    vector, result = (f"vector<{len(x)}x{element}>" for element in (source, target))
    found = one_op(f"det.{mnemonic} %a : {vector} to {result}", [vector], result)(x)
    assert_same_bits(found, expected)


@pytest.mark.parametrize(("name", "bits"), [("f16", 0xFC01), ("f32", 0xFF800001)])
def test_moves_keep_a_signalling_nan(name, bits):
    vector, buffer = f"vector<2x{name}>", f"memref<3x{name}>"
    body = f"""
      %zero = det.constant 0 : index
      %two = det.constant 2 : index
      %yes = det.constant 1 : i1
      %mask = det.constant [1, 0] : vector<2xi1>
      %nan = det.constant {bits:#x} : {name}
      %picked = det.select %yes, %nan, %nan : {name}
      det.store %picked, %m[%two] : {buffer}
      %loaded = det.load %m[%two] : {buffer}
      %spread = det.broadcast %loaded : {vector}
      %clipped = det.load %m[%two] clip : {buffer}, {vector}
      %mixed = det.select %mask, %clipped, %spread : {vector}
      %swapped = det.shuffle %mixed, %mixed [3, 0] : {vector}
      det.store %swapped, %m[%zero] : {buffer}, {vector}
      %lane = det.extract %swapped[1] : {vector}
      func.return %lane : {name}
    """
    memory = np.zeros(3, DTYPES[name])
    (lane,) = program(f"%m: {buffer}", body, name)(memory)
    assert_same_bits(memory, from_bits([bits] * 3, DTYPES[name]))
    assert_same_bits(lane, from_bits(bits, DTYPES[name]))


def test_bitcast_puts_the_lowest_bits_in_lane_0():
    split = one_op("det.bitcast %a : i32 to vector<4xi8>", ["i32"], "vector<4xi8>")
    assert_same_bits(split(np.int32(0x04030201)), np.int8([1, 2, 3, 4]))


@pytest.mark.parametrize(("order", "expected"), [("ascending", 4), ("tree", 5)])
def test_reduction_orders(order, expected):
    total = one_op(f"det.reduce addf {order} %a : vector<5xf32>", ["vector<5xf32>"], "f32")
    assert_same_bits(total(np.float32([2**24, 1, 1, -(2**24), 4])), np.float32(expected))


@pytest.mark.parametrize(
    ("source", "target", "a", "b", "expected"),
    [
        ("i8", "i16", [-1, -1, -1, -1], [127, 127, -128, -128], [32767, -32768]),
        ("i8", "i16", [-128, 2, 3, 4], [-1, 5, 6, 7], [-118, 46]),
        ("i16", "i32", [-32768, -32768, 3, -4], [-32768, -32768, 5, 6], [-(2**31), -9]),
    ],
)
def test_pair_dot(source, target, a, b, expected):
    vector = f"vector<4x{source}>"
    pair_dot = one_op(f"det.pair_dot %a, %b : {vector}", [vector] * 2, f"vector<2x{target}>")
    found = pair_dot(np.array(a, DTYPES[source]), np.array(b, DTYPES[source]))
    assert_same_bits(found, np.array(expected, DTYPES[target]))


def test_lookup_ignores_the_high_bits():
    op = f"det.lookup %a {list(range(-8, 8))} : vector<3xi8>"
    found = one_op(op, ["vector<3xi8>"], "vector<3xi8>")(np.int8([0x10, -1, -128 + 9]))
    assert_same_bits(found, np.int8([-8, 7, 1]))


def test_arith_on_tensors():
    matrix = "tensor<2x2xf16>"
    body = f"""
      %ones = arith.constant dense<1.0> : {matrix}
      %sum = arith.addf %x, %ones : {matrix}
      %picked = arith.select %condition, %sum, %x : {matrix}
      func.return %picked : {matrix}
    """
    call = program(f"%x: {matrix}, %condition: i1", body, matrix)
    x = tensor([[2048, 2050], [-1, -NAN]], np.float16)
    assert_same_bits(call(x, np.True_)[0].parts[0], np.float16([[2048, 2052], [0, NAN]]))
    assert_same_bits(call(x, np.False_)[0].parts[0], x.parts[0])


@pytest.mark.parametrize(
    ("literal", "value_type", "expected"),
    [
        ("1", "i1", np.True_),
        ("255", "i8", np.int8(-1)),
        ("-1.5", "bf16", np.uint16(0xBFC0)),
        ("dense<[true, false]>", "vector<2xi1>", np.array([True, False])),
        ("dense<-3>", "vector<2xindex>", np.int64([-3, -3])),
        ("dense<-0.0>", "tensor<f32>", np.array(-0.0, np.float32)),
        ("dense<[1, 255]>", "tensor<2xui8>", np.int8([1, -1])),
        ("dense<[0.5, -6.0]>", "tensor<2xf4E2M1FN>", np.int8([1, 15])),
    ],
)
def test_arith_constants(literal, value_type, expected):
    found = one_op(f"arith.constant {literal} : {value_type}", [], value_type)()
    assert_same_bits(found.parts[0] if "tensor" in value_type else found, expected)
