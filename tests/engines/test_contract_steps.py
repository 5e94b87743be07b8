"""`det.contract` with each step, group and arithmetic, on the oracle and compiled."""

import numpy as np
import pytest
from sampling import sampled
from support import agreed, fault_at, kernel_for

from t81.runtime import ProgramError
from t81.runtime.conformance.corpus.det.contractions import arguments, contraction

CASES = [
    ("round", 1, "mxfp4", "mxint8", None, "cpu"),
    ("round", 2, "mxint8", "mxfp4", "i32", "cpu"),
    ("round", 4, "mxfp6_e2m3", "mxfp4", "i32", "cpu-portable"),
    ("round", 8, "mxfp4", "mxfp4", "i16", "cpu-portable"),
    ("round", 16, "mxfp4", "mxint8", "i16", "cpu"),
    ("round", 32, "mxfp6_e3m2", "mxfp4", "f64", "cpu"),
    ("round", 2, "mxfp8_e5m2", "mxfp8_e5m2", "f64x2", "cpu"),
    ("round", 2, "mxfp8_e4m3", "mxfp8_e4m3", "i32x2", "cpu"),
    ("round", 8, "mxfp8_e4m3", "mxfp4", "i32x2", "cpu"),
    ("round", 32, "mxfp8_e4m3", "mxfp8_e4m3", "f64", "cpu"),
    ("round", 16, "mxfp6_e2m3", "mxfp4", "i8", "cpu"),
    ("flush", 4, "mxint8", "mxint8", "i8", "cpu"),
    ("wrap", 4, "u8", "u8", "i8", "cpu"),
    ("round", 8, "nvfp4", "nvfp4", "f64", "cpu"),
    ("flush", 4, "mxint8", "mxint8", None, "cpu"),
    ("flush", 4, "mxfp8_e4m3", "mxfp8_e4m3", None, "cpu-portable"),
    ("flush", 4, "mxfp8_e5m2", "mxfp8_e5m2", None, "cpu"),
    ("flush", 32, "mxfp6_e2m3", "mxfp6_e2m3", None, "cpu"),
    ("wrap", 4, "u8", "i8", None, "cpu"),
    ("wrap", 1, "i8", "u8", None, "cpu-portable"),
    ("wrap", 32, "u8", "u8", None, "cpu"),
    ("fuse", 1, "f32", "bf16", "f32", "cpu"),
    ("pair", 2, "bf16", "bf16", None, "cpu"),
    ("fuse", 1, "f16", "f32", None, "cpu-portable"),
]


def traits(case):
    step, group, lhs, rhs, arithmetic, backend = case
    return {step, ("arithmetic", arithmetic), group, lhs, rhs, backend}


@pytest.mark.parametrize(
    ("step", "group", "lhs", "rhs", "arithmetic", "backend"), sampled(CASES, traits)
)
def test_steps_groups_and_arithmetics(step, group, lhs, rhs, arithmetic, backend):
    rng, text = np.random.default_rng(0), contraction(step, group, lhs, rhs, arithmetic)
    # The second range of scales puts terms on both sides of the least normal f32.
    for options in ({}, {"scales": range(54, 66)}, {"scales": range(256), "finite": False}):
        for sizes in ((2, 2, 2, 19), (1, 13, 3, 9), (1, 5, 0, 2)):
            agreed(text, *arguments(rng, step, lhs, rhs, sizes, **options), backends=[backend])


@pytest.mark.parametrize(
    ("step", "lhs", "rhs", "rows", "columns", "backend"),
    [
        ("fuse", "f16", "f32", 12, 16, "cpu"),
        ("fuse", "f32", "bf16", 7, 5, "cpu-portable"),
        ("wrap", "u8", "i8", 4, 19, "cpu"),
    ],
)
def test_small_static_results(step, lhs, rhs, rows, columns, backend):
    rng, sizes = np.random.default_rng(2), (1, rows, columns)
    text = contraction(step, 1, lhs, rhs, sizes=sizes)
    for blocks in (0, 1):
        agreed(
            text, *arguments(rng, step, lhs, rhs, (1, rows, blocks, columns)), backends=[backend]
        )


def test_sizes_that_disagree_are_a_shape_fault():
    text = contraction("flush", 4, "mxint8", "mxint8")
    given = arguments(np.random.default_rng(1), "flush", "mxint8", "mxint8", (2, 2, 2, 2))
    for number, array in enumerate(given):
        for dim in range(3):
            cut = [*given[:number], array.take([0], dim), *given[number + 1 :]]
            assert agreed(text, *cut, backends=["cpu"]) == fault_at(text, "shape", "%c =")


def test_an_arithmetic_that_is_not_exact_is_refused():
    with pytest.raises(ProgramError, match=r"test.mlir:3:7: .* i32x2 or f64, found i32"):
        kernel_for(contraction("round", 32, "mxfp8_e4m3", "mxfp4", "i32"))
