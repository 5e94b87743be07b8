"""Compiled matrix products and the ways out of the accumulator, against the oracle."""

import numpy as np
import pytest
from pto_support import check_kernel
from support import COMPILED

from t81.runtime.conformance.corpus.pto.move_kernels import (
    ACC,
    ND,
    NZ,
    ZN,
    ZZ,
    Late,
    MoveKernel,
)
from t81.runtime.conformance.corpus.pto.products import RELU, numbers, product, quant_words


@pytest.mark.parametrize("backend", COMPILED)
@pytest.mark.parametrize("element", ["bf16", "f32", "i8"])
def test_products_of_one_element_size(element, backend):
    k = MoveKernel("cube")
    product(k, "tmatmul.acc", element, (32, 64, 32))
    if backend == "cpu":
        product(k, "tmatmul.bias", element, (32, 64, 32), (Late(19), Late(37), Late(21)))
    check_kernel(k, backend)


def test_products_of_other_types_and_extents():
    k = MoveKernel("cube", "a5")
    product(k, "tgemv.bias", "f16", (16, 32, 32), (1, 31, 20))
    product(k, "tmatmul.acc", "f8E4M3FN f8E5M2", (16, 32, 32), (16, Late(0), 16))
    product(k, "tmatmul", "!pto.hif8", (16, 32, 32), (6, 32, 16))
    for mode in ("even", "away"):
        tf32 = f"tf32_mode = #pto<tf32_mode round_{mode}>"
        product(k, "tmatmul", "f32", (16, 16, 16), options=tf32, layout=NZ)
    check_kernel(k)


@pytest.mark.parametrize(
    ("mnemonic", "elements", "valid"),
    [
        ("tmatmul.mx.bias", "f8E4M3FN f8E5M2", (Late(13), Late(45), Late(19))),
        ("tmatmul.mx", "!pto.f4E1M2x2 !pto.f4E2M1x2", (16, 50, 32)),
    ],
)
def test_scaled_products(mnemonic, elements, valid):
    k = MoveKernel("cube", "a5")
    product(k, mnemonic, elements, (16, 64, 32), valid)
    check_kernel(k)


@pytest.mark.parametrize(("element", "shape"), [("bf16", (32, 32)), ("i8", (64, 32))])
def test_right_tiles_that_share_their_bytes(element, shape):
    """With the same size of element the boxes are stored by rows, and otherwise as written."""
    k = MoveKernel("cube")
    source = k.loaded("mat", "bf16", numbers(k, "bf16", (96, 32)), ZN)
    for row, cols, at in ((16, 16, 0), (Late(35), 32, 512)):
        right = k.tile("right", "bf16", (48, cols), ZN, at=at)
        k.op("textract", [source, k.number(row), k.number(0)], right)
    left = k.loaded("left", element, numbers(k, element, (16, shape[0])), ZZ)
    summed = "i32" if element == "i8" else "f32"
    acc = k.tile("acc", summed, (16, shape[1]), ACC)
    k.op("tmatmul", [left, k.tile("right", element, shape, ZN, at=0)], acc)
    k.keep(acc, summed, (16, shape[1]))
    check_kernel(k)


@pytest.mark.parametrize(
    ("element", "targets"),
    [("f16", ["f16", "bf16", "f32", "i8", "f8E4M3FN"]), ("i8", ["i16", "f16", "ui8", "i32"])],
)
def test_leaving_the_accumulator(element, targets):
    k, shape = MoveKernel("cube", "a5"), (16, 32)
    acc = product(k, "tmatmul", element, (16, 32, 32))
    per_column = k.loaded("scaling", "ui64", quant_words(k, 32)[None], ND)
    for number, target in enumerate(targets):
        relu, no_relu = (RELU, "") if number % 2 else ("", RELU)
        word = k.parameter("i64", int(quant_words(k, 1).view(np.int64)[0]))
        k.keep(acc, target, shape, relu)
        k.keep(acc, target, shape, no_relu, f", {word.name} : i64")
        k.keep(acc, target, shape, relu, f" fp {per_column.name} : {per_column.type}")
    k.keep(acc, targets[0], shape, "atomicType = #pto<atomic_type atomic_add>")
    check_kernel(k)


def test_from_the_accumulator_to_mat():
    k = MoveKernel("cube")
    acc = product(k, "tmatmul", "f16", (32, 16, 32))
    k.op("tmov", [acc], k.tile("mat", "f16", (32, 32), NZ), RELU)
    k.op("textract", [acc, k.number(16), k.number(Late(3))], k.tile("mat", "bf16", (16, 16), NZ))
    k.op("tinsert", [acc, k.number(Late(5)), k.number(16)], k.tile("mat", "f16", (48, 48), NZ))
    k.surround("mat")
    check_kernel(k)


def test_between_the_cube_and_the_vector_cores():
    k, shape = MoveKernel("", "a5"), (16, 32)
    modes = ("single_mode_vec0", "single_mode_vec1", "dual_mode_split_m", "dual_mode_split_n")
    targets = [k.tile("vec", "f16", shape) for _ in range(len(modes) + 2)]
    shared = k.tile("mat", "f16", (32, 32), NZ)
    with k.region("pto.section.cube"):
        k.lines += [f"pto.wait_intra_block <PIPE_MTE1>, {core}" for core in (0, 16)]
        left, right = k.tile("left", "f16", (32, 32), ZZ), k.tile("right", "f16", (32, 32), ZN)
        k.op("tmov", [shared], left)
        k.op("tmov", [shared], right)
        k.op("tmatmul", [left, right], k.tile("acc", "f32", (32, 32), ACC))
        acc = k.tile("acc", "f32", (32, 32), ACC, (Late(15), Late(27)), at=0)
        options = [f"accToVecMode = #pto.acc_to_vec_mode<{mode}>" for mode in modes]
        for target, option in zip(targets, options, strict=False):
            k.op("tmov", [acc], target, option)
        k.op("textract", [acc, k.number(9), k.number(0)], targets[-2], options[3])
        k.op("tinsert", [acc, k.number(1), k.number(4)], targets[-1], options[2])
        k.lines += [f"pto.set_intra_block <PIPE_FIX>, {core}" for core in (1, 17)]
    with k.region("pto.section.vector"):
        core = k.define("pto.get_subblock_idx", "i64")
        for number in range(2):
            is_mine = k.define(
                f"arith.cmpi eq, {core.name}, {k.number(number, 'i64').name} : i64", ""
            )
            with k.region(f"scf.if {is_mine.name}"):
                half = k.loaded("vec", "f16", k.rng.standard_normal(shape).astype(np.float16))
                k.op("tinsert", [half, k.number(16 * number), k.number(0)], shared)
                k.lines += [
                    "pto.set_intra_block <PIPE_MTE3>, 0",
                    "pto.wait_intra_block <PIPE_MTE3>, 1",
                ]
                for target in targets:
                    k.keep(target, "f16", shape)
    check_kernel(k)
