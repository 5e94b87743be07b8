"""Kernels whose cores cooperate, and the ops of the scalar unit, on both engines."""

from itertools import product
from threading import Event

import numpy as np
import pytest
from machine_kernels import ACC, NZ, assert_fails, kernel, launch, ramp, result
from sampling import sampled

from t81.dialects.diagnostics import Fault
from t81.dialects.pto.program import prepare
from t81.dialects.source.parser import parse_module
from t81.interpreter.pto.oracle import run_program

TARGETS = "a2a3", "a5"
on_both_targets = pytest.mark.parametrize("target", TARGETS)
BLOCK = "%block64 = pto.get_block_idx\n %block = arith.index_cast %block64 : i64 to index\n"
SUB = "%sub64 = pto.get_subblock_idx\n %sub = arith.index_cast %sub64 : i64 to index\n"
ON_CUBE = f"""
    %staged = tile mat, 16x16xf32, {NZ}
    %left = tile left, 16x16xf32, {NZ}
    %right = tile right, 16x16xf32, slayout=col_major
    %sum = tile acc, 16x16xf32, {ACC}
"""
SQUARE = "tmov %staged -> %left\n tmov %staged -> %right\n tmatmul %left, %right -> %sum"
SMALL = ramp() % 7


def opening(side, mask=1, slot_size=1024, more=""):
    """Two slots each way."""
    own, memory, other, peer = (
        ("v2c", "mat", "c2v", "vector") if side == "aic" else ("c2v", "vec", "v2c", "cube")
    )
    where = f"location = #pto.address_space<{memory}>, auto = true"
    rings = "c2v_consumer_buf = %c2v_ring : i32, v2c_consumer_buf = %v2c_ring : i32"
    fields = f"dir_mask = {mask}, slot_size = {slot_size}, slot_num = 2{more}"
    return f"""
        %{own}_ring = pto.reserve_buffer {{name = "{own}", size = 2048, {where}}} -> i32
        %{other}_ring = pto.import_reserved_buffer {{name = "{other}", peer_func = @{peer}}} -> i32
        pto.{side}_initialize_pipe {{{fields}}} ({rings})
    """.replace("%c2v_", "%down_")


def squaring_cube(split, **options):
    return f"""{opening("aic", **options)} {ON_CUBE}
        scf.for %row = %0 to %n step %16 {{
          %in = part %x %row %0 16x16
          tload %in -> %staged
          {SQUARE}
          pto.tpush_to_aiv(%sum :) {{split = {split}}}
        }}"""


def squares(x=SMALL):
    return np.concatenate([each @ each for each in np.split(x, 4)])


def storing_vector(split, uses="tstore %entry -> %out\n FREE", **options):
    shape, down, across = [("16x16", 0, 0), ("8x16", 8, 0), ("16x8", 0, 8)][split]
    return f"""{opening("aiv", **options)} {SUB if split else "%sub = arith.constant 0 : index"}
        %down = arith.muli %sub, %{down} : index
        %across = arith.muli %sub, %{across} : index
        scf.for %row = %down to %64 step %16 {{
          %out = part %y %row %across {shape}
          %entry = pto.tpop_from_aic {{split = {split}}} -> !pto.tile_buf<vec, {shape}xf32>
          {uses.replace("FREE", f"pto.tfree_from_aic {{split = {split}}}")}
        }}"""


@pytest.mark.parametrize(("target", "split"), sampled(product(TARGETS, [0, 1, 2])))
def test_entries_pass_through_a_ring_shorter_than_their_number(target, split):
    text = kernel(storing_vector(split), squaring_cube(split), target)
    assert np.array_equal(result(text, SMALL, n=64), squares())


def test_an_odd_split_gives_core_0_the_extra_row():
    popped = "!pto.tile_buf<vec, 8x16xf32, valid=?x?>"
    vector = f"""{opening("aiv")} {SUB}
        %rows = arith.subi %8, %sub : index
        %row = arith.muli %sub, %8 : index
        %out = part %y %row %0 8x16
        %entry = pto.tpop_from_aic(%rows, %16) {{split = 3}} -> {popped}
        tstore %entry -> %out"""
    y = result(kernel(vector, squaring_cube(3)), SMALL, n=16)
    assert np.array_equal(y[:15], squares()[:15])
    assert not y[15:].any()


@on_both_targets
@pytest.mark.parametrize(
    ("split", "shape", "corner"), [(1, "8x16", "%at %0"), (2, "16x8", "%0 %at")]
)
def test_the_halves_of_two_vector_cores_are_joined(target, split, shape, corner):
    vector = f"""{opening("aiv", 2)} {SUB}
        %at = arith.muli %sub, %8 : index
        %half = tile vec, {shape}xf32
        %in = part %x {corner} {shape}
        tload %in -> %half
        pto.tpush_to_aic(%half :) {{split = {split}}}"""
    cube = f"""{opening("aic", 2)} {ON_CUBE}
        %entry = pto.tpop_from_aiv {{split = {split}}} -> !pto.tile_buf<mat, 16x16xf32, {NZ}>
        {SQUARE.replace("%staged", "%entry")}
        pto.tfree_from_aiv {{split = {split}}}
        %out = part %y %0 %0 16x16
        tstore %sum -> %out"""
    assert np.array_equal(result(kernel(vector, cube, target), SMALL)[:16], squares()[:16])


def test_lowered_pipes_with_flags():
    def handle(ring):
        fields = "dir_mask = 1, slot_size = 1024, slot_num = 2"
        return f"""%ring = arith.constant {ring} : i32
            %pipe = pto.initialize_l2l_pipe{{{fields}}} (%ring : i32) -> !pto.pipe"""

    acc, popped = f"!pto.tile_buf<acc, 16x16xf32, {ACC}>", "!pto.tile_buf<vec, 16x16xf32>"
    cube = f"""{handle(4096)} {ON_CUBE}
        %in = part %x %0 %0 16x16
        tload %in -> %staged
        {SQUARE}
        scf.for %i = %0 to %4 step %1 {{
          pto.tpush(%sum, %pipe : {acc}, !pto.pipe) {{split = 0}}
        }}"""
    vector = f"""{handle(4096)}
        %entry = pto.declare_tile -> {popped}
        %total = tile vec, 16x16xf32
        %out = part %y %0 %0 16x16
        scf.for %i = %0 to %4 step %1 {{
          pto.tpop(%entry, %pipe : {popped}, !pto.pipe) {{split = 0}}
          tadd %total, %entry -> %total
          pto.tfree(%pipe : !pto.pipe) {{split = 0}}
        }}
        sync V MTE3 0
        tstore %total -> %out"""
    assert np.array_equal(result(kernel(vector, cube, "a5"), SMALL)[:16], 4 * squares()[:16])
    assert_fails(kernel(vector, cube, "a2a3"), "race", "tadd", "<PIPE_MTE2>, <PIPE_V>")


def test_an_epilogue_scales_clamps_and_narrows():
    fields = "layout = nz2nd, quant = qf322f16_pre_scalar, relu = normal_relu"
    more = f", nosplit = true, acc_push_epilogue = #pto.acc_push_epilogue<{fields}>"
    factor = "%half = arith.constant 0.5 : f32\n pto.set_quant_scalar(%half :) {id = 0}\n"
    vector = f"""{opening("aiv", more=more)}
        %entry = pto.tpop_from_aic {{split = 0}} -> !pto.tile_buf<vec, 16x16xf16>
        %wide = tile vec, 16x16xf32
        %out = part %y %0 %0 16x16
        tcvt %entry -> %wide
        tstore %wide -> %out"""
    y = result(kernel(vector, factor + squaring_cube(0, more=more), "a5"), SMALL - 3, n=16)
    assert np.array_equal(y[:16], np.maximum(squares(SMALL - 3)[:16], 0) / 2)
    assert_fails(kernel(vector, squaring_cube(0, more=more), "a5"), None, "tpush", "set_quant")


def test_entries_that_are_views_of_global_memory():
    entry, part = "!pto.tensor_view<8x16xf32>", "!pto.partition_tensor_view<8x16xf32>"
    whole = "offsets = [%0, %0], sizes = [%8, %16]"

    def end(side, taken, body, given):
        fields = "dir_mask = 2, slot_size = 512, slot_num = 2"
        return f"""
            %slots = pto.make_tensor_view %y, shape = [%8, %16], strides = [%16, %1] : {entry}
            pto.{side}_initialize_pipe {{{fields}}} (gm_slot_tensor = %slots : {entry})
            scf.for %row = %0 to %24 step %8 {{
              %entry = pto.{taken} {{split = 0}} -> {entry}
              %slot = pto.partition_view %entry, {whole} : {entry} -> {part}
              {body}
              pto.{given}(%entry :) {{split = 0}}
            }}"""

    filling = """%t = tile vec, 8x16xf32
        %in = part %x %row %0 8x16
        tload %in -> %t
        tstore %t -> %slot"""
    vector = end("aiv", "talloc_to_aic", filling, "tpush_to_aic")
    reading = f"%t = tile mat, 16x16xf32, {NZ}\n tload %slot -> %t"
    cube = end("aic", "tpop_from_aiv", reading, "tfree_from_aiv")
    assert np.array_equal(result(kernel(vector, cube))[:16], ramp()[np.r_[16:24, 8:16]])


def test_a_popped_tile_is_used_after_its_free():
    vector = storing_vector(1, "FREE\n tstore %entry -> %out")
    assert_fails(kernel(vector, squaring_cube(1)), "race", "tstore", "tfree_from_aic", n=64)


def test_fifos_hang_when_empty_or_full_but_may_keep_entries():
    cube = squaring_cube(0)
    assert_fails(kernel(storing_vector(0), cube), "hang", "tpop", "has ended after 3", n=48)
    never_frees = kernel(storing_vector(0, ""), cube)
    assert_fails(never_frees, "hang", "tpush", "the free slots of pipe 0", n=64)
    result(kernel(opening("aiv"), cube), n=32)


@pytest.mark.parametrize(
    ("vector", "cube", "at", "saying"),
    [
        (None, squaring_cube(0), "initialize_pipe", "a vector function that opens pipe 0"),
        (storing_vector(1), squaring_cube(0), "tpop", "split = 0"),
        (storing_vector(0, slot_size=512), squaring_cube(0), "aic_init", "as the peer has"),
        (storing_vector(0, slot_size=512), squaring_cube(0, slot_size=512), "tpush", "512 bytes"),
        (storing_vector(0, slot_size=2048), squaring_cube(0, slot_size=2048), "reserve", "4096"),
    ],
    ids=["no peer", "mixed splits", "unlike slots", "small slot", "small ring"],
)
def test_ill_formed_pipes_are_refused(vector, cube, at, saying):
    assert_fails(kernel(vector, cube), None, at, saying)


def relay(signal, wait):
    """Each vector core writes a number of `y`, and the cube adds them."""
    vector = f"{SUB} pto.store %one, %y[%sub] : !pto.ptr<f32>, index, f32\n {signal}"
    cube = f"""{wait}
        %first = pto.load %y[%0] : !pto.ptr<f32>, index -> f32
        %second = pto.load %y[%1] : !pto.ptr<f32>, index -> f32
        %both = arith.addf %first, %second : f32
        pto.store %both, %y[%2] : !pto.ptr<f32>, index, f32"""
    return kernel(vector, cube, "a5")


def test_the_cube_waits_for_both_vector_cores():
    assert result(relay("pto.sync.set <PIPE_MTE3>, 3", "pto.sync.wait <PIPE_S>, 3"))[0, 2] == 2
    wrong_id = relay("pto.sync.set <PIPE_MTE3>, 3", "pto.sync.wait <PIPE_S>, 4")
    assert_fails(wrong_id, "hang", "sync.wait", "(id 4)")


@on_both_targets
def test_a_wait_for_a_core_that_has_no_code_hangs(target):
    wait = "pto.sync.wait <PIPE_MTE2>, 3"
    for text in (kernel(wait, target=target), kernel(None, wait, target)):
        assert_fails(text, "hang", "sync.wait", "a core for which the kernel has no code")


def test_a_high_id_waits_for_the_second_vector_core_in_the_older_spelling():
    text = kernel("pto.sync.set <PIPE_MTE3>, 3", "pto.sync.wait <PIPE_S>, 19", "a5")
    result(text)
    assert_fails(text.replace(", 19", ", 20"), "hang", "sync.wait", "vector core 1")


def test_intra_block_ids_tell_the_vector_cores_apart():
    signal, wait = "pto.set_intra_block <PIPE_MTE3>, 3", "pto.wait_intra_block <PIPE_S>, {}\n"
    assert result(relay(signal, wait.format(3) + wait.format(19)))[0, 2] == 2
    assert_fails(relay(signal, wait.format(3)), "race", "%second =", "vector core 1")


@pytest.mark.parametrize(
    "meeting",
    [
        "pto.syncall() mode = #pto.sync_all_mode<hard>, core_type = #pto.sync_core_type<aiv_only>",
        "pto.set_cross_block <PIPE_MTE3>, 1\n pto.wait_cross_block <PIPE_MTE2>, 1",
        "pto.sync.set <PIPE_MTE3>, 1 {ffts_mode = 0 : i32}\n pto.sync.wait <PIPE_MTE2>, 1",
    ],
)
def test_blocks_read_each_others_rows_after_they_meet(meeting):
    body = f"""{BLOCK}
        %opposite = arith.subi %2, %block : index
        %later = arith.addi %block, %3 : index
        %row = tile vec, 1x16xf32
        %in = part %x %block %0 1x16
        %own = part %y %block %0 1x16
        %other = part %y %opposite %0 1x16
        %out = part %y %later %0 1x16
        tload %in -> %row
        tstore %row -> %own
        MEETING
        tload %other -> %row
        tstore %row -> %out"""
    y = result(kernel(body.replace("MEETING", meeting)), blocks=3)
    assert np.array_equal(y[:6], ramp()[[0, 1, 2, 2, 1, 0]])
    assert_fails(kernel(body.replace("MEETING", "")), "race", "-> %own", "syncall", blocks=3)


def test_atomics_commit_by_block_and_then_by_core():
    body = f"""{BLOCK} {SUB}
        %first = arith.muli %block, %2 : index
        %worker = arith.addi %first, %sub : index
        %row = tile vec, 1x16xf32
        %in = part %x %worker %0 1x16
        %out = part %y %0 %0 1x16
        tload %in -> %row
        tstore %row -> %out"""
    x = np.random.default_rng(0).normal(size=(64, 16)).astype(np.float32)
    text = kernel(body + " {atomicType = #pto<atomic_type atomic_add>}")
    assert np.array_equal(result(text, x, blocks=5)[0], np.cumsum(x[:10], axis=0)[-1])
    assert_fails(kernel(body), "race", "tstore", "vector core 1 of block 0 writes bytes 0 to 63")


def test_tokens_order_pipes_without_priming():
    def holding(pipe, op):
        return f'pto.get_buf "PIPE_{pipe}", 0, 0\n {op}\n pto.rls_buf "PIPE_{pipe}", 0, 0'

    body = f"""
        %a = tile vec, 16x16xf32
        scf.for %row = %0 to %64 step %16 {{
          %in = part %x %row %0 16x16
          %out = part %y %row %0 16x16
          {holding("MTE2", "tload %in -> %a")}
          {holding("MTE3", "tstore %a -> %out")}
        }}"""
    assert np.array_equal(result(kernel(body, target="a5")), ramp())
    unguarded = body.replace('pto.get_buf "PIPE_MTE2", 0, 0', "")
    assert_fails(kernel(unguarded, target="a5"), "race", "tload")


def test_held_work_moves_its_data_when_its_turn_comes():
    text = kernel("""
        %a = tile vec, 8x16xf32
        %in = part %x %0 %0 8x16
        %out = part %y %0 %0 8x16
        wait MTE2 MTE3 0
        tstore %a -> %out
        tload %in -> %a
        set MTE2 MTE3 0""")
    assert np.array_equal(result(text)[:8], ramp()[:8])


def test_scalar_storage_starts_as_zero_and_checks_its_indices():
    array, struct = "!pto.local_array<2x3xf32>", "!pto.struct<i32, f32>"
    text = kernel(f"""
        %array = pto.declare_local_array -> {array}
        %struct = pto.declare_struct -> {struct}
        pto.struct_set %struct[1], %one : {struct}, f32
        %field = pto.struct_get %struct[1] : {struct} -> f32
        pto.local_array_set %array[%1, %2], %field : {array}, f32
        %element = pto.local_array_get %array[%1, %n] : {array} -> f32
        pto.store %element, %y[%0] : !pto.ptr<f32>, index, f32""")
    assert [result(text, n=n)[0, 0] for n in (1, 2)] == [0, 1]
    assert_fails(text, "bounds", "local_array_get", "from 0 to 2, found 3", n=3)


def test_assertions_traps_and_arrays_that_are_too_short():
    checked = '%is = arith.cmpi eq, %n, %0 : index\n pto.assert %is {message = "no"} : i1'
    result(kernel(checked))
    assert_fails(kernel(checked), "value", "pto.assert", "no", n=1)
    assert_fails(kernel("pto.trap"), "value", "pto.trap")
    loading = kernel("%a = tile vec, 8x16xf32\n %in = part %x %n %0 8x16\n tload %in -> %a")
    result(loading, n=56)
    assert_fails(loading, "bounds", "tload", n=57)


def test_a_cast_may_change_only_an_integers_signedness():
    cast = "%u = builtin.unrealized_conversion_cast %7L : i64 to {}"
    result(kernel(cast.format("ui64")))
    assert_fails(kernel(cast.format("ui32")), None, "unrealized", "integers of one width")


def test_nothing_reads_the_counts_of_a_merge():
    vector, row = "vector<4xi16>", "!pto.tile_buf<vec, 1x64xf32>"
    body = f"""%counts = arith.constant dense<0> : {vector}
        %t = tile vec, 1x64xf32
        pto.tmrgsort ins(%t, %t no_tmp : {row}, {row}) outs(%t, %counts : {row}, {vector})
        %ratio = arith.divsi %counts, %counts : {vector}"""
    assert_fails(kernel(body), None, "divsi", f"expected scalar operands, found {vector}")


def test_storing_unwritten_bytes_warns_once_for_all_blocks():
    text = kernel(
        f"{BLOCK} %a = tile vec, 1x16xf32\n %out = part %y %block %0 1x16\n tstore %a -> %out"
    )
    (warning,) = launch(text, [ramp(), ramp(), np.int64(0)], blocks=2)
    assert (warning.argument, warning.size) == (1, 64)


def test_a_run_can_be_cancelled():
    program, cancelled = prepare(parse_module(kernel(), "k.pto")), Event()
    cancelled.set()
    with pytest.raises(Fault, match="cancelled"):
        run_program(program, [ramp(), ramp(), np.int64(0)], 1, cancelled)
