"""Products of few rows or few columns, which take other loops than large ones."""

import re

import numpy as np
import pytest
from ml_dtypes import bfloat16
from support import agreed, assert_same_bits, awkward_floats, lowered, random_bits, random_mx

from t81.arrays import Fault, ace, matmul, quantize, trit
from t81.runtime.conformance.corpus.det.contractions import arguments, contraction

# M, K and N, on both sides of eight lines, of a panel, of a run of blocks and of a task.
SHAPES = [(1, 70, 2081), (8, 33, 65), (9, 33, 9), (32, 1, 8), (67, 291, 1), (65, 0, 3), (0, 5, 3)]


@pytest.mark.parametrize("order", ["CC", "CF", "FC", "FF"])
def test_bytes_give_numpys_product_in_any_layout(order):
    rng = np.random.default_rng(0)
    for rows, depth, columns in SHAPES:
        a = np.asarray(random_bits(rng, (rows, depth), np.uint8), order=order[0])
        b = np.asarray(random_bits(rng, (depth, columns), np.int8), order=order[1])
        found = ace.matmul(a, b)
        assert found.flags.c_contiguous
        assert_same_bits(found, a.astype(np.int32) @ b)
        assert_same_bits(ace.matmul(a, b[:, 0]), a.astype(np.int32) @ b[:, 0])


def test_ternary_columns_give_numpys_product():
    rng = np.random.default_rng(1)
    for rows, depth, columns in SHAPES:
        a = random_bits(rng, (rows, depth), np.int8)
        w = rng.integers(-1, 2, (columns, depth), np.int8)
        assert_same_bits(trit.matmul(a, trit.pack(w).T), a.astype(np.int32) @ w.T)


@pytest.mark.parametrize(
    ("rows", "columns", "is_taken_apart"), [(1, 1, False), (31, 3, False), (32, 8, True)]
)
def test_a_ternary_weight_is_taken_apart_only_for_many_rows(rows, columns, is_taken_apart):
    sides = f"memref<2x{rows}x?xi8>", f"memref<2x{columns}x?xi8>"
    result = f"memref<2x{rows}x{columns}xi32>"
    text = f"""
    func.func @main(%a: {sides[0]}, %b: {sides[1]}) -> {result} {{
      %c = det.contract wrap 4 (i8, i2) %a, %b : {", ".join(sides)} to {result}
      return %c : {result}
    }}"""
    assert bool(re.search(r"det\.store .* memref<[^>]*xi8>", lowered(text))) == is_taken_apart


@pytest.mark.parametrize("spoiled", [0, 0.002, 1])
def test_bf16_on_both_sides_of_the_guard(spoiled):
    rng = np.random.default_rng(2)

    def matrix(*shape):
        plain = rng.standard_normal(shape).astype(bfloat16)
        return np.where(rng.random(shape) < spoiled, awkward_floats(rng, shape, bfloat16), plain)

    for rows, depth, columns in SHAPES:
        a, b = matrix(rows, depth), matrix(depth, columns)
        expected = ace.matmul(a, b, backend="oracle")
        assert_same_bits(ace.matmul(a, b), expected)
        assert_same_bits(ace.matmul(a, np.asfortranarray(b)), expected)


@pytest.mark.parametrize(("rows", "columns"), [(2, 35), (35, 2)])
def test_a_subnormal_bf16_counts_as_zero(rows, columns):
    tiny, huge = bfloat16(2.0**-127), bfloat16(2.0**60)
    for left, right in ((tiny, huge), (huge, tiny)):
        found = ace.matmul(np.full((rows, 4), left), np.full((4, columns), right))
        assert_same_bits(found, np.zeros((rows, columns), np.float32))


@pytest.mark.parametrize("multiply", [matmul, ace.matmul])
@pytest.mark.parametrize("rows", [1, 5])
def test_each_stretch_of_a_deep_product_takes_its_own_path(multiply, rows):
    """Each row and column has one extreme block, and the deepest lie in a second slab."""
    rng, depth = np.random.default_rng(6), 4096 + 640
    for factor in (2.0**-120, 2.0**100, np.nan):
        x, w = (rng.standard_normal((lines, depth), np.float32) for lines in (rows, 2))
        for line, start in zip((*x, *w), rng.permutation(range(0, depth, 672)), strict=False):
            line[start : start + 32] *= factor
        w[1, -32:] *= factor
        a, b = quantize(x * 2.0**-3, "mxint8"), quantize(w, "mxint8").T
        assert_same_bits(multiply(a, b), multiply(a, b, backend="oracle"))


def test_a_batch_of_few_columns_resumes_from_its_start():
    given = arguments(np.random.default_rng(3), "fuse", "f16", "f32", (2, 35, 2, 3))
    agreed(contraction("fuse", 1, "f16", "f32"), *given, backends=["cpu-portable"])


def test_a_tall_product_of_block_formats():
    lhs, rhs = "!mx.tensor<?x?xmxint8, axis = 1>", "!mx.tensor<?x3xmxfp4, axis = 0>"
    text = f"""
    func.func @main(%a: {lhs}, %b: {rhs}) -> tensor<?x3xf32> {{
      %c = mx.matmul %a, %b : {lhs}, {rhs} -> tensor<?x3xf32>
      return %c : tensor<?x3xf32>
    }}"""
    rng = np.random.default_rng(4)
    for rows, depth, other_depth in ((70, 65, 65), (1, 32, 32), (0, 8, 8), (4, 0, 0), (4, 8, 9)):
        a, b = random_mx(rng, "mxint8", (rows, depth)), random_mx(rng, "mxfp4", (3, other_depth))
        agreed(text, a, b.T, backends=["cpu"])


def test_a_tall_product_names_formats_that_do_not_pair_in_the_callers_order():
    rng = np.random.default_rng(5)
    a, b = random_mx(rng, "mxfp4", (70, 32)), random_mx(rng, "nvfp4", (2, 32)).T
    for multiply in (matmul, ace.matmul):
        with pytest.raises(Fault, match="blocks of 32 on both sides, found mxfp4 and nvfp4"):
            multiply(a, b)
