"""Compiled loads, stores and moves, against the oracle. Noise has NaNs of every payload."""

import numpy as np
import pytest
from pto_support import agreed_fault, check_kernel
from support import COMPILED, random_bits

from t81.runtime.conformance.corpus.pto.move_kernels import DN, ND, NN, NZ, ZZ, Late, MoveKernel
from t81.runtime.conformance.corpus.pto.moves import (
    ATOMIC,
    MAT_TRANSFERS,
    VEC_TRANSFERS,
    transfer_kernel,
)


@pytest.mark.parametrize(
    ("memory", "transfers", "backends"),
    [("vec", VEC_TRANSFERS, ["cpu"]), ("mat", MAT_TRANSFERS, COMPILED)],
)
def test_loads_and_stores(memory, transfers, backends):
    k = transfer_kernel(memory, transfers)
    check_kernel(k, *backends)


def test_loads_of_mx_scales():
    k = MoveKernel("cube")
    for order in ("mx_a_zz", "mx_a_nd", "mx_a_dn", "mx_b_nn", "mx_b_nd", "mx_b_dn"):
        shape, layout = ((32, 4), ZZ) if "_a_" in order else ((4, 32), NN)
        tile = k.tile("mat", "i8", shape, f"{layout}, fractal=32")
        k.op("tload", [k.view("i8", shape, order=order)], tile)
    k.surround("mat")
    check_kernel(k)


def test_atomic_stores_add_in_order():
    k = MoveKernel()
    for element, strides in (("f32", (20, 1)), ("f16", (Late(5), 1)), ("i32", (0, 1))):
        tile = k.tile("vec", element, (4, 32), valid=(4, 19))
        k.op("tstore", [tile], k.view(element, (4, 19), strides), ATOMIC)
    k.surround("vec")
    check_kernel(k)


@pytest.mark.parametrize("backend", COMPILED)
def test_moves_within_vec(backend):
    k = MoveKernel(target="a5")

    def tile(*arguments, **options):
        return k.tile("vec", *arguments, **options)

    whole = tile("f32", (16, 32))
    k.op("tmov", [whole], tile("f32", (16, 32), valid=(Late(9), Late(30))))
    k.op("tmov", [whole], tile("f32", (16, 32), NZ))
    k.op("tmov", [whole], tile("f32", (16, 32), at=64))
    k.op("ttrans", [whole], tile("f32", (32, 16), at=0))
    k.op("ttrans", [tile("f16", (16, 32), valid=(Late(13), Late(27)))], tile("f16", (32, 16)))
    k.op("ttrans", [tile("i8", (32, 32))], tile("i8", (32, 32)))
    window = k.subview(whole, (Late(3), 8), (8, 16))
    k.op("tmov", [window], k.subview(whole, (4, 16), (8, 16)))
    for row, col in ((16, 16), (5, 3), (Late(7), Late(16)), (Late(16), Late(9))):
        boxed, small = tile("f16", (32, 48), NZ), tile("f16", (16, 32))
        k.op("textract", [boxed, k.number(row), k.number(col)], small)
        k.op("tinsert", [small, k.number(row), k.number(col)], tile("f16", (32, 48), NZ))
    k.surround("vec")
    check_kernel(k, backend)


def test_padding():
    k = MoveKernel(target="a5")
    for element, pad, valid in (
        ("f32", 3, (Late(3), Late(21))),
        ("f16", 2, (4, 7)),
        ("bf16", 1, (Late(0), 7)),
        ("i16", 3, (2, 32)),
        ("ui8", 2, (2, 5)),
        ("f8E4M3FN", 3, (1, 5)),
        ("!pto.hif8", 2, (1, 5)),
    ):
        source = k.tile("vec", element, (4, 32), valid=valid)
        k.op("tfillpad", [source], k.tile("vec", element, (6, 64), f"{ND}, pad={pad}"))
    source = k.tile("vec", "f32", (4, 32), valid=(3, Late(9)), at=0)
    k.op("tfillpad", [source], k.tile("vec", "f32", (4, 32), f"{ND}, pad=2", at=0))
    k.surround("vec")
    check_kernel(k)


def test_joining_and_parting_rows():
    k = MoveKernel(target="a5")

    def tile(cols, valid=None, rows=4):
        return k.tile("vec", "f16", (rows, cols), valid=valid and (Late(rows), valid))

    k.op("tconcat", [tile(32), tile(16)], tile(48))
    k.op("tconcat", [tile(32, Late(19)), tile(32, Late(30), rows=3)], tile(48, Late(40)))
    counts = [np.array([[0], [12], [-1], [77]], np.int32).repeat(8, 1), np.full((4, 8), 50, "i4")]
    counts = [k.loaded("vec", "i32", each) for each in counts]
    k.op("tconcatidx", [tile(32, 30), tile(16, 9), *counts], tile(48, 35))
    k.op("tinterleave", [tile(32), tile(32)], [tile(32), tile(32)])
    k.op("tinterleave", [tile(32, 5), tile(16, 5)], [tile(32, Late(21)), tile(16, 5, rows=3)])
    k.op("tdeinterleave", [tile(32), tile(32)], [tile(32), tile(32)])
    k.op("tdeinterleave", [tile(32, Late(23))], [tile(16, 16), tile(16, Late(7))])
    k.op("tdeinterleave", [tile(32, 8)], [tile(16, Late(0)), tile(16, 4)])
    k.surround("vec")
    check_kernel(k)


def test_single_elements():
    k = MoveKernel()
    for element in ("f32", "f16", "i8"):
        tile, offset = k.tile("vec", element, (32, 4), DN), k.number(Late(37))
        text = f"pto.tgetval ins({tile.name}, {offset.name} : {tile.type}, index) outs : {element}"
        k.op("tsetval", [k.number(127), k.define(text, element)], tile)
    k.surround("vec")
    check_kernel(k)


def test_repacking_exponents():
    k = MoveKernel(target="a5")
    for axis, source, valid, target in (
        (1, (32, 32), None, (Late(20), Late(3))),
        (1, (1, 96), None, (32, 4)),
        (0, (4, 32), (Late(3), 32), (32, 4)),
    ):
        exponents, tmp = k.tile("vec", "ui8", source, valid=valid), k.tile("vec", "ui8", (1, 32))
        boxes = k.tile("vec", "ui8", (32, 4), f"{ZZ}, fractal=32", target)
        option = f"grpAxis = #pto<mx_group_axis axis{axis}>"
        k.op("tmov", [exponents], boxes, option, f", {tmp.name} : {tmp.type}")
    k.surround("vec")
    check_kernel(k)


def indexed(k, mnemonic, indices, element="f32", **options):
    """Between a tile of 4 by 8 and a table of 6 by 9."""
    names = {"gatherOob": "gather_oob", "scatterOob": "scatter_oob"}
    names["scatterAtomicOp"] = "scatter_atomic_op"
    spelled = (f"{key} = #pto<{names.get(key, key)} {value}>" for key, value in options.items())
    indices = np.asarray(indices, np.int32)
    whole = np.pad(indices, [(0, 0), (0, 8 - indices.shape[1])])
    idx = k.loaded("vec", "i32", whole, valid=tuple(map(Late, indices.shape)))
    tile, table = k.tile("vec", element, (4, 16), valid=(4, 8)), k.view(element, (6, 9), (-11, 1))
    a, d = (table, tile) if mnemonic == "mgather" else (tile, table)
    k.op(mnemonic, [a, idx], d, ", ".join(spelled))


def test_gathers_and_scatters_in_global_memory():
    k = MoveKernel(target="a5")
    inside, wild = k.rng.integers(0, 54, (4, 8)), k.rng.integers(-20, 80, (4, 8))
    indexed(k, "mgather", [[5, 0, 0, 2]], coalesce="row")
    indexed(k, "mgather", [[7], [-1], [3], [6]], "f16", coalesce="row", gatherOob="zero")
    for rule in ("clamp", "wrap", "zero"):
        indexed(k, "mgather", wild, coalesce="elem", gatherOob=rule)
    indexed(k, "mscatter", [[1, 4, 1, 0]])
    indexed(k, "mscatter", inside)
    indexed(k, "mscatter", wild, "i32", coalesce="elem", scatterOob="skip", scatterAtomicOp="max")
    indexed(
        k, "mscatter", [[9, 3, 3, -2]], coalesce="row", scatterOob="wrap", scatterAtomicOp="add"
    )
    k.surround("vec")
    check_kernel(k)


def test_a_gather_into_mat_reads_its_indices_from_a_view():
    k = MoveKernel("cube")
    idx = k.view("i32", (1, 12), data=random_bits(k.rng, 12, np.uint32) % 20)
    tile = k.tile("mat", "f16", (16, 32), NZ)
    k.op("mgather", [k.view("f16", (20, 32)), idx], tile, "coalesce = #pto<coalesce row>")
    k.surround("mat")
    check_kernel(k)


def test_an_index_outside_the_table_is_a_fault():
    k = MoveKernel(target="a5")
    indexed(k, "mgather", [[5, 0, 6, 2]], coalesce="row")
    assert "expected an index below 6, found 6" in str(agreed_fault(k.text(), *k.arguments))
