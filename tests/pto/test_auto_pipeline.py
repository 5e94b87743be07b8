"""`pto-schedule`, and `pto-auto` as a whole."""

import re

import numpy as np
import pto_random
import pytest
import reusing_kernels
from auto_support import after, assert_same_run, checked, ops_of, places_of, tile_ops, timeline
from machine_kernels import kernel
from pto_support import EXAMPLES, kernel_of
from sampling import seeds
from support import assert_same_bits

from t81 import arrays as mx
from t81.dialects.diagnostics import KernelWarning, ProgramError
from t81.dialects.source.parser import parse_module
from t81.passes.pto_auto.pipeline import PtoAuto
from t81.passes.pto_auto.scheduling import PtoSchedule
from t81.passes.pto_sync import PtoInsertSync
from t81.runtime import model_timeline

AUTO = PtoAuto()


def streaming(spec="vec, 2x16xf32", step=2, source="%x", first="%0"):
    """Every tile is at one address, so each trip would wait for the one before."""
    return kernel(
        f"""%a = tile {spec} @ 0
        scf.for %i = {first} to %n step %{step} {{
        %in = part {source} %i %0 2x16
        %out = part %y %i %0 2x16
        tload %in -> %a
        texp %a -> %a
        tstore %a -> %out
        }}"""
    )


def test_a_loop_gets_buffers_that_take_turns():
    text = streaming()
    scheduled = checked(text, AUTO, trips=(-2, 0, 1, 2, 4, 6, 7, 10, 18))
    loads = places_of(scheduled, "tload")
    assert len(set(loads)) == len(loads) > 1
    ours, serial = timeline(scheduled, 64), timeline(after(text, PtoInsertSync()), 64)
    assert ours.cycles <= 1.15 * ours.busiest
    assert ours.cycles < 0.55 * serial.cycles


@pytest.mark.parametrize(
    ("options", "copies"), [({"buffers": 1}, 1), ({"buffers": 2}, 2), ({"growth": 0}, 1)]
)
def test_options_bound_the_copies(options, copies):
    assert tile_ops(checked(streaming(), PtoSchedule(**options))).count("tload") == copies


@pytest.mark.parametrize("options", [{"buffers": 0}, {"buffers": 9}, {"growth": -1}])
def test_options_out_of_range_are_refused(options):
    with pytest.raises(ValueError, match="expected"):
        PtoSchedule(**options)


@pytest.mark.parametrize(("rows", "buffers"), [(1536, 2), (1544, 1)])
def test_a_second_buffer_needs_room(rows, buffers):
    scheduled = checked(streaming(f"vec, {rows}x16xf32, valid=2x16"), AUTO, trips=(10,))
    assert len(set(places_of(scheduled, "tload"))) == buffers


def test_an_unrolled_loop_ends_where_it_did_near_the_largest_index():
    text = streaming(first="%near")
    text = text.replace("scf.for", f"%near = arith.constant {2**63 - 8} : index scf.for")
    text = text.replace("%in =", "%row = arith.subi %i, %near : index %in =", 1)
    checked(text.replace("[%i,", "[%row,"), AUTO, trips=(2**63 - 6, 2**63 - 2))


def test_a_trip_still_loads_what_the_one_before_stored():
    checked(streaming(step=1, source="%y"), AUTO, trips=(9,))


def test_trusted_arguments_let_trips_overlap_in_place():
    text = (EXAMPLES / "transformer" / "softmax.pto").read_text()
    with pytest.warns(KernelWarning, match="each window lies within its view"):
        trusting = after(text, PtoAuto(trust_arguments=True))
    arguments = [*np.random.default_rng(0).standard_normal((2, 128, 256), np.float32), 1, 128, 256]
    assert_same_run(text, trusting, arguments)
    fast, slow = (
        model_timeline(parse_module(each, "softmax.pto"), arguments)
        for each in (trusting, after(text, AUTO))
    )
    assert fast.cycles <= 1.15 * fast.busiest < slow.cycles


def test_reused_bytes_are_protected_from_the_next_trip():
    """A tight plan is where another compiler dropped the flag from a store to the next write."""
    planned = checked(streaming(), PtoAuto(least=True), trips=(0, 2, 8))
    assert places_of(planned, "tload") == [0]
    assert "wait_flag[<PIPE_MTE3>, <PIPE_MTE2>" in planned


STRAIGHT = """%a = tile vec, 32x16xf32
    %b = tile vec, 32x16xf32
    %x0 = part %x %0 %0 32x16
    %x32 = part %x %32 %0 32x16
    %y0 = part %y %0 %0 32x16
    tload %x0 -> %a
    tload %x32 -> %b
    texp %b -> %b
    tlog %b -> %b
    tsqrt %b -> %b
    tadd %a, %b -> %a
    tstore %a -> %y0"""


def test_the_load_with_most_work_behind_it_goes_first():
    text = kernel(STRAIGHT)
    scheduled = checked(text, AUTO)
    loads = [op.roles["d"].name_hint for op in ops_of(scheduled) if op.mnemonic == "tload"]
    assert loads == ["b", "a"]
    assert timeline(scheduled).cycles < timeline(after(text, PtoInsertSync())).cycles


def test_no_load_passes_a_store_since_arguments_may_overlap():
    text = kernel(STRAIGHT.replace("tload %x32", "tstore %a -> %y0\ntload %x32"))
    assert tile_ops(checked(text, AUTO))[:3] == ["tload", "tstore", "tload"]


def _functions(text):
    return re.findall(r"  func\.func .*?\n  }\n", text, re.DOTALL)


def test_a_module_may_mix_manual_and_auto_kernels():
    manual, auto = after((EXAMPLES / "pingpong.pto").read_text()), after(streaming())
    mixed = manual.replace("  func.func", _functions(auto)[0] + "  func.func")
    expected = [*_functions(after(auto, AUTO)), *_functions(manual)]
    assert _functions(after(mixed, AUTO)) == expected


def test_a_manual_kernel_is_checked():
    with pytest.raises(ProgramError, match="race"):
        after((EXAMPLES / "bad_pingpong_war.pto").read_text(), AUTO)


@pytest.mark.parametrize("name", ["flash_attention", "mx_matmul", "row_softmax", "sort_gather"])
def test_the_output_has_every_address_and_is_final(name):
    output = after((EXAMPLES / f"{name}.pto").read_text(), AUTO)
    assert all("addr" in op.roles for op in ops_of(output) if op.mnemonic == "alloc_tile")
    assert after(output, AUTO) == after(output)


def test_an_mx_function_becomes_a_kernel_with_its_bits():
    output = after((EXAMPLES.parent / "mx_kernel.mlir").read_text(), AUTO)
    x, w = np.random.default_rng(0).standard_normal((2, 200, 304), np.float32)
    x, w = mx.quantize(x[:3], "mxfp8_e5m2"), mx.quantize(w, "mxfp8_e4m3")
    y = np.empty((3, 200), np.float32)
    kernel_of(output, "oracle")(*x.to_buffers(), 3, *w.to_buffers(), y)
    assert "pto.set_flag" in output
    assert_same_bits(y, mx.matmul(x, w.T, backend="oracle"))


@pytest.mark.parametrize("seed", seeds(4, full=12))
@pytest.mark.parametrize("generator", [pto_random, reusing_kernels])
def test_random_kernels_keep_their_bits(generator, seed):
    options = {"addresses": seed % 2 == 0} if generator is pto_random else {}
    text = generator.random_kernel(seed, **options)
    output = after(text, PtoAuto(least=seed % 4 == 1))
    for launch in range(2):
        assert_same_run(text, output, generator.arguments(2 * seed + launch))
