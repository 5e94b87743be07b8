"""The cost model, and the timeline against cases worked by hand."""

import json
import runpy

import numpy as np
import pytest
from pto_support import EXAMPLES, RECORDED
from support import assert_same_bits

from t81.dialects.pto_machine import actions
from t81.dialects.pto_machine.actions import Access, Barrier, Flag, TilePart, Work
from t81.dialects.pto_machine.cores import Block
from t81.dialects.pto_machine.costs import Size, op_cycles, work_cycles
from t81.dialects.pto_machine.layouts import Layout
from t81.dialects.pto_machine.targets import A2A3, A5
from t81.dialects.source.parser import parse_module
from t81.interpreter.pto.machine import Site, Step
from t81.interpreter.pto.timeline import Simulation, Track
from t81.runtime import Fault, ProgramError, model_timeline
from t81.tools.run import main

TILE = Access("write", TilePart("vec", Layout(8, 64, 4), 0, 0, 0, 8, 64), "d")
LOAD, ADD = Work("MTE2", (TILE,)), Work("V", (TILE,))
"""They take 136 and 40 cycles. An issue takes 1, and any synchronization 2 more."""
SET, WAIT = actions.SetFlag(Flag("MTE2", "V", 0)), actions.WaitFlag(Flag("MTE2", "V", 0))


def test_a_pop_costs_the_scalar_unit_nothing_for_each_element():
    entry = [Size("entry", "vec", 8, 64, 4, True)]
    assert op_cycles("tpop_from_aic", "S", entry, A5) == op_cycles("tpop", "S", entry, A5) == 4
    assert op_cycles("tci", "S", entry, A5) == 4 + 2 * 8 * 64


def test_costs():
    assert [work_cycles("op", work, A2A3) for work in (LOAD, ADD)] == [100 + 36, 24 + 8 * 2]
    assert work_cycles("tdiv", ADD, A5) == 12 + 8 * 4
    for size, cycles in ((1, 4 * 2 * 4), (2, 4 * 2 * 8), (4, 4 * 2 * 16 * 2)):
        tiles = [Size("a", "left", 64, 128, size, False), Size("d", "acc", 64, 17, 4, True)]
        assert op_cycles("tmatmul", "M", tiles, A2A3) == 6 + cycles
    symbolic = Work("V", (TILE._replace(part=TILE.part._replace(rows="n", cols="n")),))
    assert work_cycles("tadd", symbolic, A2A3, lambda _: 1000) == 40


def simulate(*cores, blocks=1, flagged=True):
    block = Block(0, len(cores) // blocks)
    simulation = Simulation(A2A3, block, blocks, (flagged, flagged))
    for core in cores:
        list(simulation.watch(Step(Site("op", None), [action]) for action in core))
    return simulation.finish()


def start_of_add(timeline):
    (add,) = (span for span in timeline.spans if span.is_work and span.track.pipe == "V")
    return add.start


GET, RELEASE = actions.GetToken("V", 3, 0), actions.ReleaseToken("MTE2", 3, 0)
SIGNAL, AWAIT = actions.Signal("MTE2", "c", 0), actions.Await("V", "c", 0, "vector 0")


@pytest.mark.parametrize(
    ("cores", "start"),
    [
        ([[LOAD, ADD]], 2),
        ([[LOAD, SET, WAIT, ADD]], 137 + 2 + 2),
        ([[WAIT, ADD, LOAD, SET]], 139 + 2 + 2),
        ([[SET, WAIT, LOAD, SET, ADD, WAIT]], 5),
        ([[LOAD, Barrier("MTE2"), ADD]], 3),
        ([[LOAD, Barrier("ALL"), ADD]], 137 + 2 + 1),
        ([[LOAD, RELEASE, GET, ADD]], 137 + 2 + 2),
        ([[LOAD, GET, RELEASE, ADD]], 4),
        ([[LOAD, SIGNAL], [AWAIT, ADD]], 137 + 2 + 50 + 2),
        ([[LOAD, SIGNAL], [AWAIT._replace(slack=1), ADD]], 3),
        ([[AWAIT._replace(peers="vector 1", pipe="S"), ADD], [LOAD, SIGNAL]], 137 + 2 + 50 + 2 + 1),
    ],
)
def test_an_op_starts_when_its_waits_are_over(cores, start):
    assert start_of_add(simulate(*cores)) == start


def test_a_wait_on_all_blocks_ends_with_the_slowest():
    cores = [SIGNAL, AWAIT._replace(peers="all"), ADD], [LOAD, LOAD, SIGNAL], [LOAD, SIGNAL]
    timeline = simulate(*cores, blocks=3)
    (stall,) = timeline.stalls
    assert start_of_add(timeline) == 1 + 2 * 136 + 2 + 50 + 2
    assert (stall.start, stall.cause.track) == (2, Track(1, "vector core 0", "MTE2"))


def test_a_core_without_flags_runs_in_program_order():
    timeline = simulate([LOAD, ADD, LOAD], flagged=False)
    assert timeline.cycles == 3 + 136 + 40 + 136
    assert {track.pipe: busy for track, busy in timeline.busy.items()} == {"MTE2": 272, "V": 40}


def test_no_data_moves(monkeypatch):
    monkeypatch.setattr("t81.interpreter.pto.cores.execute", None)
    recorded = np.load(RECORDED / "flash_attention.npz")
    arguments = [recorded[f"in_{name}"] for name in ("q", "k", "v", "o", "keys")]
    checked, unchecked = (
        model_timeline(EXAMPLES / "flash_attention.pto", arguments, check=check)
        for check in (True, False)
    )
    assert len({track.core for track in checked.busy}) == 3
    assert checked.busiest < checked.cycles == unchecked.cycles < sum(checked.busy.values())


def test_steps_that_depend_on_results_are_taken_and_the_arguments_restored():
    module = parse_module(
        """
    !all = !pto.tensor_view<?x?xi32>
    !part = !pto.partition_tensor_view<1x8xi32>
    !row = !pto.tile_buf<vec, 1x8xi32>
    func.func @repeat(%x: !pto.ptr<i32>) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c8 = arith.constant 8 : index
      %all = pto.make_tensor_view %x, shape = [%c1, %c8], strides = [%c8, %c1] : !all
      %part = pto.partition_view %all, offsets = [%c0, %c0], sizes = [%c1, %c8] : !all -> !part
      %t = pto.alloc_tile : !row
      pto.tload ins(%part : !part) outs(%t : !row)
      %first = pto.tgetval ins(%t, %c0 : !row, index) outs : i32
      %trips = arith.index_cast %first : i32 to index
      scf.for %i = %c0 to %trips step %c1 {
        pto.tadd ins(%t, %t : !row, !row) outs(%t : !row)
      }
      pto.tstore ins(%t : !row) outs(%part : !part)
      return
    }""",
        "kernel.pto",
    )
    timeline = model_timeline(module, [x := np.full(8, 5, np.int32)])
    assert [span.site.mnemonic for span in timeline.spans].count("tadd") == 5
    assert_same_bits(x, np.full(8, 5, np.int32))


def test_a_wrong_kernel_has_no_timeline():
    arguments = *np.empty((2, 64, 64), np.float32), 64
    with pytest.raises(Fault, match="race"):
        model_timeline(EXAMPLES / "bad_pingpong_war.pto", arguments)
    assert model_timeline(EXAMPLES / "bad_pingpong_war.pto", arguments, check=False).cycles
    for check in (True, False):
        with pytest.raises(Fault, match="hang"):
            model_timeline(EXAMPLES / "bad_pingpong_deadlock.pto", arguments, check=check)
    with pytest.raises(ProgramError, match="expected a PTO kernel"):
        model_timeline(EXAMPLES.parent / "mx_matmul.mlir", ())


def test_the_trace(tmp_path, capsys):
    kernel, path = EXAMPLES / "pingpong.pto", tmp_path / "trace.json"
    options = "--backend=oracle", "--random=0", "--arg=rows=32", f"--timeline={path}"
    assert main([str(kernel), *options]) == 0
    events = json.loads(path.read_text())["traceEvents"]
    pipes = {each["tid"]: each["args"]["name"] for each in events if each["name"] == "thread_name"}
    slices = [each for each in events if each["ph"] == "X"]
    ends = dict.fromkeys(pipes, 0)
    for each in sorted(slices, key=lambda each: each["ts"]):
        assert each["ts"] >= ends[each["tid"]]
        ends[each["tid"]] = each["ts"] + each["dur"]
    assert capsys.readouterr().out.startswith(f"{max(ends.values())} modelled cycles")

    loads, lines = (
        [each for each in slices if each["name"] == "tload"],
        kernel.read_text().split("\n"),
    )
    assert [pipes[each["tid"]] for each in loads] == ["MTE2"] * 4
    assert all("pto.tload" in lines[each["args"]["line"] - 1] for each in loads)
    names = {(each["tid"], each["ts"]): each["name"] for each in slices}
    tails, heads = (
        {each["id"]: names[each["tid"], each["ts"]] for each in events if each["ph"] == phase}
        for phase in "sf"
    )
    assert [tails[id] for id in heads if heads[id] == "wait_flag"] == ["set_flag"] * 20


def test_the_picture_is_current():
    script = runpy.run_path(str(EXAMPLES.parents[1] / "docs" / "draw_timeline.py"))
    assert script["PICTURE"].read_text() == script["picture"](), "run `make docs`"
