"""The paths that compiled vector ops take only on some data or some widths, against the oracle."""

import numpy as np
from pto_support import run

from t81.runtime.conformance.corpus.pto.move_kernels import Late
from t81.runtime.conformance.corpus.pto.vector_kernels import (
    Geometry,
    Trial,
    VectorKernel,
    among,
    tame,
)


def assert_agrees(kernel):
    expected, found = (
        run(kernel.text(), *kernel.arguments, backend=backend) for backend in ("oracle", "cpu")
    )
    for want, got in zip(expected, found, strict=True):
        assert np.asarray(got).tobytes() == np.asarray(want).tobytes()


def check(write, geometry):
    k = VectorKernel("a5")
    k.add(Trial(write, (), geometry))
    k.enclose()
    assert_agrees(k)


def holding(numbers):
    return lambda rng, element, count: np.resize(np.float32(numbers), count)


def test_exp_is_skipped_only_where_every_lane_is_zero():
    rows = np.repeat([-np.inf, -104.01, -104, -103.97, np.nan, -np.inf], 32)
    rows[-3] = -1

    def write(k):
        k.emit("texp", [k.source("f32", holding(rows))], k.result("f32"))

    check(write, Geometry((6, 32)))


def test_fmod_takes_enough_steps_for_each_gap_between_exponents():
    gaps = np.repeat([-30, 0, 19, 20, 21, 39, 40, 41, 59, 60, 100, 239, 240, 259, 260, 275], 32)
    rng = np.random.default_rng(0)
    low = np.minimum(-gaps // 2, 127 - gaps)
    a, b = (np.ldexp(rng.uniform(1, 1.99, gaps.size), each) for each in (low + gaps, low))

    def write(k):
        k.emit("tfmod", [k.source("f32", holding(each)) for each in (a, b)], k.result("f32"))

    check(write, Geometry((16, 32)))


def test_sorts_of_runs_with_no_tie_and_with_one():
    numbers = tame(np.random.default_rng(0), "f32", 128)
    numbers[[70, 90]] = numbers[66]

    def write(k):
        ins = [k.source("f32", holding(numbers)), k.source("ui32", among(0, 1, -1))]
        k.emit("tsort32", ins, k.result("f32", shape=(2, 128), valid=None))

    check(write, Geometry((2, 64), (2, Late(45))))


def test_rows_whose_last_line_overlaps():
    def write(k):
        for cols in (Late(7), Late(9), 33):
            view, tile = k.view("f32", (3, cols)), k.plain("f32", (3, 64), tame, valid=(3, cols))
            k.op("tstore", [tile], view, "atomicType = #pto<atomic_type atomic_add>")
            k.op("tload", [k.view("f32", (3, cols))], k.plain("f32", (3, 64), valid=(3, cols)))

    check(write, Geometry((3, 64)))
