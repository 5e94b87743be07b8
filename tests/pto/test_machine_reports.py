"""The wrong examples, and the patterns behind public bug reports against PTO's tools."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from machine_kernels import ACC, NZ, assert_fails, kernel, launch, ramp, result

EXAMPLES = Path(__file__).parents[2] / "examples" / "pto"
LOADED = """
    %a = tile vec, 8x16xf32 @ 0
    %b = tile vec, 8x16xf32 @ 512
    %in = part %x %0 %0 8x16
    %out = part %y %0 %0 8x16
    tload %in -> %a
"""


def example(name):
    return (EXAMPLES / f"{name}.pto").read_text()


def test_pingpong_is_right():
    x, y = ramp().reshape(-1).repeat(3), np.zeros(48 * 64, np.float32)
    assert launch(example("pingpong"), [x, y, np.int64(48)]) == []
    assert np.array_equal(y, 3 * x + 1)


def test_a_load_that_overtakes_the_last_trips_read():
    text, x = example("bad_pingpong_war"), np.zeros(32 * 64, np.float32)
    result(text, n=16)
    assert_fails(text, "race", "pto.tload", "set_flag[<PIPE_V>, <PIPE_MTE2>", x=x, n=32)


def test_a_flag_that_is_never_primed():
    missing = "set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID1>]"
    assert_fails(example("bad_pingpong_deadlock"), "hang", "wait_flag", missing, n=16)


def test_the_only_flag_is_in_a_loop_of_zero_trips():
    result(example("bad_zero_trip"), n=1)
    assert_fails(example("bad_zero_trip"), "race", "pto.tadds", "<PIPE_MTE2>, <PIPE_V>", n=0)


def test_the_next_trip_reuses_the_bytes_of_a_store():
    text = kernel("""
        %a = tile vec, 8x16xf32 @ 0
        %reused = tile vec, 4x16xf32 @ 256
        %out = part %y %0 %0 8x16
        scf.for %i = %0 to %n step %1 {
          texpands %one -> %reused
          pto.barrier <PIPE_V>
          texpands %one -> %a
          sync V MTE3 0
          tstore %a -> %out
        }""")
    result(text, n=1)
    assert_fails(text, "race", "-> %reused", "bytes 256 to 511 of vec memory", n=2)


CHAIN = f"""{LOADED}
    sync MTE2 V 0
    tadds %a, %one -> %b
    %flat = pto.treshape %b : !pto.tile_buf<vec, 8x16xf32> -> !pto.tile_buf<vec, 1x128xf32>
    tadds %flat, %one -> %flat
    sync V MTE3 0
    tstore %b -> %out"""


def test_a_vector_chain_through_treshape_lacks_a_barrier():
    assert_fails(kernel(CHAIN), "race", "tadds %flat", "pto.barrier <PIPE_V>")


def test_the_vector_pipe_of_a5_needs_no_barrier():
    assert np.array_equal(result(kernel(CHAIN, target="a5"))[:8], ramp()[:8] + 2)


@pytest.mark.parametrize("row", [0, 4])
def test_aliasing_through_a_subview(row):
    whole, half = "!pto.tile_buf<vec, 8x16xf32>", "!pto.tile_buf<vec, 4x16xf32>"
    text = kernel(f"""
        %a = tile vec, 8x16xf32
        %in = part %x %0 %0 4x16
        %half = pto.subview %a[%{row}, %0] sizes [4, 16] : {whole} -> {half}
        sync MTE2 V 0
        tload %in -> %a
        texpands %one -> %half""")
    if row:
        result(text)
    else:
        assert_fails(text, "race", "texpands", "bytes 0 to 255")


def test_global_bytes_are_read_back_after_a_store():
    body = f"{LOADED} sync MTE2 MTE3 0\n tstore %a -> %out\n"
    assert_fails(
        kernel(body + "tload %out -> %b"), "race", "%out -> %b", "<PIPE_MTE3>, <PIPE_MTE2>"
    )
    view, staged = "!pto.partition_tensor_view<8x16xf32>", "!pto.tile_buf<vec, 8x16xf32>"
    put = f"pto.comm.tput(%in, %out, buf(%b) : {view}, {view}, {staged})"
    assert_fails(kernel(body + put), None, "comm.tput", "one device")


def test_a_set_stays_in_a_branch_that_its_wait_has_left():
    text = kernel("""
        scf.for %i = %0 to %n step %1 {
          %first = arith.cmpi eq, %i, %0 : index
          scf.if %first {
            set MTE2 V 0
          }
          wait MTE2 V 0
        }""")
    result(text, n=1)
    assert_fails(text, "hang", "wait MTE2 V 0", n=2)


def test_a_set_and_its_wait_get_different_ids():
    assert_fails(kernel("set MTE2 V 0\n wait MTE2 V 1"), "hang", "wait MTE2", "<EVENT_ID1>")


def test_a_hang_is_reported_without_running_on():
    text = kernel("wait V S 0\n scf.for %i = %0 to %n step %1 {\n pto.barrier <PIPE_V>\n }")
    assert_fails(text, "hang", "wait V S", n=1 << 60)


@pytest.mark.parametrize(("address", "total"), [(" @ 0", 6), (" @ 512", 3)])
def test_two_accumulators_are_given_one_buffer(address, total):
    text = kernel(f"""
        %a = tile vec, 8x16xf32 @ 0
        %b = tile vec, 8x16xf32{address}
        %out = part %y %0 %0 8x16
        scf.for %i = %0 to %3 step %1 {{
          tadds %a, %one -> %a
          tadds %b, %one -> %b
        }}
        tstore %a -> %out""")
    assert (result(text)[:8] == total).all()


@pytest.mark.parametrize(("address", "total"), [(" @ 0", 3), ("", 1)])
def test_equal_addresses_carry_a_sum_and_dropping_them_loses_it(address, total):
    text = kernel(f"""
        %old = tile vec, 8x16xf32{address}
        %new = tile vec, 8x16xf32{address}
        %out = part %y %0 %0 8x16
        scf.for %i = %0 to %3 step %1 {{
          tadds %old, %one -> %new
        }}
        tstore %new -> %out""")
    assert (result(text)[:8] == total).all()


def row_sums(x, address, target):
    body = f"""{LOADED}
        %sums = tile vec, 8x1xf32, blayout=col_major @ {address}
        %column = part %y %0 %0 8x1
        trowsum %a, %b -> %sums
        tstore %sums -> %column"""
    return result(kernel(body, target=target), x)[:8, 0]


def test_a_reduction_in_place_reads_before_it_writes():
    assert np.array_equal(row_sums(ramp(), 0, "a2a3"), ramp()[:8].sum(1))


def test_row_sums_go_in_pairs_and_not_from_left_to_right():
    x = np.zeros((64, 16), np.float32)
    x[:, 0], x[:, 2:4] = 2**24, 1
    assert (row_sums(x, 1024, "a5") == 2**24 + 2).all()


def test_an_accumulating_matmul_starts_from_the_old_value():
    x = np.zeros((64, 16), np.float32)
    x[:16, 0], x[16], x[32:] = 2**24, 1, 1
    products = "".join(
        f"""
        %p{row} = part %x %{row} %0 16x16
        %q{row} = part %x %{row + 16} %0 16x16
        tload %p{row} -> %staged
        tmov %staged -> %left
        tload %q{row} -> %staged
        tmov %staged -> %right
        {product} %left, %right -> %sum"""
        for row, product in ((0, "tmatmul"), (32, "tmatmul.acc %sum,"))
    )
    cube = f"""
        %staged = tile mat, 16x16xf32, {NZ}
        %left = tile left, 16x16xf32, {NZ}
        %right = tile right, 16x16xf32, slayout=col_major
        %sum = tile acc, 16x16xf32, {ACC}
        %out = part %y %0 %0 16x16 {products}
        tstore %sum -> %out"""
    # Each of the sixteen ones is lost on its own. Added up first, they would count.
    assert (result(kernel(None, cube), x)[:16] == 2**24).all()


def test_a_load_keeps_the_rows_that_it_does_not_cover():
    text = kernel(f"{LOADED} %top = part %x %8 %0 2x16\n tload %top -> %a\n tstore %a -> %out")
    assert np.array_equal(result(text)[:8], ramp()[[8, 9, *range(2, 8)]])


def test_narrowing_to_fp8_rounds_to_even():
    body = """
        %a = tile vec, 8x32xf32
        %narrow = tile vec, 8x32xf8E4M3FN
        %in = part %x %0 %0 8x16
        %out = part %y %0 %0 8x16
        tload %in -> %a
        tcvt %a -> %narrow {rmode = #pto<round_mode RINT>}
        tcvt %narrow -> %a
        tstore %a -> %out"""
    expected = ramp()[:8].astype(ml_dtypes.float8_e4m3fn).astype(np.float32)
    assert np.array_equal(result(kernel(body, target="a5"))[:8], expected)


def test_tci_and_tcvt_take_a_tmp():
    body = """
        %counted = tile vec, 1x16xi32
        %floats = tile vec, 1x16xf32
        %tmp = tile vec, 1x512xf32
        %out = part %y %0 %0 1x16
        %five = arith.constant 5 : i32
        tci %five, %tmp -> %counted
        tcvt %counted, %tmp -> %floats
        tstore %floats -> %out"""
    assert np.array_equal(result(kernel(body))[0], np.arange(5, 21))
