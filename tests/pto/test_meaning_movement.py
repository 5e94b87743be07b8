"""PTO's moves, gathers and sorts in the oracle, and its warning of bytes never written."""

import numpy as np
import pytest
from meaning_support import ACC, NZ, ZN, Bench, assert_bits
from xdsl.dialects.builtin import f32

from t81.dialects.diagnostics import Fault
from t81.interpreter.pto.memories import Memories, storage


def counting(rows, cols, dtype=np.int32):
    return np.arange(rows * cols).reshape(rows, cols).astype(dtype)


def stored(bench, tile):
    whole = storage(bench[tile])
    return bench.memories.read(whole, 1, whole.cols).values[0]


def test_a_load_touches_only_its_rows_and_their_last_block():
    bench, x = Bench(), counting(2, 3, np.float32)
    whole = bench.tile(np.full((3, 16), 7, np.float32))
    bench.run("tload", a=bench.view(x), d=bench.empty("vec, 3x16xf32, valid=2x3, pad=3", 0))
    expected = np.full((3, 16), 7, np.float32)
    expected[:2, :3], expected[:2, 3:8] = x, -np.inf
    assert_bits(bench.read(whole), expected)

    boxed = bench.tile(np.full((16, 16), 7, np.float32), "valid=2x3", NZ, loc="mat")
    bench.run("tload", a=bench.view(x), d=boxed)
    assert stored(bench, boxed)[:17].tolist() == [0, 1, 2, *[0] * 5, 3, 4, 5, *[0] * 5, 7]


def test_views_may_run_backward_repeat_and_start_anywhere():
    bench, x = Bench(), counting(1, 8)
    backward = bench.view(x, (2, 3), (0, -2), offset=28)
    assert bench.result("tload", counting(2, 3), a=backward).tolist() == [[7, 5, 3]] * 2
    odd = bench.view(np.uint8([9, 1, 0, 2, 0]), (1, 2), (2, 1), offset=1, element="i16")
    assert bench.result("tload", np.int16([[0, 0]]), a=odd).tolist() == [[1, 2]]

    rows = bench.view(out := np.zeros(2, np.float32), (3, 2), (0, 1))
    bench.run("tstore", a=np.float32([[9, 9], [9, 9], [2**24, 0]]), d=rows)
    addends = np.float32([[1, 1], [1, 1], [2, 2**24]])
    bench.run("tstore", {"atomicType": "atomic_add"}, a=addends, d=rows)
    assert out.tolist() == [2**24 + 2, 2**24 + 2]


def test_moves_keep_bits_across_layouts():
    bench, nans = Bench(), (counting(32, 32, np.uint32) | 0xFF800000).view(np.float32)
    mat = bench.tile(nans, NZ, loc="mat")
    right = bench.empty(f"right, 16x16xf32, {ZN}")
    bench.run("textract", a=bench.empty(f"mat, 32x32xf32, {ZN}", 0), row=16, col=0, d=right)
    assert_bits(bench.read(right), nans.T[16:, :16].view(np.uint32))
    bench.run("tinsert", a=np.float32([[1, 2]]), row=3, col=15, d=mat)
    assert bench.read(mat)[3, 15:17].tolist() == [1, 2]
    bias = bench.empty("bias, 1x2xf32")
    bench.run("tmov", a=bench.tile(np.float16([[1, 2]]), loc="mat"), d=bias)
    assert bench.read(bias).tolist() == [[1, 2]]

    column_major = bench.tile(counting(2, 4, np.float32), "blayout=col_major")
    bench.run("tsetval", offset=3, s=np.float32(-1), d=column_major)
    assert bench.read(column_major)[1, 1] == -1
    assert bench.run("tgetval", results=[f32], a=column_major, offset=1).results == (4,)


@pytest.mark.parametrize(
    ("mode", "first", "second"),
    [
        (None, [[0, 1], [2, 3]], [[0, 0], [0, 0]]),
        ("single_mode_vec1", [[0, 0], [0, 0]], [[0, 1], [2, 3]]),
        ("dual_mode_split_m", [[0, 1], [0, 0]], [[2, 3], [0, 0]]),
        ("dual_mode_split_n", [[0, 0], [2, 0]], [[1, 0], [3, 0]]),
    ],
)
def test_acc_goes_to_the_vector_cores(mode, first, second):
    bench, cores = Bench(), [Memories({"vec": 64}, []) for _ in range(2)]
    bench.memories.connect(cores)
    d = bench.empty("vec, 2x2xi32")
    bench.run("tmov", {"accToVecMode": mode}, a=bench.tile(counting(2, 2), ACC, loc="acc"), d=d)
    assert [core.read(bench[d], 2, 2).values.tolist() for core in cores] == [first, second]


def test_exponents_are_repacked_as_mx_a_zz():
    bench, x = Bench(), counting(20, 4, np.uint8) + 1
    expected = np.zeros(128, np.uint8)
    for i, g in np.ndindex(x.shape):
        expected[i // 16 * 16 * 4 + g // 2 * 32 + i % 16 * 2 + g % 2] = x[i, g]
    for a, axis in ((x, "axis1"), (x.reshape(1, -1), "axis1"), (x.T, "axis0")):
        d = bench.tile(np.full((32, 4), 255, np.uint8), "valid=20x4")
        bench.run("tmov", {"grpAxis": axis}, a=a, tmp=x, d=d)
        assert_bits(stored(bench, d), expected)


def test_rearranging():
    bench, a, b = Bench(), counting(2, 2), counting(2, 2) + 10
    d = bench.empty("vec, 2x3xi32, pad=2", 0)
    bench.run("tfillpad", a=bench.tile(counting(2, 3), "valid=1x2"), d=d)
    assert bench.read(d).tolist() == [[0, 1, 2**31 - 1], [2**31 - 1] * 3]
    assert_bits(bench.result("ttrans", counting(3, 2), a=counting(2, 3)), counting(2, 3).T)
    old = np.full((2, 4), -1, np.int32)
    assert_bits(bench.result("tconcat", old, a=a, b=b), np.hstack((a, b)))
    found = bench.result(
        "tconcatidx", old, a=a, b=b, na=np.int32([[4], [40]]), nb=np.int32([[8], [4]])
    )
    assert found.tolist() == [[0, 10, 11, -1], [2, 3, 12, -1]]

    halves = {"d": bench.tile(a), "d1": bench.tile(a)}
    bench.run("tinterleave", a=a, b=b, **halves)
    assert [bench.read(each)[0].tolist() for each in halves.values()] == [[0, 10], [1, 11]]
    bench.run("tdeinterleave", a=halves["d"], b=halves["d1"], **halves)
    assert [bench.read(each).tolist() for each in halves.values()] == [a.tolist(), b.tolist()]


def test_gathers_and_scatters_on_chip():
    bench, a, row = Bench(), counting(2, 8) + 1, np.full((1, 4), -1, np.int32)
    assert bench.result("tgather", row, a=a, idx=np.int32([[9, 16, -1, 0]])).tolist() == [
        [10, 0, 0, 1]
    ]
    found = bench.result("tscatter", row, a=a[:1, :4], idx=np.int32([[2, 0, 2, 4]]))
    assert found.tolist() == [[2, 0, 3, 0]]
    assert bench.result("tgather", row, {"maskPattern": "P0010"}, a=a).tolist() == [[2, 6, 10, 14]]
    odd_rows = {"maskPattern": "P1010", "axis": "col"}
    assert_bits(bench.result("tgather", a[:1], odd_rows, a=a), a[1:])
    assert bench.result("tscatter", row, {"maskPattern": "P1010"}, a=a).tolist() == [[0, 1, 0, 2]]
    found = bench.result("tgatherb", counting(1, 16), a=a, idx=np.uint32([[4, 36]]))
    assert found.tolist() == [[*range(2, 10), *[0] * 8]]

    count, options = bench.tile(row), {"cmpMode": "gt", "offset": 100}
    found = bench.result(
        "tgather", -counting(2, 3), options, a=a, s=np.int32(7), tmp=a, count=count
    )
    assert found.tolist() == [[107, -1, -2], [108, 109, 110]]
    assert bench.read(count).tolist() == [[1, 8, -1, -1]]


@pytest.mark.parametrize(
    ("rule", "firsts"), [("clamp", [3, 7, 7]), ("wrap", [3, 3, 7]), ("zero", [3, 0, 0])]
)
def test_rows_are_gathered_from_global_memory(rule, firsts):
    bench, options = Bench(), {"coalesce": "row", "gatherOob": rule}
    table, d = bench.view(counting(4, 2) + 1), bench.tile(counting(3, 2))
    outcome = bench.run("mgather", options, a=table, idx=np.int32([[1, 5, -1]]), d=d)
    assert bench.read(d)[:, 0].tolist() == firsts
    touched = [(access.mode, access.part.offset, access.part.cols) for access in outcome.accesses]
    assert touched == [("read", 4 * (first - 1), 2) for first in sorted(set(firsts) - {0})]


def test_elements_are_scattered_to_global_memory():
    a, idx = np.int32([[5, 3, 7, 1]]), np.int32([[2, 2, 9, 1]])
    for name, expected in (("none", [4, 1, 3]), ("add", [4, 5, 12]), ("max", [4, 4, 5])):
        bench, out = Bench(), np.full(3, 4, np.int32)
        options = {"scatterAtomicOp": name, "scatterOob": "skip"}
        bench.run("mscatter", options, a=a, idx=idx, d=bench.view(out))
        assert out.tolist() == expected
    for sizes, message in (((3,), "an index below 3, found 9"), ((10,), "found byte 36")):
        with pytest.raises(Fault, match=message):
            bench.run("mscatter", a=a, idx=idx, d=bench.view(out, sizes))


def records(values, indices):
    words = np.stack((np.float32(values).view(np.uint32), np.uint32(indices)), axis=1)
    return words.reshape(1, -1).view(np.float32)


def test_sorting():
    a = np.float16([[1, np.nan, -0.0, 0, np.inf, *[-1] * 27, 2, 3]])
    idx = np.uint32([[0, 1, 9, 2**31, 4, *range(5, 34)]])
    found = Bench().result("tsort32", np.ones((1, 136), np.float16), a=a, idx=idx).view(np.uint32)
    order = [1, 4, 0, 2, 3, *range(5, 32), 33, 32]
    assert_bits(found[:, 1::2], idx[:, order])
    assert_bits(found[:, ::2], np.uint32(a.view(np.uint16)[:, order]))


def test_merging_takes_the_largest_head_even_of_unsorted_runs():
    values = np.random.default_rng(5).integers(0, 9, 128)
    runs, order = [list(range(start, start + 32)) for start in range(0, 128, 32)], []
    while any(runs):
        order.append(max(filter(None, runs), key=lambda run: values[run[0]]).pop(0))
    a = records(values, range(128))
    assert_bits(Bench().result("tmrgsort", a, a=a, len=np.int32(64)), records(values[order], order))


@pytest.mark.parametrize(
    ("exhausted", "indices", "counts"),
    [(False, [0, 1, 2, 3], [2, 2, 0, 0]), (True, [0, 1, 9, 9], [2, 0, 0, 0])],
)
def test_merging_lists(exhausted, indices, counts):
    bench, lists = Bench(), [records([9, 5], [0, 1]), records([5, 4, 3], [2, 3, 4])]
    taken, old = bench.counts(), records([0] * 4, [9] * 4)
    found = bench.result("tmrgsort", old, {"exhausted": exhausted}, lists=lists, counts=taken)
    assert found.view(np.uint32)[0, 1::2].tolist() == indices
    assert bench[taken].tolist() == counts


def test_marks_reach_just_what_depends_on_them():
    bench, ones = Bench(), np.ones((2, 8), np.float32)
    a = bench.empty("vec, 2x8xf32")
    for shape in ("valid=1x8", "valid=2x7"):
        bench.run("texpands", s=np.float32(1), d=bench.empty(f"vec, 2x8xf32, {shape}", 0))

    def marked(mnemonic, like, **roles):
        bench.run(mnemonic, **roles, d=(d := bench.tile(like)))
        return np.argwhere(bench.data(d).marks).tolist()

    assert marked("tadd", ones, a=a, b=ones) == [[1, 7]]
    assert marked("tcvt", np.float16(ones), a=a) == [[1, 7]]
    assert marked("ttrans", ones.T, a=a) == [[7, 1]]
    assert marked("trowsum", ones[:, :1], a=a) == [[1, 0]]
    assert marked("tcolmax", ones[:1], a=a) == [[0, 7]]
    assert marked("tcmps", np.uint8([[0], [0]]), a=a, s=np.float32(0)) == [[1, 0]]
    assert marked("tsel", ones, mask=np.uint8([[255], [127]]), a=a, b=ones) == []
    assert marked("tsel", ones, mask=np.uint8([[0], [128]]), a=a, b=ones) == [[1, 7]]
    assert marked("tgather", ones[:1, :2], a=a, idx=np.int32([[15, 14]])) == [[0, 0]]
    assert marked("tmatmul", ones[:, :2], a=a, b=ones.T) == [[1, 0], [1, 1]]
    assert marked("tsort32", ones.repeat(2, 1), a=a, idx=np.uint32(ones)) == [
        [1, c] for c in range(16)
    ]

    bench.run("tstore", a=a, d=bench.view(ones[:1].copy()))
    assert not bench.memories.warnings
    bench.run("tstore", a=a, d=bench.view(ones.copy()))
    assert [warning[1:] for warning in bench.memories.warnings.values()] == [(1, 4)]
