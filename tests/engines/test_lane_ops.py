"""Each op on scalars and vectors gives the oracle's bits and faults."""

from itertools import combinations, product

import numpy as np
import pytest
from ml_dtypes import bfloat16
from sampling import sampled
from support import (
    COMPILED,
    Faulted,
    agreed,
    assert_same_bits,
    fault_at,
    from_bits,
    kernel_for,
    lowered,
    on_every_backend,
    random_bits,
    with_one_nan,
)

from t81.dialects import det
from t81.dialects.det.lanewise import FLOAT_PREDICATES, INTEGER_PREDICATES
from t81.dialects.det.vectors import REDUCTION_KINDS, REDUCTION_ORDERS
from t81.runtime.conformance.corpus.data import edges
from t81.runtime.conformance.corpus.det.lanes import (
    FAULTING,
    TYPES,
    det_ops,
    mapping,
    operands,
    with_select,
)
from t81.runtime.dtypes import public_dtype


def in_forms(names, *forms):
    """The sample has each type in each form, and each of either on each back end."""

    # Scalar code hardly depends on the processor's features.
    cases = product(names, forms, COMPILED)
    kept = [case for case in cases if case[1:] != ("scalar", "cpu-portable")]
    return pytest.mark.parametrize(
        ("name", "form", "backend"), sampled(kept, lambda case: combinations(case, 2))
    )


def assert_form_agrees(name, ops, arguments, form, backend):
    reference = mapping(name, ops, "vector")
    expected = agreed(mapping(name, ops, form), *arguments, backends=[backend], reference=reference)
    assert not isinstance(expected, Faulted)


@in_forms(TYPES, "scalar", "vector", "loop")
def test_det_ops_on_edge_values(name, form, backend):
    ops = with_select(name, list(det_ops(name)))
    assert "vector<" in lowered(mapping(name, ops[:1], "loop"))
    assert_form_agrees(name, ops, operands(name), form, backend)


@in_forms(map(str, det.INTEGER_BITS), "scalar", "vector")
def test_divisions_and_shifts_that_do_not_fault(name, form, backend):
    a, b, c = operands(name)
    if name == "i1":
        a, b, c = np.zeros_like(a), np.ones_like(b), np.zeros_like(c)
    else:
        b[(b == 0) | ((b == -1) & (a == np.iinfo(a.dtype).min))] = 5
        c &= det.BITS[TYPES[name]] - 1
    divisions = [f"det.{each}" for each in det.DIVISIONS]
    divisions += ["arith.floordivsi", "arith.ceildivsi", "arith.ceildivui"]
    ops = [(f"{op} %a, %b : <{name}>", name) for op in divisions]
    ops += [(f"det.{op} %a, %c : <{name}>", name) for op in det.SHIFTS]
    assert_form_agrees(name, ops, (a, b, c), form, backend)


@in_forms(["i8", "i64"], "loop")
def test_divisions_and_shifts_by_constants_vectorize(name, form, backend):
    ops = [(f"det.constant 7 : <{name}>", name)]
    ops += [(f"det.{op} %a, %r0 : <{name}>", name) for op in FAULTING]
    assert "vector<" in lowered(mapping(name, ops, "loop"))
    assert_form_agrees(name, ops, operands(name), form, backend)


@pytest.mark.parametrize("mnemonic", FAULTING)
@pytest.mark.parametrize(("name", "form"), [("i1", "scalar"), ("i8", "vector"), ("i64", "loop")])
def test_division_and_shift_faults(mnemonic, name, form):
    """The result is never used, and the fault must still happen."""
    ops = [(f"det.xori %a, %a : <{name}>\n%unused = det.{mnemonic} %a, %b : <{name}>", name)]
    text, dtype = mapping(name, ops, form), public_dtype(name)
    fault = fault_at(text, "shift" if mnemonic in det.SHIFTS else "division", "%unused")
    width = det.BITS[TYPES[name]]
    outcomes = []
    for pair in product([0, -(1 << width - 1)], [0, -1, width - 1, width]):
        a, b = np.zeros(21, dtype), np.full(21, name != "i1" or mnemonic in det.DIVISIONS, dtype)
        a[12], b[12] = pair
        outcomes.append(agreed(text, a, b, a, backends=["cpu"]))
    assert {each for each in outcomes if isinstance(each, Faulted)} == {fault}


@pytest.mark.parametrize(
    ("name", "backend"), sampled(product(["f16", "bf16", "f32", "i16"], COMPILED))
)
def test_arith_ops(name, backend):
    if name == "i16":
        binary = ["addi", "subi", "muli", "andi", "ori", "xori", "minsi", "maxui"]
        compare, predicates = "cmpi", INTEGER_PREDICATES
        casts = {"extsi": "i64", "trunci": "i1", "sitofp": "f32", "index_cast": "index"}
        ops = []
    else:
        binary = ["addf", "subf", "mulf", "divf", "minimumf", "maximumf", "minnumf", "maxnumf"]
        compare, predicates = "cmpf", ("false", "true", *FLOAT_PREDICATES)
        casts = {"extf": "f64", "fptosi": "i8", "fptoui": "i32"}
        ops = [(f"arith.negf %a : <{name}>", name)]
    ops += [(f"arith.{op} %a, %b : <{name}>", name) for op in binary]
    ops += [(f"arith.{op} %a : <{name}> to <{to}>", to) for op, to in casts.items()]
    ops += [(f"arith.{compare} {each}, %a, %b : <{name}>", "i1") for each in predicates]
    ops += [(f"arith.select %r{len(ops) - 2}, %a, %c : <{name}>", name)]
    agreed(mapping(name, ops, "loop"), *(each[::5] for each in operands(name)), backends=[backend])


@on_every_backend
@pytest.mark.parametrize(("name", "dtype"), [("f16", np.float16), ("bf16", bfloat16)])
def test_16_bit_floats_convert_as_numpy_does(backend, name, dtype):
    def convert(op, source, target, x):
        ops = [(f"{op} %a : <{source}> to <{target}>", target)]
        kernel = kernel_for(mapping(source, ops, "vector", lanes=32), backend)
        padded = np.resize(x, -(-len(x) // 32) * 32)
        return kernel(padded, padded, padded)[: len(x)]

    halves = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    with np.errstate(all="ignore"):
        wide = with_one_nan(halves.astype(np.float32))
        ties = (wide[:-1] / np.float64(2) + wide[1:] / np.float64(2)).astype(np.float32)
        near = [(ties.view(np.int32) + step).view(np.float32) for step in (-1, 0, 1)]
        x = np.concatenate([wide, *near, edges("f32")])
        narrow = with_one_nan(x.astype(dtype))
    assert_same_bits(convert("det.extf", name, "f32", halves), wide)
    assert_same_bits(convert("det.truncf", "f32", name, x), narrow)


def on_vectors(name, lanes, ops):
    """A program that gives each `(op, result element, result lanes)` on two vectors."""
    vector = f"vector<{lanes}x{name}>"
    types = [f"memref<{count or 1}x{element}>" for _, element, count in ops]
    parameters = ", ".join(f"%{x}s: memref<{lanes}x{name}>" for x in "ab")
    lines = [
        f"func.func @main({parameters}) -> ({', '.join(types)}) {{",
        "%zero = det.constant 0 : index",
        *(f"%{x} = det.load %{x}s[%zero] : memref<{lanes}x{name}>, {vector}" for x in "ab"),
    ]
    for number, (op, element, count) in enumerate(ops):
        stored = f"vector<{count}x{element}>" if count else element
        lines += [
            f"%r{number} = {op.replace('<>', vector)}",
            f"%out{number} = det.alloc() : {types[number]}",
            f"det.store %r{number}, %out{number}[%zero] : {types[number]}, {stored}",
        ]
    names = ", ".join(f"%out{number}" for number in range(len(ops)))
    return "\n".join([*lines, f"return {names} : {', '.join(types)}", "}"])


LANES = {"i1": 5, "i8": 33, "i32": 3, "index": 6, "bf16": 3, "f32": 11, "f64": 2}


@pytest.mark.parametrize(("name", "backend"), sampled(product(LANES, COMPILED)))
def test_ops_across_lanes(name, backend):
    lanes = LANES[name]
    rng = np.random.default_rng(1)
    picks = rng.integers(0, 2 * lanes, lanes + 2).tolist()
    ops = [
        (f"det.extract %a[{lanes - 1}] : <>", name, None),
        (f"det.broadcast %r0 : vector<5x{name}>", name, 5),
        (f"det.shuffle %a, %b {picks} : <>", name, len(picks)),
        (f"det.shuffle %a, %b [{lanes}] : <>", name, 1),
    ]
    ops += [
        (f"det.reduce {kind} {order} %a : <>", name, None)
        for kind, order in product(REDUCTION_KINDS, REDUCTION_ORDERS)
        if TYPES[name] in det.ARITHMETIC_OPS[kind].ELEMENTS
    ]
    text, (values, _, _) = on_vectors(name, lanes, ops), operands(name)
    for _ in range(30):
        agreed(text, *rng.choice(values, (2, lanes)), backends=[backend])
        ordinary = rng.normal(0, 50, (2, lanes)).astype(np.float32).astype(values.dtype)
        agreed(text, *ordinary, backends=[backend])


@pytest.mark.parametrize("lanes", [2, 6, 32, 50, 98])
def test_byte_ops_at_any_length(lanes):
    rng = np.random.default_rng(2)
    words = f"vector<{lanes}xi16>"
    ops = [
        ("det.pair_dot %a, %b : <>", "i16", lanes // 2),
        (f"det.lookup %a {rng.integers(-128, 128, 16).tolist()} : <>", "i8", lanes),
        (f"det.bitcast %a : <> to vector<{lanes // 2}xi16>", "i16", lanes // 2),
    ]
    for name, each in (
        ("i8", ops),
        ("i16", [(f"det.pair_dot %a, %b : {words}", "i32", lanes // 2)]),
    ):
        text, values = on_vectors(name, lanes, each), edges(name)
        for value in values:
            agreed(text, np.full(lanes, value), np.full(lanes, values.min()))
            agreed(text, np.full(lanes, value), np.full(lanes, values.max()))
            agreed(text, *random_bits(rng, (2, lanes), values.dtype))


@pytest.mark.parametrize("lanes", [1, 7, 32])
def test_quad_dots(lanes):
    ops = [
        (f"det.quad_dot {kind} %a, %b, %a : <>", "i32", lanes) for kind in ("signed", "unsigned")
    ]
    a, b = random_bits(np.random.default_rng(3), (2, lanes), np.dtype(np.int32))
    a[0] = b[0] = 0x7F808080
    found = kernel_for(on_vectors("i32", lanes, ops))(a, b)
    for sums, kind in zip(found, (np.int8, np.uint8), strict=True):
        products = a.view(kind).astype(np.int32) * b.view(np.int8)
        assert_same_bits(sums, a + products.reshape(-1, 4).sum(1, np.int32))
    agreed(on_vectors("i32", lanes, ops), a, b)


# Each takes %v to %end without arithmetic.
MOVES = {
    "select": "%end = det.select %yes, %v, %one : f32",
    "lanes": """%all = det.broadcast %v : vector<3xf32>
        %turned = det.shuffle %all, %all [4, 0] : vector<3xf32>
        %end = det.extract %turned[1] : vector<2xf32>""",
    "scratch": """%zero = det.constant 0 : index
        %scratch = det.alloc() : memref<1x1xf32>
        %flat = det.view %scratch() : memref<1x1xf32> to memref<1xf32>
        det.store %v, %flat[%zero] : memref<1xf32>
        %end = det.load %scratch[%zero, %zero] : memref<1x1xf32>""",
    "for": """%end, %other = det.for %i < %n carry(%p = %one : f32, %q = %v : f32) {
          det.yield %q, %p : f32, f32
        }""",
    "if": """%end = scf.if %yes -> (f32) { scf.yield %v : f32 } else { scf.yield %one : f32 }""",
    "while": """%no = det.xori %yes, %yes : i1
        %end = scf.while (%w = %v) : (f32) -> f32 { scf.condition(%no) %w : f32 } do {
        ^bb0(%u: f32):
          scf.yield %u : f32
        }""",
    "call": "%end = func.call @same(%v) : (f32) -> f32",
    "bitcast": """%bits = det.bitcast %v : f32 to i32
        %end = det.bitcast %bits : i32 to f32""",
}


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("source", ["det.select %yes, %x, %one", "det.mulf %x, %one"])
def test_moves_keep_a_nan_and_arithmetic_gives_the_one_nan(move, source):
    text = f"""
    func.func private @same(%x: f32) -> f32 {{ return %x : f32 }}
    func.func @main(%x: f32, %yes: i1, %n: index) -> f32 {{
      %one = det.constant 1.0 : f32
      %v = {source} : f32
      {MOVES[move]}
      return %end : f32
    }}"""
    signalling = from_bits(0xFF800123, np.float32)
    expected = np.float32(np.nan) if "mulf" in source else signalling
    assert_same_bits(agreed(text, signalling, True, 3).results, expected)


def test_a_product_is_not_fused_with_a_sum():
    ops = [(f"det.{op} : <f32>", "f32") for op in ("mulf %a, %a", "subf %r0, %b")]
    a = np.float32(1) + np.arange(21, dtype=np.float32) / 8191
    differences = agreed(mapping("f32", ops, "loop"), a, a * a, a).results[1]
    assert_same_bits(differences, np.zeros(21, np.float32))


@pytest.mark.parametrize(
    ("name", "value", "wide"), [("i1", True, 1), ("i8", -2, 254), ("i64", -2, -2)]
)
def test_an_unsigned_index_cast_widens_with_zeros(name, value, wide):
    text = f"""func.func @main(%x: {name}) -> (index, i16) {{
      %wide = arith.index_castui %x : {name} to index
      %narrow = arith.index_castui %wide : index to i16
      return %wide, %narrow : index, i16
    }}"""
    assert_same_bits(agreed(text, value).results, (np.int64(wide), np.int16(wide)))
