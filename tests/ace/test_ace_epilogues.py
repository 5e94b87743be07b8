"""Each step of an epilogue, against Python's integers and fractions."""

import math
import operator
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from oracle_fractions import nearest
from support import assert_same_bits, from_bits, kernel_for, random_bits, random_mx

from t81.arrays import Fault, ace

ROWS, COLUMNS = 5, 19
TYPES = {"int32": "i32", "int16": "i16", "uint16": "ui16", "int8": "i8", "uint8": "ui8"}
TYPES |= {"float32": "f32", "float16": "f16"}
INTEGERS = np.int32([0, 1, -1, 2, -2, 3, -3, 6, -6, 10, 2**30, -(2**30), 2**31 - 1, -(2**31)])
FLOATS = np.float32([0, -0.0, 1, -1.5, 0.1, 1e-40, -3e38, 65520, 2049, np.inf, -np.inf, -np.nan])
NAN = from_bits(0x7FC00000, np.float32)

on_both = pytest.mark.parametrize("backend", ["oracle", "cpu"])
for_both_accumulators = pytest.mark.parametrize("pool", [INTEGERS, FLOATS], ids=["i32", "f32"])


def run_step(backend, step, x, *values, options="", dtype=None):
    def type_of(value, dtype=None):
        element = TYPES[np.dtype(dtype or value.dtype).name]
        return f"tensor<{'?x' * value.ndim}{element}>" if value.ndim else element

    names, types = [f"%v{n}" for n in range(len(values))], [type_of(value) for value in values]
    arguments = "".join(f", {name}: {each}" for name, each in zip(names, types, strict=True))
    operands = f"({', '.join(names)} : {', '.join(types)})" if values else ""
    source, result = type_of(x), type_of(x, dtype)
    text = f"""func.func @main(%x: {source}{arguments}) -> {result} {{
      %y = ace.epilogue "{step}" %x {operands} {{{options}}} : {source} -> {result}
      func.return %y : {result}
    }}"""
    return kernel_for(text, backend)(x, *values)


def each_element(rule, dtype, *operands):
    arrays = np.broadcast_arrays(*operands)
    results = [rule(*(array.item(n) for array in arrays)) for n in range(arrays[0].size)]
    if np.dtype(dtype).kind == "f":
        results = [NAN if math.isnan(each) else each for each in results]
        return np.array(results, dtype).reshape(arrays[0].shape)
    modulus = 1 << 8 * np.dtype(dtype).itemsize
    return from_bits([each % modulus for each in results], dtype).reshape(arrays[0].shape)


def rounded(operation):
    def rule(x, v):
        rough = operation(x, v)
        if isinstance(rough, int) or rough == 0 or not math.isfinite(rough):
            return rough
        return float(nearest(operation(Fraction(x), Fraction(v)), np.float32))

    return rule


def picked(choose):
    def rule(x, v):
        numbers = [each for each in (x, v) if not math.isnan(each)]
        return choose(numbers, key=lambda each: (each, math.copysign(1, each)), default=math.nan)

    return rule


add, sub, mul = map(rounded, (operator.add, operator.sub, operator.mul))
BINARY = {
    "add": add,
    "mul": mul,
    "min": picked(min),
    "max": picked(max),
    "sub": lambda x, v: sub(v, x),
    "sub_f": sub,
}


@on_both
@for_both_accumulators
@pytest.mark.parametrize("step", BINARY)
def test_every_pair_of_values(step, pool, backend):
    x = np.tile(pool, (len(pool), 1))
    found = run_step(backend, step, x, pool, options='along = "rows"')
    assert_same_bits(found, each_element(BINARY[step], pool.dtype, x, pool[:, None]))


@on_both
def test_scalars_and_columns_in_a_batch(backend):
    rng = np.random.default_rng(0)
    x, v = random_bits(rng, (2, ROWS, COLUMNS), np.int32), random_bits(rng, COLUMNS, np.int32)
    found = run_step(backend, "sub", x, v, options='along = "columns"')
    assert_same_bits(found, each_element(BINARY["sub"], np.int32, x, v))
    assert_same_bits(run_step(backend, "mul", x, v[0]), each_element(mul, np.int32, x, v[0]))


@on_both
@for_both_accumulators
def test_leaky_relu(pool, backend):
    for slope in pool:
        expected = each_element(lambda x, v: x if x > 0 else mul(x, v), pool.dtype, pool, slope)
        assert_same_bits(run_step(backend, "leaky_relu", pool[None], slope), expected[None])


@on_both
@for_both_accumulators
def test_row_and_column_products(pool, backend):
    # The last accumulator cancels 0.1 × 0.1 only if that product is rounded first.
    starts = np.append(pool, -pool[4] * pool[4])
    x = np.broadcast_to(starts[:, None, None], (len(starts), len(pool), len(pool)))
    expected = each_element(lambda x, r, c: add(x, mul(r, c)), pool.dtype, x, pool[:, None], pool)
    assert_same_bits(run_step(backend, "add_row_col_products", x, pool, pool), expected)


@on_both
@pytest.mark.parametrize(
    ("dtype", "transposed", "batch"),
    [("int8", False, ()), ("uint8", True, (2,)), ("uint16", False, (2,)), ("float16", True, ())],
)
def test_a_matrix_is_widened_and_added(dtype, transposed, batch, backend):
    rng = np.random.default_rng(1)
    x = rng.choice(FLOATS if dtype == "float16" else INTEGERS, (2, ROWS, COLUMNS))
    u = random_bits(rng, (*batch, ROWS, COLUMNS), dtype)
    given, options = (u.swapaxes(-2, -1), "transposed") if transposed else (u, "")
    found = run_step(backend, "add_unicast", x, given, options=options)
    assert_same_bits(found, each_element(add, x.dtype, x, u))


def to_nearest(exact, ties):
    below, above = math.floor(exact), math.ceil(exact)
    preference = {
        "zero": abs,
        "away": lambda n: -abs(n),
        "minus_inf": lambda n: n,
        "plus_inf": lambda n: -n,
        "even": lambda n: n % 2,
        "odd": lambda n: 1 - n % 2,
    }[ties]
    return min(below, above, key=lambda n: (abs(n - exact), preference(n)))


@pytest.mark.parametrize("ties", ["zero", "away", "minus_inf", "plus_inf", "even", "odd"])
@pytest.mark.parametrize(
    ("shift", "backend"), [(0, "oracle"), (1, "oracle"), (31, "oracle"), (2, "cpu")]
)
def test_rounding_steps(shift, ties, backend):
    x, options = np.append(INTEGERS, INTEGERS * 2)[None], f'shift = {shift}, ties = "{ties}"'

    def scaled_by(factor):
        return each_element(lambda x: to_nearest(x * factor / 2**shift, ties), np.int32, x)

    found = run_step(backend, "rounding_shift_right", x, options=options)
    assert_same_bits(found, scaled_by(Fraction(1)))
    for multiplier in INTEGERS:
        found = run_step(backend, "q_scale", x, multiplier, options=options)
        assert_same_bits(found, scaled_by(Fraction(int(multiplier), 2**31)))


@on_both
@pytest.mark.parametrize("shift", [0, 31])
def test_shift_left(shift, backend):
    found = run_step(backend, "shift_left", INTEGERS[None], options=f"shift = {shift}")
    assert_same_bits(found, each_element(lambda x: x << shift, np.int32, INTEGERS[None]))


@on_both
def test_stores(backend):
    def half(x):
        return nearest(x, np.float16) if x and math.isfinite(x) else x

    x = random_bits(np.random.default_rng(2), (ROWS, COLUMNS), np.int32)
    found = run_step(backend, "store", x, options="transposed", dtype=np.int8)
    assert_same_bits(found, each_element(int, np.int8, x.T))
    found = run_step(backend, "store", FLOATS[None], dtype=np.float16)
    assert_same_bits(found, each_element(half, np.float16, FLOATS[None]))
    assert_same_bits(run_step(backend, "store", FLOATS[None]), FLOATS[None])


@on_both
def test_a_quantized_layer(backend):
    rng = np.random.default_rng(3)
    a, b = random_bits(rng, (2, ROWS, 37), np.uint8), random_bits(rng, (37, COLUMNS), np.int8)
    bias, multiplier = rng.integers(-9999, 9999, ROWS, np.int32), 1_518_500_250
    steps = [
        ace.Step("add", bias, along="rows"),
        ace.Step("q_scale", multiplier, shift=9, ties="away"),
        ace.Step("max", 0),
        ace.Step("min", 255),
        ace.Step("store", dtype=np.uint8, transposed=True),
    ]

    def rule(x, v):
        return min(max(to_nearest(Fraction((x + v) * multiplier, 2**40), "away"), 0), 255)

    expected = each_element(rule, np.uint8, a.astype(int) @ b, bias[:, None]).swapaxes(1, 2)
    assert_same_bits(ace.matmul(a, b, epilogue=steps, backend=backend), expected)


@on_both
def test_steps_after_a_product_of_block_formats(backend):
    rng = np.random.default_rng(4)
    a, b = random_mx(rng, "mxfp4", (ROWS, 40)), random_mx(rng, "mxfp8_e4m3", (40, COLUMNS), 0)
    residual = rng.normal(size=(ROWS, COLUMNS)).astype(np.float16)
    steps = [ace.Step("mul", 0.25), ace.Step("add_unicast", residual)]
    product = ace.matmul(a, b, backend="oracle")
    expected = each_element(lambda x, u: add(mul(x, 0.25), u), np.float32, product, residual)
    assert_same_bits(ace.matmul(a, b, epilogue=steps, backend=backend), expected)


@on_both
def test_a_vector_of_another_length(backend):
    with pytest.raises(Fault) as raised:
        run_step(backend, "add", np.zeros((3, 4), np.int32), INTEGERS[:4], options='along = "rows"')
    assert raised.value.kind == "shape"


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (ace.Step("relu"), "expected a step among add, "),
        (ace.Step("add"), "expected 1 values, found 0"),
        (ace.Step("shift_left", shift=1), "expected elements of i32"),
        (ace.Step("add", np.ones(2, np.float32)), "or a vector with it, found tensor"),
        (ace.Step("store", dtype=np.int8), "expected elements of f32 or f16"),
    ],
)
def test_steps_that_do_not_fit(step, message):
    square = np.ones((2, 2), ml_dtypes.bfloat16)
    with pytest.raises(ValueError, match=message):
        ace.matmul(square, square, epilogue=[step])
