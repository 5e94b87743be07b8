"""Descriptors under control flow, pointers, and the checks that `cpu` makes at run time."""

import numpy as np
import pytest
from machine_kernels import assert_fails, kernel, ramp, result
from pto_support import EXAMPLES, agree, agreed_fault, kernel_of, run
from support import assert_same_bits

from t81.runtime import Fault, ProgramError, compile

BLOCK = "%block64 = pto.get_block_idx\n %block = arith.index_cast %block64 : i64 to index\n"
ROW = "!pto.tile_buf<vec, 1x16xf32>"
OPEN = "!pto.tile_buf<vec, 4x16xf32, valid=?x?>"
COPY_ROW = """
    %t = tile vec, 1x16xf32
    %in = part %x %from %0 1x16
    %out = part %y %to %0 1x16
    tload %in -> %t
    tstore %t -> %out
"""


def copied(rows):
    """`y`, given the row of `x` that each of its first rows holds."""
    y = np.zeros_like(ramp())
    y[: len(rows)] = ramp()[rows]
    return y


@pytest.mark.parametrize("n", [0, 3])
def test_tiles_swap_through_a_loop(n):
    text = kernel(f"""
        %a = tile vec, 1x16xf32
        %b = tile vec, 1x16xf32
        %first = part %x %0 %0 1x16
        %second = part %x %1 %0 1x16
        %out = part %y %0 %0 1x16
        tload %first -> %a
        tload %second -> %b
        %r:2 = scf.for %i = %0 to %n step %1 iter_args(%p = %a, %q = %b) -> ({ROW}, {ROW}) {{
          scf.yield %q, %p : {ROW}, {ROW}
        }}
        pto.tstore ins(%r#0 : {ROW}) outs(%out :)""")
    assert_same_bits(result(text, n=n), copied([n % 2]))


@pytest.mark.parametrize("n", [0, 2, 3])
def test_a_valid_shape_set_in_a_loop_outlives_it(n):
    text = kernel(f"""
        %t = pto.alloc_tile valid_row = %4 valid_col = %16 : {OPEN}
        %in = part %x %0 %0 4x16
        %out = part %y %0 %0 4x16
        tload %in -> %t
        scf.for %i = %0 to %n step %1 {{
          pto.set_validshape %t, %i, %16 : {OPEN}
        }}
        tstore %t -> %out""")
    assert_same_bits(result(text, n=n), copied(list(range(n - 1 if n else 4))))


def test_a_valid_shape_beyond_the_tile_is_a_fault():
    text = kernel(f"%t = pto.alloc_tile valid_row = %n valid_col = %16 : {OPEN}")
    assert_fails(text, "bounds", "alloc_tile", "valid rows from 0 to 4, found 5", n=5)


@pytest.mark.parametrize("n", [0, 1])
def test_a_pointer_is_chosen_and_passes_through_an_integer(n):
    text = kernel("""
        %is_first = arith.cmpi eq, %n, %0 : index
        %p = scf.if %is_first -> (!pto.ptr<f32>) {
          scf.yield %x : !pto.ptr<f32>
        } else {
          scf.yield %y : !pto.ptr<f32>
        }
        %address = pto.castptr %p : !pto.ptr<f32> -> i64
        %later = arith.addi %address, %8L : i64
        %q = pto.castptr %later : i64 -> !pto.ptr<f32>
        %v = pto.load %q[%1] : !pto.ptr<f32>, index -> f32
        %w = arith.addf %v, %one : f32
        pto.store %w, %y[%0] : !pto.ptr<f32>, index, f32""")
    assert result(text, n=n)[0, 0] == (1 if n else 4)


@pytest.mark.parametrize("n", [0, 32, 64])
def test_overlapping_tiles_are_read_before_they_are_written(n):
    text = kernel("""
        %a = tile vec, 4x16xf32 @ 32
        %at = arith.index_cast %n : index to i64
        %d = pto.alloc_tile addr = %at : !pto.tile_buf<vec, 4x16xf32>
        %in = part %x %0 %0 4x16
        %out = part %y %0 %0 4x16
        tload %in -> %a
        tadds %a, %one -> %d
        tstore %d -> %out""")
    assert_same_bits(result(text, n=n)[:4], ramp()[:4] + 1)


def test_each_block_starts_with_zeroed_tiles():
    text = kernel(f"""{BLOCK}
        %t = tile vec, 1x16xf32
        %out = part %y %block %0 1x16
        tadds %t, %one -> %t
        tstore %t -> %out""")
    assert (result(text, blocks=3)[:3] == 1).all()


def test_one_compiled_kernel_tells_racing_launches_from_sound_ones():
    text = kernel(f"""{BLOCK}
        %from = arith.addi %block, %0 : index
        %to = arith.muli %block, %n : index {COPY_ROW}""")
    compiled, y = kernel_of(text, blocks=4, threads=2), np.zeros_like(ramp())
    for _ in range(2):
        compiled(ramp(), y, 1)
        assert_same_bits(y, copied([0, 1, 2, 3]))
        with pytest.raises(Fault, match="block 1") as caught:
            compiled(ramp(), y, 0)
        assert caught.value.kind == "race"
    assert_fails(text, "bounds", "tstore", n=30, blocks=4)


def test_arguments_that_share_memory_race_only_then():
    text = kernel(f"""{BLOCK}
        %from = arith.addi %block, %n : index
        %to = arith.addi %block, %0 : index {COPY_ROW}""")
    for backend in ("oracle", "cpu"):
        compiled, both = kernel_of(text, backend, blocks=2), ramp()
        compiled(ramp(), both, 1)
        compiled(both, both, 2)
        assert_same_bits(both[:2], ramp()[2:4])
        with pytest.raises(Fault) as caught:
            compiled(both, both, 1)
        assert caught.value.kind == "race"


FROM_MEMORY = "%v = pto.load %x[%block] : !pto.ptr<f32>, index -> f32"
FROM_A_TILE = f"""
    %table = tile vec, 1x16xf32
    %entries = part %x %0 %0 1x16
    tload %entries -> %table
    %v = pto.tgetval ins(%table, %block : {ROW}, index) outs : f32"""


@pytest.mark.parametrize("lookup", [FROM_MEMORY, FROM_A_TILE], ids=["load", "tgetval"])
def test_a_race_that_depends_on_the_data(lookup):
    text = kernel(f"""{BLOCK} {lookup}
        %whole = arith.fptosi %v : f32 to i64
        %to = arith.index_cast %whole : i64 to index
        %from = arith.addi %block, %0 : index {COPY_ROW}""")
    compiled, x, y = kernel_of(text, blocks=3), ramp(), np.zeros_like(ramp())
    compiled(x, y, 0)
    assert_same_bits(y, copied([0, 1, 2]))
    x[0, 2] = 0
    with pytest.raises(Fault, match="block 2"):
        compiled(x, y, 0)
    assert agreed_fault(text, x, y, 0, blocks=3).kind == "race"


def test_a_record_that_outgrows_its_buffer_applies_each_store_once():
    text = kernel(f"""{BLOCK} {FROM_A_TILE}
        %whole = arith.fptosi %v : f32 to i64
        %to = arith.index_cast %whole : i64 to index
        %out = part %y %to %0 1x16
        scf.for %i = %0 to %n step %1 {{
          tstore %table -> %out {{atomicType = #pto<atomic_type atomic_add>}}
        }}""")
    _, y, _ = run(text, ramp(), np.zeros_like(ramp()), 3000, blocks=2)
    assert_same_bits(y[:2], ramp()[[0, 0]] * 3000)


@pytest.mark.parametrize(
    ("name", "sound", "wrong", "kind"),
    [
        ("bad_pingpong_war", 16, 32, "race"),
        ("bad_zero_trip", 1, 0, "race"),
        ("bad_pingpong_deadlock", None, 16, "hang"),
    ],
)
def test_the_wrong_examples_fault_only_where_they_are_wrong(name, sound, wrong, kind):
    text, x = (EXAMPLES / f"{name}.pto").read_text(), np.ones(4096, np.float32)
    assert agreed_fault(text, x, x * 0, wrong).kind == kind
    if sound is not None:
        assert agree(text, x, x * 0, sound)[1].any()


def test_pypto_block_arguments_are_filled_in_and_calls_are_followed():
    text = """
    func.func private @put(%p: !pto.ptr<i32>, %i: i32, %v: i32) {
      %at = arith.index_cast %i : i32 to index
      pto.store_scalar %v, %p[%at] : !pto.ptr<i32>, i32
      return
    }
    func.func @k(%y: !pto.ptr<i32>, %__pypto_spmd_block_idx: i32, %__pypto_spmd_block_num: i32) {
      call @put(%y, %__pypto_spmd_block_idx, %__pypto_spmd_block_num) : (!pto.ptr<i32>, i32, i32) -> ()
      return
    }"""  # noqa: E501
    assert agree(text, np.zeros(4, np.int32), blocks=3)[0].tolist() == [3, 3, 3, 0]


@pytest.mark.parametrize("backend", ["oracle", "cpu"])
@pytest.mark.parametrize(
    ("text", "saying"),
    [
        (
            "func.func @k(%t: !pto.tile_buf<vec, 8x8xf32>) { return }",
            "a pointer or a scalar for 't'",
        ),
        ("func.func @k(%p: !pto.ptr<f32>) { call @k(%p) : (!pto.ptr<f32>) -> () return }", "@k"),
        (
            "func.func @a(%p: !pto.ptr<f32>) { return } func.func @b(%p: !pto.ptr<f32>) { return }",
            "one kernel, or the name of an entry, found @a, @b",
        ),
        (
            """func.func @k(%s: !pto.ptr<i32>, %n: index, %v: i32) {
              %t = pto.make_tensor_view %s, shape = [%n], strides = [%n] : !pto.tensor_view<?xi32>
              pto.comm.tnotify(%t, %v : !pto.tensor_view<?xi32>, i32) {notifyOp = #pto<notify_op set>}
              return
            }""",  # noqa: E501
            "one device.*pto.comm.tnotify",
        ),
    ],
)
def test_what_cannot_be_launched_is_refused(text, saying, backend):
    with pytest.raises(ProgramError, match=saying):
        kernel_of(text, backend)


def test_only_a_pto_kernel_has_blocks():
    with pytest.raises(ProgramError, match="only those have blocks"):
        compile(EXAMPLES.parent / "mx_matmul.mlir", blocks=2)
    with pytest.raises(ValueError, match="blocks, found 0"):
        compile(EXAMPLES / "pingpong.pto", blocks=0)


def test_held_pipes_keep_their_order_in_loops_and_blocks():
    text = kernel(f"""{BLOCK}
        %t = tile vec, 1x16xf32
        %u = tile vec, 1x16xf32
        scf.for %i = %0 to %n step %1 {{
          %base = arith.muli %block, %n : index
          %row = arith.addi %base, %i : index
          %in = part %x %row %0 1x16
          %out = part %y %row %0 1x16
          %v = pto.load %x[%row] : !pto.ptr<f32>, index -> f32
          wait V MTE3 0
          tstore %u -> %out
          wait MTE2 V 0
          tadds %t, %v -> %u
          set V MTE3 0
          tload %in -> %t
          set MTE2 V 0
          pto.barrier <PIPE_ALL>
        }}""")
    assert_same_bits(result(text, n=3, blocks=2)[:6], ramp()[:6] + ramp()[0, :6, None])
