"""`pto-insert-sync` on whole kernels: ids, calls, mixed styles, and the quality of its flags."""

import re

import numpy as np
import pytest
from machine_kernels import NZ, kernel
from pto_support import EXAMPLES, RECORDED, run
from support import assert_same_bits
from sync_support import (
    TILES,
    count_sync,
    findings,
    inserted,
    parsed,
    removable_sync,
    synchronized,
    without_sync,
)

from t81.dialects.source.printer import print_module
from t81.runtime.pto.timeline import model_timeline

pytestmark = pytest.mark.filterwarnings("ignore:.*never.written")

_TILE = "!pto.tile_buf<vec, 8x16xf32>"
_LOOP = "scf.for %i = %0 to %n step %1 {"
_PTOAS_SYNC_OPS = {
    "vadd_tail": 13,
    "row_softmax": 18,
    "rmsnorm": 17,
    "gemm_f16": 26,
    "pingpong": 29,
    "spmd_colsum": 11,
    "flash_attention": 49,
    "mx_matmul": 17,
    "sort_gather": 15,
    "select_quant": 10,
}
"""What ptoas 0.80 inserts."""


@pytest.mark.parametrize("name", _PTOAS_SYNC_OPS)
def test_the_examples_keep_their_bits_with_no_sync_to_spare(name):
    output = inserted(text := without_sync((EXAMPLES / f"{name}.pto").read_text()))
    recorded = np.load(RECORDED / f"{name}.npz")
    names = re.findall(r"%(\w+):", re.search(r"func\.func.*?\)", text, re.DOTALL)[0])
    given = [recorded[f"in_{each}"] for each in names if f"in_{each}" in recorded]
    options = {"backend": "oracle", "blocks": int(recorded["block_num"])}
    for pair in zip(run(output, *given, **options), run(text, *given, **options), strict=True):
        assert_same_bits(*pair)
    assert not findings(output)
    ops, early_drains = count_sync(module := parsed(output))
    assert ops <= _PTOAS_SYNC_OPS[name] and not early_drains
    assert removable_sync(module)[0] == 0


def test_pingpong_redone_is_as_fast_as_by_hand():
    text, arguments = (EXAMPLES / "pingpong.pto").read_text(), [*np.zeros((2, 256, 64), "f4"), 256]
    ours, by_hand = (
        model_timeline(parsed(each), arguments).cycles
        for each in (inserted(without_sync(text)), text)
    )
    assert ours <= 1.02 * by_hand


def test_the_flag_on_the_critical_path_is_set_first_and_waited_for_last():
    output = synchronized(
        kernel(f"""{TILES}
        %wide = tile vec, 32x16xf32 @ 1024
        %slow = part %y %0 %0 32x16
        %corner = pto.subview %wide[%0, %0] sizes [8, 16] : !pto.tile_buf<vec, 32x16xf32> -> {_TILE}
        {_LOOP}
          tload %in -> %a
          tabs %a -> %corner
          tstore %wide -> %slow
        }}""")
    )
    flags = re.findall(r"pto\.(set|wait)_flag\[<PIPE_(\w+)>, <PIPE_(\w+)>|(tabs)", output)
    at = flags.index(("", "", "", "tabs"))
    assert (flags[at - 1][:3], flags[at + 1][:3]) == (("wait", "MTE3", "V"), ("set", "V", "MTE3"))


def test_trips_that_take_turns_at_buffers_take_turns_at_ids():
    output = synchronized(
        kernel(f"""{TILES} {_LOOP}
          %turn = arith.remsi %i, %2 : index
          %offset = arith.muli %turn, %512 : index
          %address = arith.index_cast %offset : index to i64
          %t = pto.alloc_tile addr = %address : {_TILE}
          tload %in -> %t
          tstore %t -> %out
        }}""")
    )
    assert "pto.wait_flag_dyn[<PIPE_MTE3>, <PIPE_MTE2>" in output


def _many(count, template):
    return "\n".join(template.format(each, 512 * each) for each in range(count)) + "\n"


_TWELVE_TILES = _many(12, "%t{0} = tile vec, 8x16xf32 @ {1}") + "%in = part %x %0 %0 8x16\n"


@pytest.mark.parametrize("around", ["BODY", _LOOP + "\n BODY }"], ids=["once", "in a loop"])
def test_more_flags_than_ids_are_merged_without_a_drain(around):
    body = _many(12, "tload %in -> %t{0}") + _many(12, "tabs %t{0} -> %t{0}")
    output = synchronized(kernel(_TWELVE_TILES + around.replace("BODY", body)))
    assert len(set(re.findall(r"<PIPE_MTE2>, <PIPE_V>, <EVENT_ID(\d)", output))) == 8
    assert count_sync(parsed(output)).early_drains == 0


def test_a_drain_takes_the_place_of_flags_that_can_be_neither_numbered_nor_merged():
    opening = _many(
        10, "tload %in -> %t{0}\n%is{0} = arith.cmpi ne, %n, %1{0} : index\nscf.if %is{0} {{"
    )
    closing = "".join(f"}}\n tabs %t{each} -> %t{each}\n" for each in reversed(range(10)))
    assert (
        count_sync(parsed(synchronized(kernel(_TWELVE_TILES + opening + closing)))).early_drains > 0
    )


def test_addresses_with_too_many_cases_to_follow():
    choices = _many(
        12,
        """%high{0} = arith.floordivsi %n, %1{0} : index
        %turn{0} = arith.andi %high{0}, %1 : index
        %offset{0} = arith.muli %turn{0}, %512 : index
        %address{0} = arith.index_cast %offset{0} : index to i64
        %t{0} = pto.alloc_tile addr = %address{0} : !pto.tile_buf<vec, 8x16xf32>
        tload %in -> %t{0}""",
    )
    synchronized(kernel(TILES + choices + _many(12, "tstore %t{0} -> %out")))


_HELPER = """
    tload %in -> %a
    sync MTE2 V 0
    tabs %a -> %b"""
_CALLER = """
    %c = tile vec, 8x16xf32 @ 1024
    tload %in -> %c
    set MTE2 V 0
    CALL
    wait MTE2 V 0
    pto.barrier <PIPE_V>
    tmax %b, %c -> %c
    sync V MTE3 0
    tstore %c -> %out"""


def _module(helper, caller):
    """The helper's tiles have the addresses of the caller's."""
    call = "func.call @cube(%x, %y, %n) : (!pto.ptr<f32>, !pto.ptr<f32>, index) -> ()"
    text = kernel(TILES + caller.replace("CALL", call), cube=TILES + helper)
    text = text.replace("attributes {pto.kernel_kind = #pto.kernel_kind<cube>}", "")
    return text.replace("func.func @cube", "func.func private @cube")


def _bare(body):
    return re.sub(r"(sync|set|wait|pto\.barrier) .*", "", body)


_BARE_MODULE = _module(_bare(_HELPER), _bare(_CALLER))


def _functions(text):
    return print_module(parsed(text)).split("func.func")[1:]


def test_an_automatic_kernel_calls_a_manual_helper():
    output = synchronized(text := _module(_HELPER, _bare(_CALLER)), like=_BARE_MODULE)
    assert _functions(output)[0] == _functions(text)[0]


def test_a_manual_kernel_holds_a_flag_across_an_automatic_helper():
    output = synchronized(text := _module(_bare(_HELPER), _CALLER), like=_BARE_MODULE)
    helper, caller = _functions(output)
    assert caller == _functions(text)[1]
    assert "<PIPE_MTE2>, <PIPE_V>, <EVENT_ID1>" in helper and "PIPE_ALL" not in helper


def test_a_helper_that_is_called_in_a_loop():
    synchronized(_module(_bare(_HELPER), f"{_LOOP} {_bare(_CALLER)}\n }}"))


def test_a_manual_kernel_stays_as_it_is_beside_an_automatic_one():
    text = kernel(TILES + _bare(_HELPER), cube="sync M FIX 3")
    manual, automatic = _functions(inserted(text))
    assert manual == _functions(text)[0] and "set_flag" in automatic


def test_a_second_run_changes_nothing():
    for body in (_bare(_HELPER), "tabs %a -> %b\n tabs %b -> %a"):
        assert inserted(once := inserted(kernel(TILES + body))) == once


def test_each_core_of_a_function_with_sections_gets_its_own_flags():
    text = kernel(f"""{TILES}
        %staged = tile mat, 16x16xf32, {NZ} @ 0
        %left = tile left, 16x16xf32, {NZ} @ 0
        %square = part %x %0 %0 16x16
        {_LOOP}
          pto.section.cube {{
            tload %square -> %staged
            tmov %staged -> %left
          }}
          pto.section.vector {{
            tload %in -> %a
            tabs %a -> %b
          }}
        }}""")
    output = synchronized(re.sub(r"attributes \{pto.kernel_kind.*?\}", "", text))
    sections = re.findall(r"pto\.section\.(\w+) \{(.*?)\n *\}", output, re.DOTALL)
    pipes = {(kind, pipe) for kind, body in sections for pipe in re.findall(r"PIPE_(\w+)", body)}
    assert pipes == {("cube", "MTE1"), ("cube", "MTE2"), ("vector", "MTE2"), ("vector", "V")}
    assert output.count("_flag") == sum(body.count("_flag") for _, body in sections)
