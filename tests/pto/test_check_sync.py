"""What `pto-check-sync` makes of flags, conditions and calls. Races are in test_sync_hazards.py."""

import numpy as np
import pytest
from machine_kernels import kernel
from pto_support import EXAMPLES, kernel_of
from sync_support import TILES, findings, flagged, is_proved, outcomes

from t81.runtime import Fault, KernelWarning

pytestmark = pytest.mark.filterwarnings("ignore:.*never.written")

_LOOP = "scf.for %i = %0 to %n step %1 {"


def _example(name):
    return (EXAMPLES / f"{name}.pto").read_text()


def test_pingpong_raises_no_false_alarm():
    assert not findings(_example("pingpong"))


@pytest.mark.parametrize(
    ("name", "at", "saying"),
    [
        ("bad_pingpong_war", "tload", "pto.tmuls at line 33 on PIPE_V reads in an earlier trip"),
        ("bad_pingpong_deadlock", "wait_flag", "set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID1>]"),
        ("bad_zero_trip", "tadds", "if the loop at line 18 has no trips"),
    ],
)
def test_the_wrong_examples_are_caught(name, at, saying):
    (line, message), *_ = findings(_example(name))
    assert at in line and saying in message
    assert not is_proved(_example(name))


def test_a_kernel_without_flags_passes():
    assert not findings(kernel(f"{TILES} tload %in -> %a\n tabs %a -> %b"))


@pytest.mark.parametrize(
    ("body", "saying", "kind"),
    [
        ("set V MTE2 0", "left set", "race"),
        ("set V MTE2 0\n sync V MTE2 0", "set twice", "race"),
        (f"{_LOOP}\n set V MTE2 0\n }}\n wait V MTE2 0", "set twice", "race"),
        (f"{_LOOP}\n set V MTE2 0\n }}\n wait V MTE2 0", "a hang", "hang"),
        ("wait V S 0\n set V S 0", "a hang", "hang"),
        ("wait V MTE2 0\n set MTE2 V 0\n wait MTE2 V 0\n set V MTE2 0", "a hang", "hang"),
    ],
)
def test_misused_flags(body, saying, kind):
    assert any(saying in message for _, message in findings(flagged(body)))
    assert kind in outcomes(flagged(body))


def test_a_wait_may_precede_its_set_but_then_nothing_is_proved():
    text = flagged("wait MTE2 V 0\n tabs %a -> %b\n tload %in -> %a\n set MTE2 V 0")
    assert not findings(text)
    assert not is_proved(text)


@pytest.mark.parametrize(("last", "is_right"), [("%n", True), ("%2", False)])
def test_flags_that_skip_the_first_and_last_trips(last, is_right):
    text = flagged(f"""{_LOOP}
          %is_later = arith.cmpi ne, %i, %0 : index
          scf.if %is_later {{
            wait MTE3 MTE2 0
          }}
          tload %in -> %a
          sync MTE2 MTE3 0
          tstore %a -> %out
          %next = arith.addi %i, %1 : index
          %goes_on = arith.cmpi slt, %next, {last} : index
          scf.if %goes_on {{
            set MTE3 MTE2 0
          }}
        }}""")
    assert (not findings(text)) == is_right
    assert all(isinstance(each, bytes) for each in outcomes(text)) == is_right


@pytest.mark.parametrize(("second", "is_right"), [("sgt, %n, %1", True), ("sge, %n, %1", False)])
def test_two_branches_on_one_condition(second, is_right):
    text = flagged(f"""
        %first = arith.cmpi sge, %n, %2 : index
        %second = arith.cmpi {second} : index
        scf.if %first {{
          set MTE2 V 0
        }}
        scf.if %second {{
          wait MTE2 V 0
        }}""")
    assert (not findings(text)) == is_right


@pytest.mark.parametrize(("stride", "is_right"), [("%512", True), ("%256", False)])
def test_ids_and_addresses_that_take_turns(stride, is_right):
    text = flagged(f"""
        set MTE3 MTE2 0
        set MTE3 MTE2 1
        {_LOOP}
          %turn = arith.remsi %i, %2 : index
          %offset = arith.muli %turn, {stride} : index
          %address = arith.index_cast %offset : index to i64
          %t = pto.alloc_tile addr = %address : !pto.tile_buf<vec, 8x16xf32>
          pto.wait_flag_dyn[<PIPE_MTE3>, <PIPE_MTE2>, %turn]
          tload %in -> %t
          sync MTE2 MTE3 0
          pto.barrier <PIPE_MTE3>
          tstore %t -> %out
          pto.set_flag_dyn[<PIPE_MTE3>, <PIPE_MTE2>, %turn]
        }}
        wait MTE3 MTE2 0
        wait MTE3 MTE2 1""")
    assert is_proved(text) == is_right
    assert ("race" not in outcomes(text)) == is_right


def _with_id(formula):
    flag = "_flag_dyn[<PIPE_V>, <PIPE_MTE2>, %id]"
    return flagged(
        f"""%bit = arith.andi %n, %1 : index
        %id = arith.{formula} : index
        pto.set{flag}
        pto.wait{flag}"""
    )


def test_an_id_that_could_be_anything_is_undecided():
    ((_, message),) = findings(_with_id("addi %n, %0"))
    assert "cannot decide" in message


def test_an_id_that_is_out_of_range_for_some_arguments():
    ((line, message),) = findings(text := _with_id("muli %bit, %8"))
    assert "set_flag_dyn" in line and message == "expected an id from 0 to 7, found 8"
    with pytest.raises(Fault, match="found 8"):
        kernel_of(text)(*np.zeros((2, 64, 16), np.float32), 1)


@pytest.mark.parametrize(("id", "is_right"), [(3, True), (4, False)])
def test_buffer_tokens_order_pipes(id, is_right):
    body = f"""tload %in -> %a
        pto.rls_buf "PIPE_MTE2", 3, 0
        pto.get_buf "PIPE_V", {id}, 0
        tabs %a -> %b"""
    assert (not findings(flagged(body, target="a5"))) == is_right


def test_windows_that_are_apart_only_for_sensible_arguments_warn_and_prove_nothing():
    text = flagged("""
        %below = arith.addi %n, %8 : index
        %to = part %y %below %0 8x16
        tstore %a -> %out
        tstore %a -> %to""")
    with pytest.warns(KernelWarning, match="touch different bytes only if"):
        assert not findings(text)
    assert not is_proved(text)
    with pytest.raises(Fault, match="race"):
        kernel_of(text)(*np.zeros((2, 64, 16), np.float32), -4)


def test_a_proof_does_not_cover_arguments_that_overlap():
    text = flagged("tload %in -> %a\n tstore %b -> %out")
    assert is_proved(text)
    with pytest.raises(Fault, match="race"):
        kernel_of(text)(both := np.zeros((64, 16), np.float32), both, 0)


def test_both_cores_of_a_mixed_kernel_are_checked():
    found = findings(kernel("set V MTE2 0", cube="set M FIX 0"))
    assert [line.split("// ")[1] for line, _ in found] == ["set M FIX 0", "set V MTE2 0"]
