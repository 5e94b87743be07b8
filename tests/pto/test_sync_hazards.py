"""Hazards that both passes must see. In a body, `!` marks the sync that deals with the hazard.

The numbers are those of PTOAS's bug reports, as in test_machine_reports.py.
"""

import re

import pytest
from machine_kernels import kernel
from sync_support import (
    TILES,
    count_sync,
    findings,
    flagged,
    inserted,
    is_proved,
    outcomes,
    parsed,
    removable_sync,
    synchronized,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*never.written")

_TILE, _HALF = "!pto.tile_buf<vec, 8x16xf32>", "!pto.tile_buf<vec, 4x16xf32>"
_VIEW = "!pto.partition_tensor_view<8x16xf32>"
_LOOP = "scf.for %i = %0 to %n step %1 {"
_IF_ONE = "%is = arith.cmpi eq, %n, %1 : index\n scf.if %is {"

HAZARDS = {
    "533, the only flag is in a loop of no trips": f"""
        tload %in -> %a
        {_LOOP}
          sync MTE2 V 0
        }}
        ! sync MTE2 V 1
        tabs %a -> %b // racy""",
    "844, the next trip reuses the bytes of a store": f"""
        %again = tile vec, 8x16xf32 @ 0
        {_LOOP}
          tabs %b -> %again // racy
          sync V MTE3 0
          tstore %a -> %out
          ! sync MTE3 V 0
        }}""",
    "194, a vector chain through treshape": f"""
        %square = pto.treshape %a : {_TILE} -> !pto.tile_buf<vec, 16x8xf32>
        tabs %b -> %a
        ! pto.barrier <PIPE_V>
        tabs %square -> %square // racy""",
    "536, aliasing through subview": f"""
        %lower = pto.subview %a[%4, %0] sizes [4, 16] : {_TILE} -> {_HALF}
        tload %in -> %a
        ! sync MTE2 V 0
        tabs %lower -> %lower // racy""",
    "only one arm has the flag": f"""
        tload %in -> %a
        {_IF_ONE}
          ! sync MTE2 V 0
        }} else {{
          sync MTE2 V 0
        }}
        tabs %a -> %b // racy""",
    "the load is in the second arm": f"""
        {_IF_ONE}
        }} else {{
          tload %in -> %a
        }}
        ! sync MTE2 V 0
        tabs %a -> %b // racy""",
    "the arms meet in different trips": f"""
        {_LOOP}
          %is = arith.cmpi eq, %i, %0 : index
          scf.if %is {{
            tload %in -> %a
            ! sync MTE2 V 0
          }} else {{
            tabs %a -> %b // racy
            pto.barrier <PIPE_V>
          }}
        }}""",
    "a branch picks the tile": f"""
        %is = arith.cmpi eq, %n, %2 : index
        %picked = arith.select %is, %a, %b : {_TILE}
        tload %in -> %picked
        ! sync MTE2 MTE3 0
        tstore %a -> %out // racy""",
    "tiles share their last and first bytes": """
        %shifted = tile vec, 8x16xf32 @ 480
        tload %in -> %a
        ! sync MTE2 MTE3 0
        tstore %shifted -> %out // racy""",
    "global bytes are read back": """
        tstore %a -> %out
        ! sync MTE3 MTE2 0
        tload %out -> %b // racy""",
    "global bytes are read back two trips later": f"""
        {_LOOP}
          %row = arith.muli %i, %8 : index
          %ahead = arith.addi %row, %16 : index
          %from = part %y %row %0 8x16
          %to = part %y %ahead %0 8x16
          tload %from -> %a // racy
          tstore %b -> %to
          ! sync MTE3 MTE2 0
        }}""",
    "a scalar load follows a store": """
        tstore %a -> %out
        ! sync MTE3 S 0
        %v = pto.load %y[%127] : !pto.ptr<f32>, index -> f32 // racy""",
}

HARMLESS = {
    "tiles side by side": "tload %in -> %a\n tstore %b -> %out",
    "two reads": "tabs %a -> %b\n tstore %a -> %out",
    "two loads of one tile": "tload %in -> %a\n tload %out -> %a",
    "two halves": f"""
        %upper = pto.subview %a[%0, %0] sizes [4, 16] : {_TILE} -> {_HALF}
        %lower = pto.subview %a[%4, %0] sizes [4, 16] : {_TILE} -> {_HALF}
        %four = part %x %0 %0 4x16
        tload %four -> %upper
        tabs %lower -> %lower""",
    "exclusive arms": f"{_IF_ONE}\n tload %in -> %a\n }} else {{\n tabs %a -> %b\n }}",
    "each trip stores its own rows": """
        scf.for %i = %0 to %64 step %8 {
          %to = part %y %i %0 8x16
          tstore %a -> %to
        }""",
    "interleaved columns": """
        %narrow = tile vec, 8x8xf32 @ 1024
        %west = part %y %0 %0 8x8
        %east = part %y %0 %8 8x8
        tstore %narrow -> %west
        tstore %narrow -> %east""",
}


def _without(pattern, body):
    return re.sub(pattern, "", body).replace(" // racy", "")


@pytest.mark.parametrize("body", HAZARDS.values(), ids=HAZARDS)
def test_the_checker_finds_the_race_that_some_run_has(body):
    text = flagged(_without("! .*", body))
    (racy,) = re.findall(r"(\S.*) // racy", re.sub(r"%(\d)", r"%c\1", body))
    assert any(racy in line and "race" in message for line, message in findings(text))
    assert "race" in outcomes(text)
    assert not is_proved(text)


@pytest.mark.parametrize("body", [*HAZARDS.values(), *HARMLESS.values()], ids=[*HAZARDS, *HARMLESS])
def test_the_checker_passes_what_is_ordered_or_apart(body):
    assert not findings(text := flagged(_without("! ", body)))
    assert is_proved(text)
    assert all(isinstance(each, bytes) for each in outcomes(text))


@pytest.mark.parametrize("body", HAZARDS.values(), ids=HAZARDS)
def test_insertion_orders_the_hazard(body):
    output = inserted(kernel(TILES + _without(r"(! )?(sync|pto\.barrier) .*", body)))
    # Barriers alone would leave the kernel in program order, where nothing can race.
    idle = "".join(f"pto.{it}_flag[<PIPE_MTE1>, <PIPE_M>, <EVENT_ID0>]\n" for it in ("set", "wait"))
    output = output.replace("func.return", idle + "func.return")
    assert not findings(output)
    assert outcomes(output) == outcomes(flagged(_without("! ", body)))


@pytest.mark.parametrize("body", HARMLESS.values(), ids=HARMLESS)
def test_insertion_adds_only_the_last_barrier_where_nothing_conflicts(body):
    assert count_sync(parsed(inserted(kernel(TILES + body)))) == (1, 0)


def test_706_a_put_reads_global_bytes_on_mte2():
    put = f"pto.comm.tput(%in, %out, buf(%b) : {_VIEW}, {_VIEW}, {_TILE})"
    ((line, message),) = findings(flagged(f"tstore %a -> %out\n {put}"))
    assert "tput" in line and "<PIPE_MTE3>, <PIPE_MTE2>" in message
    output = inserted(kernel(f"{TILES} tstore %a -> %out\n {put}"))
    # The put uses ids 0 and 1 itself.
    assert "wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID2>]" in output
    assert not findings(output)


@pytest.mark.parametrize(("target", "needs_barrier"), [("a2a3", True), ("a5", False)])
def test_719_only_a5_orders_its_vector_pipe(target, needs_barrier):
    body = "tabs %a -> %b\n tabs %b -> %a"
    assert bool(findings(flagged(body, target=target))) == needs_barrier
    assert ("<PIPE_V>" in inserted(kernel(TILES + body, target=target))) == needs_barrier


def test_1149_a_set_and_its_wait_stay_on_the_same_paths():
    body = f"""{_LOOP}
          %is = arith.cmpi eq, %i, %0 : index
          scf.if %is {{
            tload %in -> %a
            ! set MTE2 V 0
          }}
          ! wait MTE2 V 0
          tabs %a -> %b
        }}"""
    text = flagged(_without("! ", body))
    assert any("wait MTE2 V 0" in line for line, _ in findings(text))
    assert "hang" in outcomes(text)
    assert removable_sync(parsed(synchronized(kernel(TILES + _without("! .*", body)))))[0] == 0


def test_823_a_set_and_its_wait_have_different_ids():
    ((line, message),) = findings(flagged("set MTE2 V 0\n wait MTE2 V 1"))
    assert "wait MTE2 V 1" in line and "a hang" in message
